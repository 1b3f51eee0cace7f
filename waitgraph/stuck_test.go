package waitgraph

import (
	"strings"
	"testing"
)

func chain() *stage {
	return newStage().hold("root", shared("a")).hold("middle", exclusive("b")).
		wait("middle", exclusive("a")).wait("reader", shared("a")).wait("leaf", exclusive("b"))
}

func TestAStuckHolderIsReportedOnce(t *testing.T) {
	s, d := chain(), NewDetector(second)
	events := d.Plan(&s.Cut).Stuck
	if len(events) != 1 {
		t.Fatalf("got %v", events)
	}
	if e := events[0]; e.Session != s.id("root") || e.Key != "a" || e.Waiters != 3 || e.Waited != second || !strings.Contains(e.Summary, "kept 3 others waiting") {
		t.Errorf("got %+v", e)
	}
	d.Plan(&newStage().Cut) // the waiters are between two polls
	for range 3 {
		s.Time = s.Time.Add(20 * second)
		if events := d.Plan(&s.Cut).Stuck; len(events) != 0 {
			t.Fatalf("reported again: %v", events)
		}
	}
	s.Time = s.Time.Add(100 * second)
	if len(d.Plan(&s.Cut).Stuck) != 1 {
		t.Error("a later episode is not reported")
	}
}

func TestWhatIsNotStuck(t *testing.T) {
	moving := chain()
	moving.home("root").Holdings[0].Hold.Since = noon
	for name, plan := range map[string]Plan{
		"a short wait":       NewDetector(2 * second).Plan(&chain().Cut),
		"a queue that moves": NewDetector(second).Plan(&moving.Cut),
		"a deadlock":         NewDetector(second).Plan(&newStage().ring("r", 3).wait("late", exclusive("key/r2")).Cut),
		"any wait, when off": NewDetector(0).Plan(&chain().Cut),
	} {
		if len(plan.Stuck) != 0 {
			t.Errorf("%s gives %v", name, plan.Stuck)
		}
	}
}

func TestAFullPoolOrAnOutsideHolderIsOneEvent(t *testing.T) {
	s := newStage().pool(10, 10, 0).wait("late", permits("db", 1, 10)).report("pg", "query", "idle", "row")
	events := NewDetector(second).Plan(&s.Cut).Stuck
	if len(events) != 2 || events[0].Name != "worker0" || events[1].Session != "idle" {
		t.Fatalf("got %v", events)
	}
}
