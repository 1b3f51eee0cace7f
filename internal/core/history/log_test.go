package history

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lockd/lockd/api/wire"
)

func deadlock(id int, pattern string) wire.Event {
	return wire.Event{Deadlock: &wire.Incident{ID: strconv.Itoa(id), Time: wire.Instant(id), Pattern: pattern, Cause: "cause of " + pattern}}
}

func encode(t rapid.TB, l *Log) []byte {
	t.Helper()
	data, err := l.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSinceTellsOfAGapOnlyWhenAnEventIsLost(t *testing.T) {
	l := New()
	for id := 1; id <= MaxEvents+5; id++ {
		l.Append(deadlock(id, "p"))
	}
	for _, c := range []struct {
		since, first uint64
		count        int
		gap          bool
	}{{0, 6, 3, true}, {4, 6, 3, true}, {5, 6, 3, false}, {MaxEvents + 4, MaxEvents + 5, 1, false}, {MaxEvents + 5, 0, 0, false}, {1 << 63, 0, 0, false}} {
		events, gap := l.Since(c.since, 3)
		if len(events) != c.count || gap != c.gap || c.count > 0 && events[0].ID != c.first {
			t.Errorf("Since(%d) = %v, %v; want %+v", c.since, events, gap, c)
		}
	}
	if l.Incident("5") != nil || l.Incident("6") == nil {
		t.Error("the incidents that can be looked up are not those that are kept")
	}
	want := wire.Pattern{Pattern: "p", Cause: "cause of p", Count: MaxEvents + 5, FirstSeen: 1, LastSeen: MaxEvents + 5, Latest: "10005"}
	if got := l.Patterns(); !slices.Equal(got, []wire.Pattern{want}) {
		t.Errorf("totals did not outlive their incidents: %+v", got)
	}
}

func TestLongCyclesAreBoundedByBytes(t *testing.T) {
	cycle := slices.Repeat([]wire.Step{{Key: strings.Repeat("k", 1024)}}, 10_000)
	l := New()
	for id := 1; id <= 10; id++ {
		event := deadlock(id, "p")
		event.Deadlock.Cycle = cycle
		l.Append(event)
	}
	if events, _ := l.Since(0, 0); len(events) != 2 {
		t.Errorf("%d incidents of over 10 MiB are kept in %d bytes", len(events), MaxEventBytes)
	}
	huge := deadlock(11, "p")
	huge.Deadlock.Cycle = slices.Repeat(cycle, 4)
	l.Append(huge)
	if events, _ := l.Since(0, 0); len(events) != 1 || events[0].ID != 11 {
		t.Error("an incident over the limit is not kept, alone")
	}
}

func TestThePatternSeenLeastRecentlyIsForgotten(t *testing.T) {
	l := New()
	for id := range 2 * MaxPatterns {
		l.Append(deadlock(2*id, strconv.Itoa(id)))
		l.Append(deadlock(2*id+1, "regular"))
	}
	patterns := l.Patterns()
	if _, known := l.Pattern("0"); known || len(patterns) != MaxPatterns || patterns[0].Count != 2*MaxPatterns {
		t.Errorf("%d patterns are kept, the first being %+v", len(patterns), patterns[0])
	}
	for id := range 10 {
		l.Append(deadlock(id, strings.Repeat(strconv.Itoa(id), MaxPatternBytes/5)))
	}
	if n := len(l.Patterns()); n != 2 {
		t.Errorf("%d patterns of two fifths of the limit are kept", n)
	}
}

func TestPagesListEachIncidentOnceWhileMoreArrive(t *testing.T) {
	l := New()
	for id := 1; id <= 8; id++ {
		l.Append(deadlock(id, strconv.Itoa(id%2)))
		l.Append(wire.Event{Stuck: &wire.Stuck{}})
	}
	var pages []string
	for cursor, more := "", true; more; more = cursor != "" {
		page, err := l.Incidents(2, cursor, "1")
		if err != nil {
			t.Fatal(err)
		}
		pages, cursor = append(pages, page.Deadlocks[0].ID+page.Deadlocks[1].ID), page.Next
		l.Append(deadlock(99, "1"))
	}
	if !slices.Equal(pages, []string{"75", "31"}) {
		t.Errorf("pages are %v", pages)
	}
	if page, _ := l.Incidents(2, "", "none"); page.Deadlocks == nil || New().Patterns() == nil {
		t.Error("an empty list would be null in JSON")
	}
	if _, err := l.Incidents(2, "-1", ""); err == nil || !strings.Contains(err.Error(), "cursor") {
		t.Errorf("a bad cursor gave %v", err)
	}
}

func TestCursorsOnlyAdvanceAndAreBounded(t *testing.T) {
	l := New()
	for i := range MaxReceivers + 1 {
		l.SetDelivered(strconv.Itoa(i), uint64(i))
	}
	l.SetDelivered("7", 3)
	if id, _ := l.Delivered("7"); id != 7 {
		t.Errorf("the cursor moved back to %d", id)
	}
	if _, known := l.Delivered("0"); known {
		t.Error("the receiver furthest behind is still known")
	}
}

func TestAppendAndRestoreWakeReaders(t *testing.T) {
	l := New()
	for name, change := range map[string]func(){
		"Append":          func() { l.Append(deadlock(1, "p")) },
		"UnmarshalBinary": func() { _ = l.UnmarshalBinary(encode(t, l)) },
	} {
		changed := l.Changed()
		change()
		select {
		case <-changed:
		default:
			t.Errorf("%s woke nobody", name)
		}
	}
}

// A node that restores a snapshot and replays the rest must end up like one
// that applied everything, whatever was forgotten on the way.
func TestARestoredHistoryGoesOnLikeTheOriginal(t *testing.T) {
	full := New()
	for id := range MaxPatterns - 2 {
		full.Append(deadlock(id, strconv.Itoa(id)))
		full.SetDelivered(strconv.Itoa(id%MaxReceivers), 1)
	}
	start := encode(t, full)
	rapid.Check(t, func(t *rapid.T) {
		steady, restarted := New(), New()
		restore := func(l *Log, data []byte) {
			if err := l.UnmarshalBinary(data); err != nil {
				t.Fatal(err)
			}
		}
		restore(steady, start)
		restore(restarted, start)
		steps := rapid.SliceOfN(rapid.IntRange(0, 3*MaxPatterns), 1, 40).Draw(t, "steps")
		restartAt := rapid.IntRange(0, len(steps)-1).Draw(t, "restart")
		for i, n := range steps {
			if i == restartAt {
				restore(restarted, encode(t, restarted))
			}
			for _, l := range []*Log{steady, restarted} {
				l.Append(deadlock(n, strconv.Itoa(n)))
				l.Append(wire.Event{Stuck: &wire.Stuck{Time: wire.Instant(n)}})
				l.SetDelivered(strconv.Itoa(n), uint64(n%3))
			}
		}
		if !bytes.Equal(encode(t, steady), encode(t, restarted)) {
			t.Fatal("the histories differ")
		}
	})
}

func TestABadSnapshotIsRefusedAndChangesNothing(t *testing.T) {
	l := New()
	l.Append(deadlock(1, "p"))
	good := encode(t, l)
	holed, _ := (&image{Events: []wire.Event{{ID: 2, Stuck: &wire.Stuck{}}}}).MarshalMsg([]byte{formatVersion})
	for want, data := range map[string][]byte{
		"empty":              nil,
		"format 2":           append([]byte{2}, good[1:]...),
		"damaged":            good[:len(good)/2],
		"event 1 is missing": holed,
	} {
		if err := l.UnmarshalBinary(data); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if !bytes.Equal(encode(t, l), good) {
			t.Errorf("%s: the history changed", want)
		}
	}
}
