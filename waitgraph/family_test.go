package waitgraph

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// throughHelpers has order and refund each hold a key, and want the other's some helpers down.
func throughHelpers(depth int) *stage {
	s := newStage().hold("order", exclusive("stock/1")).hold("refund", exclusive("account/2"))
	for _, pair := range [][2]string{{"order", "account/2"}, {"refund", "stock/1"}} {
		name := pair[0]
		for i := range depth {
			helper := fmt.Sprint(pair[0], "-helper", i)
			s.child(name, helper)
			name = helper
		}
		s.wait(name, exclusive(pair[1]))
	}
	return s
}

// callBack has order hold a key that the work it waits for wants.
func callBack(what string) *stage {
	return newStage().hold("order", exclusive("account/2")).call("order", what, "charge").wait("charge", exclusive("account/2"))
}

func acrossServices() *stage {
	return newStage().hold("order", exclusive("stock/1")).hold("refund", exclusive("account/2")).
		call("order", "POST billing/charge/7", "charge").wait("charge", exclusive("account/2")).
		call("refund", "POST stock/return", "return").wait("return", exclusive("stock/1"))
}

func TestLayeredPlans(t *testing.T) {
	a, b, c := exclusive("a"), exclusive("b"), exclusive("c")
	one := permits("db", 1, 1)
	rival := func() *stage { return newStage().hold("x", b) }
	for name, test := range map[string]struct {
		*stage
		want string
	}{
		"a helper that only waits is spared": {throughHelpers(1), "abort refund (refund refund-helper0 order order-helper0)"},
		"the deepest that is enough":         {rival().wait("x", a).hold("p", c).child("p", "c").hold("c", a).wait("c", b), "abort c (c x)"},
		"a borrower is not enough":           {rival().wait("x", a).hold("p", a).child("p", "c").hold("c", a).wait("c", b), "abort p (p c x)"},
		"nor is a borrower of permits": {
			rival().wait("x", permits("db", 2, 2)).hold("p", one).child("p", "c").hold("c", permits("db", 2, 2)).wait("c", b), "abort p (p c x)",
		},
		"siblings are strangers":  {newStage().child("p", "c1").child("p", "c2").hold("c1", a).hold("c2", b).wait("c1", b).wait("c2", a), "abort c2 (c2 c1)"},
		"an ancestor blocks none": {newStage().hold("p", shared("a")).hold("x", shared("a")).child("p", "c").wait("c", a), ""},
		"descendants go with a victim": {
			rival().hold("y", c).wait("x", a).wait("y", exclusive("d")).hold("p", a).
				child("p", "c1").wait("c1", b).child("p", "c2").hold("c2", exclusive("d")).wait("c2", c), "abort p (p c1 x)",
		},
		"a grandparent's permit blocks": {newStage().hold("p", one).child("p", "c").child("c", "d").wait("d", one), "abort p finally (p c d)"},
		"a call back is final":          {callBack("POST billing"), "abort order finally (order charge)"},
		"an uncertain wait costs none":  {callBack("Await?"), ""},
		"nor does a call given up":      {newStage().hold("order", a).declare("order", "GET /", "other").wait("charge", a), ""},
		"a callee is spared":            {acrossServices(), "abort refund (refund return order charge)"},
		"a place in a queue is mended": {
			newStage().hold("p", shared("a")).wait("writer", a).call("p", "GET /", "callee").wait("callee", shared("a")), "move callee",
		},
		"a caller on another verdict's cycle waits a round": {
			newStage().hold("p", a).hold("x", b).wait("p", b).wait("x", a).call("p", "GET /", "callee").wait("callee", a), "abort x (x p)",
		},
		"a helper's query is cancelled": {rival().wait("x", a).hold("p", a).child("p", "c").report("db", "c", "x", "row"), "abort p cancel db/c (p c x)"},
		"a parent waits as long as its helper's query": {
			rival().wait("x", a).hold("p", a).child("p", "c").report("fixed", "c", "x", "row"), "abort x (x p c)",
		},
		"but a caller does not": {
			rival().wait("x", a).hold("p", a).call("p", "GET /", "c").report("fixed", "c", "x", "row"), "abort p (p c x)",
		},
	} {
		if got := test.outcome(Analyze(&test.Cut)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestABorrowedClaimIsInNoQueue(t *testing.T) {
	s := newStage().hold("p", exclusive("a")).hold("x", exclusive("b")).wait("writer", exclusive("a")).child("p", "c").wait("c", exclusive("a"), exclusive("b"))
	if !Analyze(&s.Cut).Tangled {
		t.Fatal("a claim that queues behind the writer closes no cycle")
	}
	s.home("c").Waits[0].Borrows = []string{"a"}
	if plan := Analyze(&s.Cut); !reflect.DeepEqual(plan, Plan{}) {
		t.Errorf("got %+v", plan)
	}
}

func TestAVerdictNamesTheWaitBelowItsVictim(t *testing.T) {
	helpers, call := throughHelpers(1), callBack("Await")
	for s, want := range map[*stage]WaitRef{
		helpers: {helpers.actor("refund-helper0").Session, helpers.clock},
		call:    {call.actor("order").Session, call.home("order").Awaits[0].ID},
	} {
		if v := Analyze(&s.Cut).Verdicts[0]; v.Wait != 0 || !slices.Equal(v.Below, []WaitRef{want}) {
			t.Errorf("got %v and %v, want %v", v.Wait, v.Below, want)
		}
	}
}

// affirm is the clients' answer to some confirmations.
func (s *stage) affirm(asked ...Confirmation) {
	for _, c := range asked {
		awaits := s.Reports[c.Session.Origin-1].Awaits
		awaits[slices.IndexFunc(awaits, func(a Await) bool { return a.ID == c.Wait })].Affirmed = c.Stamp
	}
}

func TestEveryDeclaredWaitMustBeAffirmedAfterTheCut(t *testing.T) {
	w := newWatch(t, acrossServices())
	asked := w.round("", true).Confirm
	w.affirm(asked[0])
	if again := w.round("", false).Confirm; len(asked) != 2 || len(again) != 1 || again[0].Wait != asked[1].Wait {
		t.Fatalf("asked %v, and then %v", asked, again)
	}
	w.affirm(asked[1])
	w.round("abort refund (refund return order charge)", true)
}

func TestAnOldAffirmationProvesNothing(t *testing.T) {
	for name, change := range map[string]func(*watch){
		"another request":  func(w *watch) { w.home("charge").Waits[0].ID += 10 },
		"another detector": func(w *watch) { w.detector, w.ID = NewDetector(0), "other" },
		"another view":     func(w *watch) { w.View++ },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatch(t, callBack("Await"))
			w.affirm(w.round("", true).Confirm...)
			change(&w)
			w.round("", true)
			w.affirm(w.round("", false).Confirm...)
			w.round("abort order finally (order charge)", true)
		})
	}
}

func TestACycleThroughACallAndASourceNeedsBoth(t *testing.T) {
	w := newWatch(t, newStage().call("order", "GET /", "charge").report("db", "charge", "order", "row"))
	w.affirm(w.round("", true).Confirm...)
	w.round("", false)
	w.round("", false, "db")
	w.round("abort order finally (order charge)", true, "db")
}

func TestASuspectedDeadlockIsReportedOnceItHasLasted(t *testing.T) {
	queued := newStage().hold("order", shared("account/2")).wait("writer", exclusive("account/2")).
		call("order", "Await?", "charge").wait("charge", shared("account/2"))
	for _, s := range []*stage{callBack("Await?"), queued} {
		d, await := NewDetector(0), &s.home("order").Awaits[0]
		await.Since++
		if plan := d.Plan(&s.Cut); !reflect.DeepEqual(plan, Plan{}) {
			t.Fatalf("at first, got %+v", plan)
		}
		await.Since--
		events := d.Plan(&s.Cut).Stuck
		if len(events) != 1 || !reflect.DeepEqual(events, StuckNow(&s.Cut, 0)) || len(StuckNow(&s.Cut, second)) != 1 {
			t.Fatalf("got %+v", events)
		}
		if e := events[0]; !e.Suspected || e.Session != s.id("order") || !slices.Equal(e.Keys, []string{"account/2"}) ||
			!e.Cycle[0].Uncertain || !strings.Contains(e.Cure, "client.Await(ctx, group.Wait)") {
			t.Errorf("got %+v", e)
		}
		if plan := d.Plan(&s.Cut); !reflect.DeepEqual(plan, Plan{}) {
			t.Errorf("later, got %+v", plan)
		}
		t.Log(events[0].Summary, events[0].Cure)
		s.close(s.actor("charge").Session)
		if list := StuckNow(&s.Cut, 0); len(list) != 0 {
			t.Errorf("still listed: %v", list)
		}
	}
}

func TestADeadlockWithoutAVictimIsListed(t *testing.T) {
	s := newStage().ring("r", 2).report("fixed", "x", "y", "row1").report("fixed", "y", "x", "row2")
	if list := StuckNow(&s.Cut, second); len(list) != 1 || list[0].Kind != wire.StuckDeadlock || !slices.Equal(list[0].Keys, []string{"row2", "row1"}) {
		t.Errorf("got %+v", list)
	}
}

func TestAStuckEventFollowsHelpersAndCallsToTheRoot(t *testing.T) {
	s := newStage().hold("order", exclusive("a")).wait("late", exclusive("a")).child("order", "helper")
	check := func(root string, waiters int, text string) {
		t.Helper()
		list := StuckNow(&s.Cut, second)
		if len(list) != 1 || list[0].Name != root || list[0].Waiters != waiters || !strings.Contains(list[0].Summary, text) || strings.Contains(list[0].Summary, "no deadlock") {
			t.Fatalf("got %+v", list)
		}
		t.Log(list[0].Summary)
	}
	check("helper", 1, "It waits for its helper `helper`")
	s.declare("helper", "POST billing", "unseen")
	check("helper", 1, "waits for `POST billing`")
	s.call("helper", "POST billing", "charge").hold("batch", exclusive("b")).wait("charge", exclusive("b"))
	check("batch", 2, "holds `b`")
}

func TestLayeredDeadlocksAreExplainedAsSuch(t *testing.T) {
	inner := newStage().hold("x", exclusive("b")).wait("x", exclusive("a")).call("web", "GET /cart", "cart").child("cart", "c").hold("c", exclusive("a")).wait("c", exclusive("b"))
	patterns := map[string]bool{}
	for _, test := range []struct {
		*stage
		summary, cause, cure string
	}{
		{throughHelpers(1), "waits for its helper `refund-helper0`", "in a helper", "in the outermost caller"},
		{callBack("POST billing/charge/7"), "its call `POST billing/charge/7` to `charge`", "the call `POST billing/charge/*`, which needs it too", "one side of the call"},
		{callBack("Await"), "its goroutine `charge`", "a goroutine", "own goroutine"},
		{acrossServices(), "its call `POST stock/return`", "in the call `POST stock/return`", "counting those that calls"},
		{inner, "`web` (000001), through its call `GET /cart` to `c`", "`c` takes", "one order"},
	} {
		i := Analyze(&test.Cut).Verdicts[0].Incident
		if !strings.Contains(i.Summary, test.summary) || !strings.Contains(i.Cause, test.cause) || !strings.Contains(i.Cure, test.cure) || patterns[i.Pattern] {
			t.Errorf("got %+v", i)
		}
		t.Log(i.Summary, "\n", i.Reason, "\n", i.Cause, "\n", i.Cure)
		patterns[i.Pattern] = true
	}
	i := Analyze(&throughHelpers(200).Cut).Verdicts[0].Incident
	if !patterns[i.Pattern] || len(i.Summary) > 700 {
		t.Errorf("at depth, the pattern is %s and the summary %q", i.Pattern, i.Summary)
	}
	t.Log(i.Summary)
}

func TestGraphsShowFamiliesAndCalls(t *testing.T) {
	s := newStage().hold("order", exclusive("a")).child("order", "helper").call("helper", "POST billing", "charge").
		wait("charge", exclusive("a")).call("order", "Await?", "background")
	for i := range 50 {
		s.child("order", fmt.Sprint("part-", i))
	}
	g, kinds := Merge(&s.Cut), map[string]int{}
	for _, e := range g.Edges {
		kinds[fmt.Sprint(e.Kind, e.What, e.Uncertain)]++
	}
	if want := map[string]int{"holdfalse": 1, "childfalse": 51, "callPOST billingfalse": 1, "awaitAwaittrue": 1}; !reflect.DeepEqual(kinds, want) {
		t.Errorf("the edges are %v", kinds)
	}
	if dot, mermaid := g.DOT(), g.Mermaid(); !strings.Contains(dot, `POST billing\ncall", arrowhead=empty`) || !strings.Contains(mermaid, `-.-o|"Await<br>await, uncertain"|`) {
		t.Errorf("got\n%s\n%s", dot, mermaid)
	}
	drawing, labels := Summarize(&s.Cut).Drawing, map[string]string{}
	for _, f := range drawing.Figures {
		labels[f.ID] = f.Label
	}
	var arrows []string
	for _, a := range drawing.Arrows {
		arrows = append(arrows, fmt.Sprint(labels[a.From], " ", a.Kind, " ", labels[a.To], " ", a.Deadlocked))
	}
	slices.Sort(arrows)
	if want := []string{
		"a held_by order true", "charge waits a true", "helper call charge true",
		"order await background false", "order child helper true", "order child part-* false",
	}; !slices.Equal(arrows, want) {
		t.Errorf("the arrows are %q", arrows)
	}
}

func TestLargeFamiliesMakeSmallGraphs(t *testing.T) {
	const size = 1 << 12
	for name, s := range map[string]*stage{"deep": deep(size), "wide": wide(size, false), "upgrading": wide(size, true)} {
		n := indexCut(&s.Cut).holdGraph()
		if entries := len(n.needs.items) + len(n.contributions.items); entries > 4*12*size || len(Analyze(&s.Cut).Verdicts) == 0 {
			t.Errorf("%s: %d entries, or no verdict", name, entries)
		}
	}
}

func TestCirclesOfParentsOrCallsAreHarmless(t *testing.T) {
	s := newStage()
	s.actor("p").Parent, s.actor("q").Parent, s.actor("r").Parent = s.actor("q").Session, s.actor("p").Session, s.actor("r").Session
	s.actor("u").Serves, s.actor("v").Serves = HashCall("u"), HashCall("v")
	s.declare("u", "GET /", "v").declare("v", "GET /", "u").declare("v", "GET /", "v").declare("u", "Await?", "v")
	s.hold("p", exclusive("a")).hold("u", exclusive("b")).wait("q", exclusive("a")).wait("r", exclusive("b"))
	if got := s.outcome(Analyze(&s.Cut)); got != "" || len(StuckNow(&s.Cut, second)) != 1 || Summarize(&s.Cut).Waiting != 4 {
		t.Errorf("got %q", got)
	}
}
