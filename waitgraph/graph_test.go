package waitgraph

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestAnEmptyCutHasEmptyLists(t *testing.T) {
	for _, value := range []any{Merge(&Cut{}), Summarize(&Cut{})} {
		if text, err := json.Marshal(value); err != nil || strings.Contains(string(text), "null") {
			t.Errorf("got %s, %v", text, err)
		}
	}
}

func TestMergeShowsWhoBlocksWhom(t *testing.T) {
	s := chain().wait("next", exclusive("a")).ring("r", 2).report("db", "tx", "root", "row")
	g := Merge(&s.Cut)
	var edges, deadlocked []string
	for _, e := range g.Edges {
		edges = append(edges, fmt.Sprint(s.name(e.Waiter), " ", e.Kind, " ", e.Key, " ", s.name(e.Blocker)))
	}
	for _, v := range g.Sessions {
		if v.Deadlocked {
			deadlocked = append(deadlocked, v.Name)
		}
	}
	slices.Sort(edges)
	slices.Sort(deadlocked)
	want := []string{
		"leaf hold b middle", "middle hold a root", "next hold a root", "r0 hold key/r1 r1", "r1 hold key/r0 r0",
		"reader queue a middle", "tx outside row root",
	}
	if !slices.Equal(edges, want) || !slices.Equal(deadlocked, []string{"r0", "r1"}) {
		t.Errorf("got %q, with %q deadlocked", edges, deadlocked)
	}
}

func TestMergeIsLinearAndLeavesNobodyOut(t *testing.T) {
	const size = 1000
	readers := newStage()
	for i := range size {
		readers.hold(fmt.Sprint("r", i), shared("hot")).wait(fmt.Sprint("w", i), exclusive("hot"))
	}
	for _, s := range []*stage{readers, upgraders(size)} {
		g, waiters, blockers := Merge(&s.Cut), map[string]bool{}, map[string]bool{}
		for _, e := range g.Edges {
			waiters[e.Waiter], blockers[e.Blocker] = true, true
			if e.Kind != EdgeHold || e.Waiter == e.Blocker {
				t.Fatalf("got %+v", e)
			}
		}
		if len(g.Edges) > 2*size || len(waiters) != size || len(blockers) != size {
			t.Errorf("%d edges join %d waiters and %d blockers", len(g.Edges), len(waiters), len(blockers))
		}
	}
}

func TestUsersTextStaysTextInDrawings(t *testing.T) {
	const text = "\"]; x -> y \\N &lt; <b>|`#35;%%{\n\x1b"
	g := Merge(&newStage().hold(text, exclusive(text)).wait("bob", exclusive(text)).report(text, text+"2", "bob", text).Cut)
	dot, mermaid := g.DOT(), g.Mermaid()
	if want := `\"]; x -> y \\N &amp;lt; <b>`; !strings.Contains(dot, want) || strings.Count(dot, "\n") != 9 || strings.Contains(dot, "\x1b") {
		t.Errorf("DOT:\n%s", dot)
	}
	if strings.Count(mermaid, `"`) != 10 || strings.Count(mermaid, "\n") != 7 || strings.ContainsAny(mermaid, "`%&\x1b") || strings.Contains(mermaid, "<b>") {
		t.Errorf("Mermaid:\n%s", mermaid)
	}
}

func TestAnOverviewFoldsACrowd(t *testing.T) {
	s := newStage().hold("ann", shared("hot")).hold("ben", shared("hot")).pool(2, 2, 1).report("pg", "tx", "worker1", "row")
	for i := range 500 {
		s.wait(fmt.Sprint("job-", i), exclusive("hot"))
	}
	o := Summarize(&s.Cut)
	var blockers, figures []string
	for _, b := range o.Blockers {
		blockers = append(blockers, fmt.Sprint(b.Name, " ", b.Waiters))
	}
	for _, f := range o.Drawing.Figures {
		figures = append(figures, fmt.Sprint(f.Kind, " ", f.Label, " ", f.Count))
	}
	slices.Sort(figures)
	if want := (ContendedKey{Key: "hot", Kind: KindKey, Holders: 2, Waiters: 500, Waited: second}); o.Keys[0] != want || o.Waiting != 502 || o.Drawing.Hidden != 0 {
		t.Errorf("got %+v", o)
	}
	if want := []string{"ann 500", "ben 500", "worker1 2"}; !slices.Equal(blockers, want) {
		t.Errorf("the blockers are %q", blockers)
	}
	if want := []string{
		"crowd job-* 500", "key hot 0", "outside row 0", "pool db 0",
		"session ann 0", "session ben 0", "session tx 0", "session worker0 0", "session worker1 0",
	}; !slices.Equal(figures, want) {
		t.Errorf("the figures are %q", figures)
	}
	s.close(s.actor("job-0").Session)
	if after := Summarize(&s.wait("job-500", exclusive("hot")).Cut); !reflect.DeepEqual(after.Drawing.Arrows, o.Drawing.Arrows) {
		t.Errorf("the drawing changes with the members of a crowd: %+v", after.Drawing)
	}
}

func TestADrawingIsBoundedAndWhole(t *testing.T) {
	for _, shape := range shapes {
		o := Summarize(&shape.build(2000).Cut)
		d, ids, shown := o.Drawing, map[string]bool{}, 0
		for _, f := range d.Figures {
			ids[f.ID] = true
			if f.Waiting {
				shown += max(f.Count, 1)
			}
		}
		if len(ids) != len(d.Figures) || len(ids) > maxFigures || len(d.Arrows) > maxArrows || len(d.Arrows) == 0 || shown+d.Hidden != o.Waiting {
			t.Errorf("%s: %d figures, %d ids, %d arrows, %d shown, %d hidden", shape.name, len(d.Figures), len(ids), len(d.Arrows), shown, d.Hidden)
		}
		for _, a := range d.Arrows {
			if !ids[a.From] || !ids[a.To] {
				t.Errorf("%s: arrow %s has a loose end", shape.name, a.ID)
			}
		}
	}
}
