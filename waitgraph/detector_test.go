package waitgraph

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// pool makes each of holders have one permit of a pool, and the first askers of them ask for a second.
func (s *stage) pool(limit, holders, askers int) *stage {
	for i := range holders {
		s.hold(fmt.Sprint("worker", i), permits("db", 1, limit))
	}
	for i := range askers {
		s.wait(fmt.Sprint("worker", i), permits("db", 2, limit))
	}
	return s
}

// readerBehindWriter is a cycle that only the order of a queue closes.
func readerBehindWriter() *stage {
	return newStage().hold("alice", shared("a")).hold("bob", exclusive("b")).
		wait("writer", exclusive("a")).wait("bob", shared("a")).wait("alice", exclusive("b"))
}

func TestScenarios(t *testing.T) {
	a, b, c := exclusive("a"), exclusive("b"), exclusive("c")
	vip := newStage()
	vip.actor("alice")
	vip.actor("bob").Priority = 1
	inFlight := readerBehindWriter()
	inFlight.home("writer").Deferred = []RequestRef{{Node: 2, Request: 999}}
	for _, test := range []struct {
		claim string
		stage *stage
		want  string
	}{
		{"the younger of two loses", newStage().hold("alice", a).hold("bob", b).wait("bob", a).wait("alice", b), "abort bob (bob alice)"},
		{"priority beats age", vip.hold("alice", a).hold("bob", b).wait("bob", a).wait("alice", b), "abort alice (alice bob)"},
		{"a chain is no deadlock", newStage().hold("alice", a).hold("bob", b).wait("bob", a).wait("carol", b), ""},
		{"a sole reader that upgrades does not block itself", newStage().hold("alice", shared("a")).wait("alice", a), ""},
		{"two upgraders cost one", newStage().hold("alice", shared("a")).hold("bob", shared("a")).wait("alice", a).wait("bob", a), "abort bob (bob alice)"},
		{"bystanders are spared", newStage().hold("alice", shared("a")).hold("bob", b).hold("reader", shared("a")).
			wait("late", b).wait("bob", a).wait("alice", b), "abort bob (bob alice)"},
		{"one victim can break two cycles", newStage().hold("alice", a).hold("bob", b).hold("carol", c).
			wait("alice", c).wait("bob", c).wait("carol", a, b), "abort carol (carol alice)"},
		{"the most valuable is spared even if that costs two", newStage().hold("carol", c).hold("alice", a).hold("bob", b).
			wait("alice", c).wait("bob", c).wait("carol", a, b), "abort alice (alice carol); abort bob (bob carol)"},
		{"a queue is reordered, not aborted", readerBehindWriter(), "move bob"},
		{"a request that has not reached a node does not queue there", inFlight, ""},
		{"the holder moves, not those between", newStage().hold("alice", shared("a")).hold("bob", b).wait("w1", a).
			wait("reader", shared("a")).wait("w2", a).wait("bob", shared("a")).wait("alice", b), "move bob"},
		{"nothing moves while a holder outside the cycle blocks", newStage().hold("alice", shared("a")).hold("bob", b).hold("runner", c).
			wait("writer", a).wait("bob", shared("a"), c).wait("alice", b), ""},
		{"a full pool of askers loses one", newStage().pool(10, 10, 10), "abort worker9 (worker9 worker0)"},
		{"a pool with one running holder loses none", newStage().pool(10, 10, 9), ""},
		{"a pool with a free permit loses none", newStage().pool(11, 10, 10), ""},
		{"a request is judged by its own limit", newStage().pool(2, 2, 1).wait("worker1", permits("db", 2, 3)), "move worker1"},
		{"a pool that waits for another cycle is no part of it", newStage().ring("r", 2).pool(3, 2, 2).hold("r0", permits("db", 1, 3)), "abort r1 (r1 r0)"},
		{"a key against a row costs the younger its query", newStage().hold("alice", a).wait("bob", a).wait("carol", a).
			report("db", "alice", "bob", "row"), "abort bob (bob alice)"},
		{"an outside name is youngest", newStage().hold("alice", a).wait("bob", a).report("db", "alice", "tx", "row").
			report("db", "tx", "bob", "row"), "abort tx cancel db/tx (tx bob alice)"},
		{"only a wait that can be ended is", newStage().wait("alice", a).hold("bob", a).report("fixed", "bob", "alice", "row"), "abort alice (alice bob)"},
		{"ending a lockd wait does not end an outside one", newStage().hold("runner", a).wait("alice", a).
			report("fixed", "alice", "tx", "row").report("fixed2", "tx", "alice", "row"), "report (tx alice)"},
		{"a wait with two blockers is cancelled once", newStage().report("db", "x", "z", "r").report("db", "y", "z", "r").
			report("db2", "z", "x", "r").report("db2", "z", "y", "r"), "abort z cancel db2/z (z x)"},
		{"an outside party can block itself", newStage().report("db", "tx", "tx", "row"), "abort tx finally cancel db/tx (tx)"},
		{"a queue is reordered for an outside wait too", newStage().hold("alice", shared("a")).wait("writer", a).wait("bob", shared("a")).
			report("db", "alice", "bob", "row"), "move bob"},
	} {
		if got := test.stage.outcome(Analyze(&test.stage.Cut)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.claim, got, test.want)
		}
	}
}

