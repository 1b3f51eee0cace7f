package planner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
)

const second = wire.Duration(time.Second)

// threeNodes returns the facts of a healthy view 1, which node 3 leads. Each node is
// backed up by the next.
func threeNodes() *Facts {
	f := &Facts{
		Self: 3, Voters: []wire.NodeID{1, 2, 3}, Config: &ledger.Config{}, Statuses: protocol.Statuses{},
		RunningSince: map[wire.NodeID]wire.Instant{}, Straggler: 2 * second,
	}
	for _, id := range f.Voters {
		f.Statuses[id] = &protocol.Status{Boot: 1, Name: "n" + string(rune('0'+id)), Base: 1, Links: f.Voters}
	}
	view, _ := f.Draft()
	for i := range view.Members {
		view.Members[i].Bound.TTL = 30 * second
	}
	f.Config.Active = *view
	f.Config.Active.Number = 1
	return f
}

// restart has a node come back with a copy of node 1's sessions.
func (f *Facts) restart(id wire.NodeID, batch uint64, trust journal.Trust) {
	f.Statuses[id].Boot++
	f.Statuses[id].Copies = []journal.Summary{
		{ID: journal.CopyID{View: 1, Home: 1}, Batch: batch, Trust: trust},
		{ID: journal.CopyID{View: 1, Home: id}},
	}
}

func (f *Facts) proposal(t *testing.T) *ledger.View {
	t.Helper()
	step := Plan(f)
	if step.Command == nil || step.Command.Propose == nil {
		t.Fatalf("no view is proposed: %+v", step)
	}
	return &step.Command.Propose.View
}

func adopterOf(view *ledger.View, home wire.NodeID) wire.NodeID {
	i := slices.IndexFunc(view.Members, func(m ledger.Member) bool { return slices.Contains(m.Adopts, home) })
	return view.Members[i].ID
}

func TestAHealthyViewNeedsNothing(t *testing.T) {
	if step := Plan(threeNodes()); step.Command != nil || step.StepDown != 0 || step.Obstacle != "" {
		t.Errorf("got %+v", step)
	}
}

func TestARunningBackupBeatsARestartedHome(t *testing.T) {
	f := threeNodes()
	f.restart(1, 100, journal.Whole)
	if adopter := adopterOf(f.proposal(t), 1); adopter != 2 {
		t.Errorf("node %d adopts", adopter)
	}
}

func TestWhatEachPairOfRestartedCopiesCosts(t *testing.T) {
	for _, c := range []struct {
		name           string
		home, backup   journal.Trust
		startGrace     wire.Duration
		lost, restored bool
	}{
		{"both are whole", journal.Whole, journal.Whole, 0, false, false},
		{"one is whole", journal.Whole, journal.Restored, second, false, false},
		{"both lost power", journal.SyncedOnly, journal.SyncedOnly, 0, true, false},
		{"one lost power and one is restored", journal.Restored, journal.SyncedOnly, 0, true, false},
		{"both are restored, on loopback", journal.Restored, journal.Restored, 0, false, true},
		{"both are restored, off loopback", journal.Restored, journal.Restored, second, true, true},
	} {
		f := threeNodes()
		f.StartGrace = c.startGrace
		f.restart(1, 5, c.home)
		f.restart(2, 6, c.backup)
		view := f.proposal(t)
		if adopterOf(view, 1) != 2 || slices.Contains(view.Lost, 1) != c.lost || slices.Contains(view.Restored, 1) != c.restored {
			t.Errorf("%s: node %d adopts; lost %v, restored %v", c.name, adopterOf(view, 1), view.Lost, view.Restored)
		}
	}
}

func TestHowLongAMissingBackupIsWaitedFor(t *testing.T) {
	const forEver = 1000 * second
	for trust, patience := range map[journal.Trust]wire.Duration{journal.Whole: 2 * second, journal.SyncedOnly: 30 * second, journal.Restored: forEver} {
		f := threeNodes()
		f.restart(1, 5, trust)
		delete(f.Statuses, 2)
		f.Now = wire.Instant(patience - 1)
		if step := Plan(f); step.Command != nil || !strings.Contains(step.Obstacle, "only on n2") {
			t.Errorf("trust %d, just before %v: %+v", trust, patience, step)
		}
		f.Now++
		if goesOn := Plan(f).Command != nil; goesOn != (patience != forEver) {
			t.Errorf("trust %d, after %v: goes on: %v", trust, patience, goesOn)
		}
	}
}

func TestAJoiningNodeIsFilledBeforeTheViewChanges(t *testing.T) {
	f := threeNodes()
	delete(f.Statuses, 1)
	f.Config.Active = *f.proposal(t)
	f.Config.Active.Number = 2
	f.Statuses[2].Copies = []journal.Summary{{ID: journal.CopyID{View: 2, Home: 3}}}
	f.Statuses[3].Copies = []journal.Summary{{ID: journal.CopyID{View: 2, Home: 2}}}

	f.Statuses[1] = &protocol.Status{Boot: 2, Name: "n1", Base: 2, Links: f.Voters}
	if step := Plan(f); step.Command != nil || len(step.Upcoming) != 3 {
		t.Fatalf("before it has a copy: %+v", step)
	}
	f.Statuses[1].Copies = f.Statuses[2].Copies
	if view := f.proposal(t); view.Member(1) == nil {
		t.Errorf("once it has one: %+v", view)
	}
}

func TestAStalledLeaderStepsDownUnlessAllAreStalled(t *testing.T) {
	f := threeNodes()
	f.Statuses[3].Stalled, f.Statuses[1].Stalled = true, true
	if step := Plan(f); step.StepDown != 2 {
		t.Errorf("got %+v", step)
	}
	f.Statuses[2].Stalled = true
	if step := Plan(f); step.StepDown != 0 || step.Command != nil {
		t.Errorf("with every disk stalled: %+v", step)
	}
}

func TestOnlyAFirstViewHasTheFoundingGrace(t *testing.T) {
	f := threeNodes()
	f.StartGrace = second
	later, _ := f.Draft()
	f.Config.Active = ledger.View{}
	if first := f.proposal(t); first.FoundingGrace != second || later.FoundingGrace != 0 {
		t.Errorf("got %v, and later %v", first.FoundingGrace, later.FoundingGrace)
	}
}
