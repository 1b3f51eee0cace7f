package server

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func startAlone(t *testing.T, dir string) *Node {
	t.Helper()
	n, err := Start(Config{DataDir: dir, Cluster: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	testenv.Eventually(t, "the node is ready", func() bool { return n.Ready() == nil })
	return n
}

// opening returns a call that opens a session with a name, and takes a key.
func opening(name, key string) *wire.Call {
	return &wire.Call{
		Op: wire.OpAcquire, Open: &wire.SessionSpec{Name: name, TTL: wire.DefaultTTL},
		Locks: []wire.Claim{{Key: key, Mode: wire.Exclusive}}, Wait: wire.MaxWait,
	}
}

// populate opens sessions that hold a key each. One in 1,000 is named "rare".
func populate(t *testing.T, n *Node, sessions int) {
	t.Helper()
	for i := range sessions {
		name := "common"
		if i%1000 == 0 {
			name = "rare"
		}
		if answer := n.Do(t.Context(), opening(name, fmt.Sprint(i))); answer.Problem != nil {
			t.Fatal(answer.Problem)
		}
	}
}

func TestASearchThatTakesManyStepsFindsEachSessionOnce(t *testing.T) {
	n := startAlone(t, t.TempDir())
	populate(t, n, 15_000)
	query := wire.SessionQuery{Search: "RARE", Limit: 10}
	found := map[string]bool{}
	for _, want := range []int{10, 5} {
		page, err := n.Sessions(t.Context(), query)
		if err != nil || len(page.Sessions) != want {
			t.Fatalf("got %d sessions (%v), want %d", len(page.Sessions), err, want)
		}
		for _, s := range page.Sessions {
			found[s.ID] = true
		}
		query.Cursor = page.Next
	}
	if len(found) != 15 || query.Cursor != "" {
		t.Errorf("found %d different sessions, and then the cursor %q", len(found), query.Cursor)
	}
}

func TestAViewChangeLeavesNoCopyOfTheTableInTheOutput(t *testing.T) {
	dir := t.TempDir()
	n := startAlone(t, dir)
	populate(t, n, 5000)
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	n = startAlone(t, dir)
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	room := n.core.Flush().Records
	room = room[len(room):cap(room)]
	if len(room) == 0 || slices.ContainsFunc(room, func(r journal.Record) bool { return r.Changes != nil }) {
		t.Errorf("the room for %d records is not all empty", len(room))
	}
}

func TestClosingAStreamEndsTheWaitThatFollowedAnAnsweredCall(t *testing.T) {
	n := startAlone(t, t.TempDir())
	port := n.Attach(func(wire.Origin, []wire.Answer) {})
	for id := range uint64(2) {
		call := opening("", "key")
		call.ID, call.Session = id, wire.SessionID{Origin: port.Origin(), Nonce: id}
		port.Submit([]wire.Call{*call})
		port.Flush()
	}
	before := n.LocalStats().Waiting
	port.Close()
	if after := n.LocalStats().Waiting; before != 1 || after != 0 {
		t.Errorf("%d waited before and %d after", before, after)
	}
}

func TestClosingAStreamEndsOnlyItsOwnWaits(t *testing.T) {
	n := startAlone(t, t.TempDir())
	n.Do(t.Context(), opening("holder", "key"))
	ports := make([]api.Port, 30)
	for i := range ports {
		ports[i] = n.Attach(func(wire.Origin, []wire.Answer) {})
		call := opening("", "key")
		call.Session = wire.SessionID{Origin: ports[i].Origin(), Nonce: uint64(i)}
		ports[i].Submit([]wire.Call{*call})
		ports[i].Flush()
	}
	for _, port := range ports[1:] {
		port.Close()
	}
	if waiting, busy := n.LocalStats().Waiting, read(n, func() int { return n.ports.busy }); waiting != 1 || busy != 1 {
		t.Errorf("%d wait, and %d streams count as busy", waiting, busy)
	}
}

func TestAStreamWithMoreToComeStillFlushesForOthers(t *testing.T) {
	n := startAlone(t, t.TempDir())
	port := n.Attach(func(wire.Origin, []wire.Answer) {})
	n.queued.Add(1) // as the stream would, while it waits for its turn
	n.onTimer()
	n.queued.Add(-1)
	port.Submit(nil)
	testenv.Eventually(t, "the timer is set again", func() bool { return read(n, func() bool { return n.timerAt != 0 }) })
}
