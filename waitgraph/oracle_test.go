package waitgraph

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// oracle answers by brute force, from the rules of granting alone.
type oracle struct {
	waits    []oracleWait
	holdings []Holding
}

// oracleWait is a lockd wait or, with a blocker, an outside one.
type oracleWait struct {
	Wait
	home        *Report
	id, blocker string
	unendable   bool
}

func newOracle(s *stage) *oracle {
	o := &oracle{}
	for i := range s.Reports {
		r := &s.Reports[i]
		o.holdings = append(o.holdings, r.Holdings...)
		for _, w := range r.Waits {
			o.waits = append(o.waits, oracleWait{Wait: w, home: r, id: w.Party.Session.String()})
		}
		for _, from := range r.Sources {
			for _, w := range from.Waits {
				party := *s.actor(s.name(w.Wait.Waiter))
				o.waits = append(o.waits, oracleWait{Wait: Wait{Party: party}, id: w.Wait.Waiter, blocker: w.Wait.Blocker, unendable: !from.CanCancel})
			}
		}
	}
	return o
}

// held reports whether the holds of those who are present block w.
func (o *oracle) held(w oracleWait, present func(id string) bool) bool {
	for _, c := range w.Claims {
		taken := uint32(0)
		for _, h := range o.holdings {
			switch id := h.Party.Session.String(); {
			case h.Hold.Key != c.Key || id == w.id || !present(id):
			case c.Mode == wire.Permit && h.Hold.Mode == wire.Permit:
				taken += h.Hold.Count
			case c.Mode != wire.Shared || h.Hold.Mode != wire.Shared:
				return true
			}
		}
		if c.Mode == wire.Permit && taken+c.Count > c.Limit {
			return true
		}
	}
	return false
}

func behind(w, e oracleWait) bool {
	if w.home == nil || e.home == nil || !e.Ticket.Before(w.Ticket) ||
		w.home != e.home && !slices.Contains(e.home.Deferred, RequestRef{w.home.Node, w.Request}) {
		return false
	}
	return slices.ContainsFunc(w.Claims, func(a wire.Claim) bool {
		return slices.ContainsFunc(e.Claims, func(b wire.Claim) bool {
			return a.Key == b.Key && (a.Mode != wire.Shared || b.Mode != wire.Shared)
		})
	})
}

// stuck returns those of waits that can never end.
func (o *oracle) stuck(waits []oracleWait, soft bool) []oracleWait {
	for {
		present := func(id string) bool {
			return slices.ContainsFunc(waits, func(w oracleWait) bool { return w.id == id })
		}
		var left []oracleWait
		for _, w := range waits {
			queued := soft && slices.ContainsFunc(waits, func(e oracleWait) bool { return behind(w, e) })
			if queued || o.held(w, present) || w.blocker != "" && present(w.blocker) {
				left = append(left, w)
			}
		}
		if len(left) == len(waits) {
			return left
		}
		waits = left
	}
}

// greedy returns the victims among waits, and the waits that are kept.
func (o *oracle) greedy(waits []oracleWait) (victims []string, kept []oracleWait) {
	waits = slices.Clone(waits)
	rank := map[bool]int{false: 1}
	slices.SortFunc(waits, func(a, b oracleWait) int {
		return cmp.Or(rank[a.unendable]-rank[b.unendable], cmp.Compare(b.Party.Priority, a.Party.Priority), cmp.Compare(a.Party.StartedAt, b.Party.StartedAt))
	})
	for len(waits) > 0 {
		n := 1
		for n < len(waits) && waits[n].id == waits[0].id && waits[n].unendable == waits[0].unendable {
			n++
		}
		if with := slices.Concat(kept, waits[:n]); len(o.stuck(with, false)) == 0 {
			kept = with
		} else if !waits[0].unendable {
			victims = append(victims, waits[0].id)
		}
		waits = waits[n:]
	}
	return victims, kept
}

func without(waits []oracleWait, victims []string) []oracleWait {
	return slices.DeleteFunc(slices.Clone(waits), func(w oracleWait) bool { return !w.unendable && slices.Contains(victims, w.id) })
}

