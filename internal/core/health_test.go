package core

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/planner"
	"github.com/lockd/lockd/internal/core/protocol"
)

func TestARunningNodeIsNotRemovedWithTheLastCopyOfSessions(t *testing.T) {
	all := []wire.NodeID{1, 2, 3}
	facts := &planner.Facts{Self: 1, Voters: all, Config: &ledger.Config{}, Statuses: protocol.Statuses{}}
	for _, id := range all {
		facts.Statuses[id] = &protocol.Status{Links: all}
	}
	activate := func() {
		view, _ := facts.Draft()
		facts.Config.Active = *view
	}
	activate()
	health := Health{facts: facts}
	if problem := health.CanRemove(3, all); problem != nil {
		t.Fatal(problem)
	}
	// Node 3, which was the backup of node 2, has just been removed.
	if problem := health.CanRemove(2, all[:2]); problem == nil || problem.Code != wire.CodeUnavailable {
		t.Fatalf("got %v, want the removal put off", problem)
	}
	facts.Voters = all[:2]
	activate()
	if problem := health.CanRemove(2, all[:2]); problem != nil {
		t.Fatal(problem)
	}
}