func TestAHundredRingsFallInOneRound(t *testing.T) {
	s := newStage()
	for i := range 100 {
		s.ring(fmt.Sprint("r", i, "-"), 200)
	}
	if plan := NewDetector(0).Plan(&s.Cut); len(plan.Verdicts) != 100 || !plan.Again {
		t.Fatalf("got %d verdicts, again %v", len(plan.Verdicts), plan.Again)
	}
}

func TestALongCycleIsCutShort(t *testing.T) {
	s := newStage().ring("r", maxCycleSteps+5)
	incident := Analyze(&s.Cut).Verdicts[0].Incident
	if len(incident.Cycle) != maxCycleSteps || incident.Length != maxCycleSteps+5 || len(incident.Summary) > 1000 {
		t.Fatalf("got %d of %d steps: %s", len(incident.Cycle), incident.Length, incident.Summary)
	}
}

func TestLongKeysAreBoundedInBytes(t *testing.T) {
	s := newStage()
	for i := range 8 {
		s.ring(fmt.Sprint(i, strings.Repeat("x", 900)), 2000)
	}
	plan, bytes := NewDetector(0).Plan(&s.Cut), 0
	for _, verdict := range plan.Verdicts {
		size := verdict.Incident.Msgsize()
		if bytes += size; size > 2*maxCycleText || verdict.Incident.Length != 2000 {
			t.Errorf("an incident of %d steps has %d bytes", verdict.Incident.Length, size)
		}
	}
	if bytes > maxRoundBytes+2*maxCycleText || !plan.Again {
		t.Errorf("the round has %d bytes, again %v", bytes, plan.Again)
	}
}

func TestBoundedRoundsAddUpToTheGreedyChoice(t *testing.T) {
	const size = 2*maxVerdicts + 500
	s, victims := upgraders(size), 0
	for plan := Analyze(&s.Cut); plan.Again; plan = Analyze(&s.Cut) {
		if len(plan.Verdicts) > maxVerdicts {
			t.Fatalf("a round has %d verdicts", len(plan.Verdicts))
		}
		var closed []wire.SessionID
		for _, v := range plan.Verdicts {
			victims++
			if v.Session.Nonce != uint64(victims) {
				t.Fatalf("victim %d is %v", victims, v.Session)
			}
			closed = append(closed, v.Session)
		}
		s.close(closed...)
	}
	if victims != size-1 {
		t.Fatalf("%d of %d upgraders were aborted", victims, size)
	}
}

func TestALargerTangleAgreesWithBruteForceOnAnyBudget(t *testing.T) {
	s := tangle(60)
	whole := Analyze(&s.Cut)
	if err := newOracle(s).check(whole); err != nil {
		t.Fatal(err)
	}
	r := newRound(&s.Cut)
	r.budget = 0
	if r.plan(nil); len(r.Verdicts) != 1 || !r.Again || r.Verdicts[0].Session != whole.Verdicts[0].Session {
		t.Fatalf("with no budget, the plan is %q", s.outcome(r.Plan))
	}
}

func TestUnbreakableDeadlocksDoNotCrowdOutOthers(t *testing.T) {
	s := newStage()
	for i := range maxVerdicts + 1 {
		x, y := fmt.Sprint("x", i), fmt.Sprint("y", i)
		s.report("fixed", x, y, "row").report("fixed", y, x, "row")
	}
	s.report("db", "p", "q", "row").report("db", "q", "p", "row")
	verdicts := Analyze(&s.Cut).Verdicts
	if last := verdicts[len(verdicts)-1]; last.Incident.Victim != "q" {
		t.Fatalf("the last of %d verdicts is on %v", len(verdicts), last.Incident.Cycle)
	}
}

func exercise(cut *Cut) {
	Analyze(cut)
	NewDetector(1).Plan(cut)
	Summarize(cut)
	g := Merge(cut)
	g.DOT()
	g.Mermaid()
}

func TestCutsThatNoNodeWouldReportDoNotPanic(t *testing.T) {
	for seed := range uint64(1500) {
		s, other := randomStage(seed, true), randomStage(seed+1, true)
		s.wait("s0", permits("k0", 5, 0), wire.Claim{Key: "k1", Mode: 9}, shared("k1")).hold("s1", wire.Claim{Key: "k0"}, permits("k0", 0, 0))
		s.wait("idle").report("db", "", "s0", "").report("db", "s0", "", "")
		s.Reports = append(append(s.Reports, other.Reports...), s.Reports[seed%homes], Report{})
		exercise(&s.Cut)
	}
}

func FuzzCut(f *testing.F) {
	for seed := range uint64(5) {
		text, err := json.Marshal(&randomStage(seed, true).Cut)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(_ *testing.T, text []byte) {
		if cut := new(Cut); json.Unmarshal(text, cut) == nil {
			exercise(cut)
		}
	})
}