func (o *oracle) check(plan Plan) error {
	inLockd := slices.DeleteFunc(slices.Clone(o.waits), func(w oracleWait) bool { return w.home == nil })
	want, _ := o.greedy(inLockd)
	more, kept := o.greedy(without(o.waits, want))
	var got []string
	for _, v := range plan.Verdicts {
		if err := o.checkCycle(v.Incident); err != nil {
			return err
		}
		if v.Incident.Victim != "" {
			got = append(got, v.Incident.Victim)
		}
	}
	want = append(want, more...)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("victims are %v, want %v", got, want)
	}
	if plan.Again != (len(got)+len(plan.Moves) > 0) {
		return errors.New("a plan asks for another round if and only if it does something")
	}
	stuck := o.stuck(append(kept, without(inLockd, got)...), true)
	for _, move := range plan.Moves {
		i := slices.IndexFunc(stuck, func(w oracleWait) bool { return w.Party.Session == move.Session && w.ID == move.Wait })
		if i < 0 && len(inLockd) == len(o.waits) || i >= 0 && o.held(stuck[i], func(string) bool { return true }) {
			return fmt.Errorf("%v is moved, but is not deadlocked or is blocked by a hold", move)
		}
	}
	return nil
}

func (o *oracle) checkCycle(incident wire.Incident) error {
	cycle := incident.Cycle
	if len(cycle) < 2 || incident.Length != len(cycle) || incident.Victim != "" && incident.Victim != cycle[0].Session {
		return fmt.Errorf("%v is no cycle from %s", cycle, incident.Victim)
	}
	seen := map[string]bool{}
	for i, step := range cycle {
		real := slices.ContainsFunc(o.waits, func(w oracleWait) bool {
			if w.id != step.Session || step.Source != "" {
				return w.id == step.Session && w.blocker == step.Blocker
			}
			return slices.ContainsFunc(w.Claims, func(c wire.Claim) bool { return c.Key == step.Key && c.Mode.String() == step.Mode }) &&
				slices.ContainsFunc(o.holdings, func(h Holding) bool {
					return h.Party.Session.String() == step.Blocker && h.Hold.Key == step.Key && (h.Hold.Mode != wire.Shared || step.Mode != "shared")
				})
		})
		if !real || seen[step.Session] || step.Blocker != cycle[(i+1)%len(cycle)].Session {
			return fmt.Errorf("step %d of %v is not real", i, cycle)
		}
		seen[step.Session] = true
	}
	return nil
}

// randomStage returns a small cut with locks, pools, upgrades and requests for several keys.
func randomStage(seed uint64, outside bool) *stage {
	rng := rand.New(rand.NewPCG(seed, 1))
	s := newStage()
	actors, keys := 2+rng.IntN(9), 1+rng.IntN(6)
	for i := range actors {
		p := s.actor(fmt.Sprint("s", i))
		p.Priority = int64(rng.IntN(3))
		s.home(p.Name).Parties = append(s.home(p.Name).Parties, *p)
	}
	limits := make([]int, keys) // 0 for a lock
	for k := range keys {
		key, holders := fmt.Sprint("k", k), rng.Perm(actors)[:1+rng.IntN(min(actors, 4))]
		kind := rng.IntN(4)
		for i, holder := range holders {
			switch count := 1 + rng.IntN(2); {
			case kind == 0:
				s.hold(s.names[holder], permits(key, count, 0))
				limits[k] += count + rng.IntN(4)/3
			case kind == 1:
				s.hold(s.names[holder], shared(key))
			case kind == 2 && i == 0:
				s.hold(s.names[holder], exclusive(key))
			}
		}
	}
	for _, i := range rng.Perm(actors)[rng.IntN(2):] {
		var claims []wire.Claim
		for _, k := range rng.Perm(keys)[:min(keys, 1+rng.IntN(5)/3)] {
			switch key := fmt.Sprint("k", k); {
			case limits[k] > 0 && rng.IntN(8) > 0:
				limit := limits[k] + rng.IntN(5)/4
				claims = append(claims, permits(key, 1+rng.IntN(limit), limit))
			case rng.IntN(2) == 0:
				claims = append(claims, shared(key))
			default:
				claims = append(claims, exclusive(key))
			}
		}
		s.wait(s.names[i], claims...)
	}
	for i := rng.IntN(6); outside && i > 0; i-- {
		pair := rng.Perm(actors)
		s.report([]string{"db", "fixed"}[rng.IntN(2)], s.names[pair[0]], s.names[pair[1]], "row")
	}
	return s
}

