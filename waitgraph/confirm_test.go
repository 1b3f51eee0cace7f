package waitgraph

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// watch is a detector that sees one stage change.
type watch struct {
	*testing.T
	*stage
	detector *Detector
}

func newWatch(t *testing.T, s *stage) watch { return watch{t, s, NewDetector(0)} }

// reportAgain takes a report that was observed after the last answer.
func (s *Source) reportAgain() { s.After, s.Serial = s.Serial, s.Serial+1 }

// round lets the named sources report again, then checks the next plan.
func (w watch) round(want string, again bool, sources ...string) Plan {
	w.Helper()
	for _, name := range sources {
		w.source(name).reportAgain()
	}
	plan := w.detector.Plan(&w.Cut)
	if got := w.outcome(plan); got != want || plan.Again != again {
		w.Fatalf("got %q, again %v; want %q, again %v", got, plan.Again, want, again)
	}
	return plan
}

// keyAgainstRow has bob wait for alice's key, and alice for bob's row.
func keyAgainstRow() *stage {
	return newStage().hold("alice", exclusive("key")).wait("bob", exclusive("key")).report("db", "alice", "bob", "row")
}

func TestAnOutsideDeadlockCountsOnlyWhenObservedAgain(t *testing.T) {
	w := newWatch(t, keyAgainstRow())
	w.round("", true)
	w.round("", false, "db") // this one may have arrived while the first cut was being taken
	w.round("", false)
	w.round("", false, "db") // and this one may have been observed then
	w.round("abort bob (bob alice)", true, "db")
}

func TestOneLookConfirmsIfItFollowsALaterAnswer(t *testing.T) {
	w := newWatch(t, keyAgainstRow())
	w.round("", true)
	for range 5 {
		w.round("", false)
		w.source("db").Serial++ // a copy of its report is answered
	}
	w.round("abort bob (bob alice)", true, "db")
}

func TestAChangeStartsConfirmationAgain(t *testing.T) {
	for name, change := range map[string]func(*stage){
		"the outside wait had a gap": func(s *stage) { s.source("db").Waits[0].First++ },
		"it is another outside wait": func(s *stage) { s.source("db").Waits[0].Wait.ID = "next" },
		"it is another lockd wait":   func(s *stage) { s.home("bob").Waits[0].ID++ },
		"it is another hold":         func(s *stage) { s.home("alice").Holdings[0].Hold.Fence += 10 },
		"it is another view":         func(s *stage) { s.View++ },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatch(t, keyAgainstRow())
			w.round("", true)
			w.round("", false)
			w.round("", false, "db")
			change(w.stage)
			w.round("", true, "db")
			w.round("", false, "db")
			w.round("", false, "db")
			w.round("abort bob (bob alice)", true, "db")
		})
	}
}

func TestEverySourceOfACycleMustObserveItAgain(t *testing.T) {
	w := newWatch(t, newStage().report("db1", "x", "y", "row").report("db2", "y", "x", "row"))
	w.round("", true)
	for range 10 {
		w.round("", false, "db1")
	}
	w.round("", false, "db2")
	w.round("abort y cancel db2/y (y x)", true, "db2")
}

func TestNewcomersAndSilentSourcesDoNotDelayConfirmation(t *testing.T) {
	w := newWatch(t, keyAgainstRow().report("silent", "alice", "tx", "row").report("silent", "tx", "bob", "row"))
	w.round("", true)
	for i, want := range []string{"", "", "abort bob (bob alice)"} {
		newcomer := fmt.Sprint("newcomer", i)
		w.report("db", "alice", newcomer, "row").report("db", newcomer, "bob", "row")
		w.round(want, true, "db")
	}
}

func TestAnUnconfirmedCycleLeavesOtherVerdictsAlone(t *testing.T) {
	// If the outside waits counted, bob would be the one victim of both cycles.
	s := keyAgainstRow().ring("r", 2).report("db", "r0", "tx", "row").report("db", "tx", "r0", "row")
	newWatch(t, s).round("abort r1 (r1 r0)", true)
}

func TestAnUnbreakableDeadlockKeepsItsFingerprint(t *testing.T) {
	w := newWatch(t, newStage().report("fixed1", "x", "y", "row").report("fixed2", "y", "x", "row"))
	w.round("", true)
	w.round("", false)
	w.round("", false, "fixed1", "fixed2")
	first := w.round("report (y x)", false, "fixed1", "fixed2").Verdicts[0]
	if second := w.round("report (y x)", false, "fixed1").Verdicts[0]; second.Fingerprint != first.Fingerprint {
		t.Error("the same waits have two fingerprints")
	}
	w.source("fixed1").Waits[0].Wait.ID = "next"
	if Analyze(&w.Cut).Verdicts[0].Fingerprint == first.Fingerprint {
		t.Error("other waits have the same fingerprint")
	}
}

func TestASessionThatOnlySourcesNameKeepsItsValue(t *testing.T) {
	s := newStage()
	alice, bob := s.actor("alice"), s.actor("bob")
	bob.Priority = 5
	w := newWatch(t, s.report("db1", "alice", "bob", "row").report("db2", "bob", "alice", "row"))
	if got := w.round("", true).Describe; !reflect.DeepEqual(got, []wire.SessionID{alice.Session, bob.Session}) {
		t.Fatalf("the plan asks about %v", got)
	}
	s.home("alice").Parties, s.home("bob").Parties = []Party{*alice}, []Party{*bob}
	w.round("", false)
	w.round("", false, "db1", "db2")
	w.round("abort alice cancel db1/alice (alice bob)", true, "db1", "db2")
}

func TestAnOutsideWaitCanGiveItsWaiterAValue(t *testing.T) {
	for _, give := range []func(*wire.SourceWait){
		func(w *wire.SourceWait) { w.Priority = 1 },
		func(w *wire.SourceWait) { w.StartedAt = noon },
	} {
		s := newStage().report("db1", "x", "y", "row").report("db2", "y", "x", "row")
		give(&s.source("db2").Waits[0].Wait)
		if got, want := s.outcome(Analyze(&s.Cut)), "abort x cancel db1/x (x y)"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// x and y take turns to wait for each other, in two systems, and never at once.
// Each source's observations take any time to arrive.
func TestWaitsThatNeverOverlapAreNoDeadlock(t *testing.T) {
	names, seemed := [2]string{"x", "y"}, 0
	for seed := range uint64(200) {
		rng, s, detector := rand.New(rand.NewPCG(seed, 4)), newStage(), NewDetector(0)
		turn, observed := 0, [2]int{none, none} // the turn that each has seen and not yet reported
		for range 300 {
			i := rng.IntN(2)
			from := s.source(names[i])
			switch roll := rng.IntN(10); {
			case roll == 0:
				turn++
			case roll < 5:
				seemed += len(Analyze(&s.Cut).Verdicts)
				if plan := detector.Plan(&s.Cut); len(plan.Verdicts) > 0 {
					t.Fatalf("seed %d: %s", seed, s.outcome(plan))
				}
			case observed[i] == none:
				observed[i] = turn
			default:
				from.reportAgain()
				if id := fmt.Sprint(observed[i]); observed[i]%2 != i {
					from.Waits = nil
				} else if len(from.Waits) == 0 || from.Waits[0].Wait.ID != id {
					from.Waits = []OutsideWait{{Wait: wire.SourceWait{ID: id, Waiter: names[i], Blocker: names[1-i]}, First: from.Serial}}
				}
				observed[i] = none
			}
		}
	}
	if seemed < 100 {
		t.Fatalf("only %d cuts seemed to show a deadlock", seemed)
	}
}
