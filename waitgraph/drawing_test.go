package waitgraph

import (
	"fmt"
	"slices"
	"testing"
)

func figureOf(d Drawing, label string) *Figure {
	i := slices.IndexFunc(d.Figures, func(f Figure) bool { return f.Label == label })
	if i < 0 {
		return nil
	}
	return &d.Figures[i]
}

func TestEveryTopBlockerIsDrawnHoweverLongItsChain(t *testing.T) {
	s := newStage().ring("ring", 200)
	for _, name := range []string{"a", "b", "c"} {
		link := func(i int) string { return fmt.Sprint(name, i) }
		s.hold(link(0), exclusive("key/"+link(0)))
		for i := 1; i < 300; i++ {
			s.hold(link(i), exclusive("key/"+link(i))).wait(link(i), exclusive("key/"+link(i-1)))
		}
		for i := range 5 { // the most contended key is the furthest from the root
			s.wait(fmt.Sprint(name, "-late-", i), exclusive("key/"+link(299)))
		}
	}
	d := Summarize(&s.Cut).Drawing
	for _, label := range []string{"ring0", "a0", "a5", "b0", "b5", "c0", "c5"} {
		if figureOf(d, label) == nil {
			t.Errorf("%s is not among the %d figures", label, len(d.Figures))
		}
	}
}

func TestACrowdNamesItsOwnMembers(t *testing.T) {
	s := newStage().hold("ann", exclusive("a"), exclusive("b"))
	for i := range 39 {
		s.wait(fmt.Sprint(i, "-cron"), exclusive([]string{"a", "b"}[min(i/4, 1)]))
	}
	var sizes []int
	for _, f := range Summarize(&s.Cut).Drawing.Figures {
		if f.Kind == KindCrowd && f.Count == len(f.Members) && f.Members[0].Session == s.id(f.Members[0].Name) {
			sizes = append(sizes, f.Count)
		}
	}
	slices.Sort(sizes)
	if !slices.Equal(sizes, []int{4, 35}) {
		t.Errorf("the crowds that name their members have %v", sizes)
	}
}

func TestAPoolsPermitsAreCountedInItsDrawingAndItsIncident(t *testing.T) {
	s := newStage()
	for i := range 10 {
		s.hold(fmt.Sprint("w", i), permits("db", 2, 20)).wait(fmt.Sprint("w", i), permits("db", 3, 20))
	}
	d := Summarize(&s.Cut).Drawing
	if pool := figureOf(d, "db"); pool.Held != 20 || pool.Holders != 10 || pool.Waiters != 10 {
		t.Errorf("the pool is %+v", pool)
	}
	if len(d.Arrows) != 2 || d.Arrows[0].Count != 3 || d.Arrows[1].Count != 2 {
		t.Errorf("the arrows are %+v", d.Arrows)
	}
	if step := Analyze(&s.Cut).Verdicts[0].Incident.Cycle[0]; step.HeldCount != 2 || step.PoolHeld != 20 || step.PoolHolders != 10 {
		t.Errorf("the step is %+v", step)
	}
}
