package server

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/lockorder"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/waitgraph"
)

func apply(t *testing.T, m *machine, e entry) {
	data, err := e.MarshalMsg(nil)
	testenv.Check(t, err)
	m.Apply(data)
}

// commitDeadlock commits a deadlock on a user's cart and wallet, in entries of some format.
func commitDeadlock(t *testing.T, m *machine, format int, user string) {
	incident := wire.Incident{Pattern: "as detected", Length: 2, Cycle: []wire.Step{
		{Key: "user/" + user + "/cart", Mode: "exclusive"}, {Key: "user/" + user + "/wallet", Mode: "exclusive"},
	}}
	last := m.current().Verdicts.Last
	judge := &ledger.Judge{IfLast: last, Verdicts: []waitgraph.Verdict{{Incident: incident, Wait: 1}}}
	apply(t, m, entry{Format: format, Command: ledger.Command{Judge: judge}})
	apply(t, m, entry{Format: format, Command: ledger.Command{Settle: &ledger.Settle{IfLast: last + 1, CarriedOut: []uint64{last + 1}}}})
}

func restarted(t *testing.T, m *machine) *machine {
	data, err := m.MarshalBinary()
	next := newMachine()
	testenv.Check(t, err, next.UnmarshalBinary(data))
	return next
}

func TestPatternsMergeWithTheirIncidentsAndOldOnesStay(t *testing.T) {
	m := newMachine()
	commitDeadlock(t, m, 1, "old")
	for _, user := range []string{"ann", "bob", "cy", "dee", "eve"} {
		m = restarted(t, m)
		commitDeadlock(t, m, storedFormat, user)
	}
	patterns := m.history.Patterns()
	if len(patterns) != 2 || patterns[0].Count != 5 || patterns[1].Pattern != "as detected" {
		t.Fatalf("got %+v", patterns)
	}
	for _, pattern := range patterns {
		if page, err := m.history.Incidents(0, "", pattern.Pattern); err != nil || len(page.Deadlocks) != int(pattern.Count) {
			t.Errorf("%+v has %d incidents (%v)", pattern, len(page.Deadlocks), err)
		}
	}
}

func TestNotesOutliveASnapshot(t *testing.T) {
	m := newMachine()
	for i, keys := range [][2]string{{"account/ann", "ledger/ann"}, {"ledger/bob", "account/bob"}} {
		note := lockorder.Note{Held: lockorder.Lock{Key: keys[0], Mode: wire.Exclusive}, Asked: lockorder.Lock{Key: keys[1], Mode: wire.Exclusive}}
		apply(t, m, entry{Format: storedFormat, Notes: &lockorder.Batch{Mark: lockorder.Mark{Batch: uint64(i + 1)}, Notes: []lockorder.Note{note}}})
		m = restarted(t, m)
	}
	if found := m.orders.inversions(); len(found) != 1 {
		t.Errorf("got %+v", found)
	}
}
