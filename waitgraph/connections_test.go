package waitgraph

import (
	"strconv"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func (s *stage) use(name string, declared wire.Await) *stage {
	s.clock++
	s.home(name).Awaits = append(s.home(name).Awaits, Await{
		Party: *s.actor(name), ID: s.clock, What: declared.What, Since: noon.Add(-second), Use: UseOf(&declared), Site: name + ".go:" + strconv.Itoa(int(declared.Kind)),
	})
	return s
}

func (s *stage) checkout(name, connection string) *stage {
	return s.use(name, wire.Await{Kind: wire.AwaitCheckout, Pool: "pool", Connection: connection})
}

func (s *stage) awaitPool(name string, size uint32) *stage {
	return s.use(name, wire.Await{Kind: wire.AwaitPool, Pool: "pool", Limit: size, What: "shop"})
}

// statement has an actor wait, on one connection, for a row that another has locked.
func (s *stage) statement(name, on, behind string) *stage {
	s.report("db", "pid "+on, "pid "+behind, "row")
	source := s.source("db")
	wait := &source.Waits[len(source.Waits)-1].Wait
	source.CanCancel, wait.WaiterConnection, wait.BlockerConnection = false, on, behind
	return s.use(name, wire.Await{Kind: wire.AwaitStatement, Connection: on})
}

func eachWantsASecond(size int) *stage {
	s := newStage()
	for i := range size {
		s.checkout("w"+strconv.Itoa(i), "").awaitPool("w"+strconv.Itoa(i), uint32(size))
	}
	return s
}

func TestDeadlocksThroughConnections(t *testing.T) {
	k := exclusive("k")
	for name, c := range map[string]struct {
		stage  *stage
		victim string
		final  bool
		told   []string
	}{
		"each wants a second": {eachWantsASecond(3), "w2", false, []string{"holds 1 connection of the pool `shop`", "took its connection at `w2.go:1` and waits at `w2.go:2`", "pass its transaction down"}},
		"a pool of one":       {eachWantsASecond(1), "w0", true, []string{"too small"}},
		"a key's holder needs one": {
			newStage().hold("a", k).checkout("b", "").checkout("c", "").wait("b", k).wait("c", k).awaitPool("a", 2), "c", false, []string{"Take `k` before the connection"},
		},
		"a family shares none":     {newStage().child("a", "b").checkout("a", "").awaitPool("b", 1), "a", true, []string{"in a helper"}},
		"helpers drain the pool":   {newStage().child("a", "b").child("b", "c").checkout("a", "").checkout("b", "").checkout("c", "").awaitPool("c", 3), "b", true, nil},
		"a callee's retry is vain": {newStage().call("a", "GET /b", "b").checkout("a", "").checkout("b", "").awaitPool("b", 2), "a", true, []string{"a pool of its own"}},
		"a key against a row": {
			newStage().checkout("a", "1").hold("b", k).wait("a", k).statement("b", "2", "1"), "b", false, []string{"its statement on `pid 2`", "took its connection at `a.go:1`", "before the transaction begins"},
		},
		"the second waits for the first": {newStage().checkout("a", "1").statement("a", "2", "1"), "a", true, []string{"Run that statement in the open transaction"}},
		"a source knows part of a name":  {newStage().checkout("a", "1/007").statement("a", "2", "1"), "a", true, nil},
		"a callee needs the caller's row": {
			newStage().call("a", "GET /b", "b").checkout("a", "1").statement("b", "2", "1"), "a", true, []string{"End the transaction before making the call `GET /b`"},
		},

		"one holder can finish":       {stage: newStage().checkout("a", "").checkout("b", "").awaitPool("a", 2)},
		"one holder is unknown":       {stage: newStage().checkout("a", "").checkout("b", "").awaitPool("a", 3).awaitPool("b", 3)},
		"two claim one connection":    {stage: newStage().checkout("a", "1").checkout("b", "1").statement("a", "2", "1")},
		"another server's connection": {stage: newStage().checkout("a", "1/007").statement("a", "2", "1/008")},
	} {
		t.Run(name, func(t *testing.T) {
			cut := &c.stage.Cut
			plan, deadlocked := Analyze(cut), Summarize(cut).Deadlocked > 0
			if graph := Merge(cut); len(graph.Sessions) == 0 || deadlocked != (c.victim != "") || len(StuckNow(cut, 1)) > 1 {
				t.Errorf("the overview says deadlocked: %v, of %+v", deadlocked, graph)
			}
			if c.victim == "" && len(plan.Verdicts) == 0 {
				return
			}
			if len(plan.Verdicts) != 1 {
				t.Fatalf("got %q, want the victim %q", c.stage.outcome(plan), c.victim)
			}
			v := plan.Verdicts[0]
			if c.stage.name(v.Incident.Victim) != c.victim || v.Incident.Final != c.final || v.Unbreakable() {
				t.Errorf("got %+v, want the victim %s, final: %v", v, c.victim, c.final)
			}
			for _, want := range c.told {
				if text := v.Incident.Summary + v.Incident.Cause + v.Incident.Cure; !strings.Contains(text, want) {
					t.Errorf("%q lacks %q", text, want)
				}
			}
		})
	}
}

func TestEveryCheckoutMustBeAffirmedAfterTheCut(t *testing.T) {
	for silent := range 4 {
		s, d := eachWantsASecond(2), NewDetector(0)
		asked := d.Plan(&s.Cut).Confirm
		if len(asked) != 4 {
			t.Fatalf("asked %v, want two waits and two checkouts", asked)
		}
		s.affirm(asked[:silent]...)
		s.affirm(asked[silent+1:]...)
		plan := d.Plan(&s.Cut)
		if len(plan.Verdicts) != 0 {
			t.Fatalf("%s, though %v was not affirmed", s.outcome(plan), asked[silent])
		}
		s.affirm(plan.Confirm...)
		if plan := d.Plan(&s.Cut); len(plan.Verdicts) != 1 {
			t.Fatalf("got %q once all is affirmed", s.outcome(plan))
		}
	}
}

func TestABorrowerIsNotJudgedWhileItsLendersCheckoutIsInDoubt(t *testing.T) {
	k := exclusive("k")
	s, d := newStage().child("lender", "helper").hold("lender", k).hold("helper", k).call("helper", "GET /b", "callee").wait("callee", k), NewDetector(0)
	s.affirm(d.Plan(&s.Cut).Confirm...)
	s.checkout("lender", "").awaitPool("helper", 1)
	plan := d.Plan(&s.Cut)
	if len(plan.Verdicts) != 0 {
		t.Fatalf("%s, before the checkout was affirmed", s.outcome(plan))
	}
	s.affirm(plan.Confirm...)
	if plan := d.Plan(&s.Cut); len(plan.Verdicts) != 1 || s.name(plan.Verdicts[0].Incident.Victim) != "lender" {
		t.Fatalf("got %q, want the lender aborted", s.outcome(plan))
	}
}

func TestWaitersShareAPoolsCounter(t *testing.T) {
	s := eachWantsASecond(500)
	for i := range 500 {
		s.awaitPool("bystander"+strconv.Itoa(i), 500)
	}
	n := indexCut(&s.Cut).holdGraph().wholeGraph()
	if size := len(n.needs.items) + len(n.contributions.items); size > 3000 {
		t.Errorf("1,000 waiters for 500 connections make a graph of %d", size)
	}
	if plan := Analyze(&s.Cut); len(plan.Verdicts) != 1 {
		t.Errorf("got %d victims", len(plan.Verdicts))
	}
}