func TestPlansAgreeWithBruteForce(t *testing.T) {
	var verdicts, moves int
	for seed := range uint64(12_000) {
		s := randomStage(seed, seed%3 == 0)
		if rng := rand.New(rand.NewPCG(seed, 2)); seed%2 == 0 { // some requests are still in flight
			for i := range s.Reports {
				s.Reports[i].Deferred = slices.DeleteFunc(s.Reports[i].Deferred, func(RequestRef) bool { return rng.IntN(3) == 0 })
			}
		}
		plan := Analyze(&s.Cut)
		if err := newOracle(s).check(plan); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if !reflect.DeepEqual(plan, Analyze(&s.Cut)) {
			t.Fatalf("seed %d: two plans for one cut differ", seed)
		}
		verdicts, moves = verdicts+len(plan.Verdicts), moves+len(plan.Moves)
	}
	if verdicts < 1000 || moves < 300 {
		t.Fatalf("the cuts gave only %d verdicts and %d moves", verdicts, moves)
	}
}

func TestTheOracleRejectsWrongPlans(t *testing.T) {
	s := newStage().ring("a", 3).wait("bystander", exclusive("key/a0"))
	for name, plant := range map[string]func(*Plan){
		"missed deadlock": func(p *Plan) { *p = Plan{} },
		"second victim":   func(p *Plan) { p.Verdicts = append(p.Verdicts, p.Verdicts[0]) },
		"false step":      func(p *Plan) { p.Verdicts[0].Incident.Cycle[1].Key = "other" },
		"needless move":   func(p *Plan) { p.Moves = []WaitRef{{s.actor("bystander").Session, s.clock}} },
		"wrong victim": func(p *Plan) {
			i := &p.Verdicts[0].Incident
			i.Cycle = append(i.Cycle[1:], i.Cycle[0])
			i.Victim = i.Cycle[0].Session
		},
	} {
		plan := Analyze(&s.Cut)
		if plant(&plan); newOracle(s).check(plan) == nil {
			t.Errorf("a plan with a %s passes", name)
		}
	}
}

// Everyone who does not wait closes, whoever can be granted is, and the detector
// acts only when nothing else can. That must empty the stage.
func TestRoundsLeaveNobodyWaiting(t *testing.T) {
	for seed := range uint64(4000) {
		s := randomStage(seed, false)
		for round := 0; ; round++ {
			o := newOracle(s)
			stuck := o.stuck(o.waits, true)
			if len(stuck) == 0 {
				break
			}
			for _, p := range s.actors {
				if !slices.ContainsFunc(stuck, func(w oracleWait) bool { return w.Party.Session == p.Session }) {
					s.close(p.Session)
				}
			}
			plan := Analyze(&s.Cut)
			if !plan.Again || round > len(s.actors) {
				t.Fatalf("seed %d: %d still wait after %d rounds, and the plan is %q", seed, len(stuck), round, s.outcome(plan))
			}
			for _, v := range plan.Verdicts {
				s.close(v.Session)
			}
			for i, move := range plan.Moves {
				waits := s.Reports[move.Session.Origin-1].Waits
				waits[slices.IndexFunc(waits, func(w Wait) bool { return w.ID == move.Wait })].Ticket.Time = int64(-100*round - i - 1)
			}
		}
	}
}

func TestThinnedQueuesLeaveTheSameSessionsStuck(t *testing.T) {
	for seed := range uint64(4000) {
		s, rng := randomStage(seed, false), rand.New(rand.NewPCG(seed, 3))
		for i := range s.Reports {
			s.Reports[i].Deferred = slices.DeleteFunc(s.Reports[i].Deferred, func(RequestRef) bool { return rng.IntN(3) == 0 })
		}
		r, o := indexCut(&s.Cut).holdGraph().wholeGraph().reduce(nil), newOracle(s)
		got := len(slices.DeleteFunc(r.pending, func(pending int32) bool { return pending == 0 }))
		if want := len(o.stuck(o.waits, true)); got != want {
			t.Fatalf("seed %d: %d are stuck, want %d", seed, got, want)
		}
	}
}
