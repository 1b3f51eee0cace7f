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

// layers answers by brute force for a stage with families and declared waits.
// Sessions go by their nonces, and a set of them is a bit mask.
type layers struct {
	*stage
	parent   []int
	waits    []*Wait
	holdings []Holding
	calls    [][2]int // the certain ones
	outside  [][2]int
}

func newLayers(s *stage) *layers {
	o := &layers{stage: s, waits: make([]*Wait, len(s.names))}
	for _, name := range s.names {
		o.parent = append(o.parent, none)
		if p := s.actor(name); p.Parent != (wire.SessionID{}) {
			o.parent[p.Session.Nonce] = int(p.Parent.Nonce)
		}
	}
	for i := range s.Reports {
		r := &s.Reports[i]
		o.holdings = append(o.holdings, r.Holdings...)
		for j := range r.Waits {
			o.waits[r.Waits[j].Party.Session.Nonce] = &r.Waits[j]
		}
		for _, a := range r.Awaits {
			for callee, name := range s.names {
				if !a.Uncertain && s.actor(name).Serves == a.Call {
					o.calls = append(o.calls, [2]int{int(a.Party.Session.Nonce), callee})
				}
			}
		}
		for _, from := range r.Sources {
			for _, w := range from.Waits {
				o.outside = append(o.outside, [2]int{o.number(w.Wait.Waiter), o.number(w.Wait.Blocker)})
			}
		}
	}
	return o
}

func (o *layers) number(id string) int { return int(o.actor(o.name(id)).Session.Nonce) }

func (o *layers) subtree(top int) (set uint) {
	for s, parent := range o.parent { // parents come first
		if s == top || parent != none && set>>parent&1 == 1 {
			set |= 1 << s
		}
	}
	return set
}

// inUse is the rule by which the homes count a pool's permits.
func (o *layers) inUse(own []int) (total int) {
	below, twoBelow := make([]int, len(own)), make([]int, len(own))
	for s := len(own) - 1; s >= 0; s-- {
		use := max(own[s]+twoBelow[s], below[s])
		if parent := o.parent[s]; parent == none {
			total += use
		} else {
			below[parent], twoBelow[parent] = below[parent]+use, twoBelow[parent]+below[s]
		}
	}
	return total
}

// held reports whether the holds of some sessions block a request.
func (o *layers) held(waiter int, holders uint) bool {
	for _, c := range o.waits[waiter].Claims {
		own := make([]int, len(o.parent))
		for _, h := range o.holdings {
			switch holder := int(h.Party.Session.Nonce); {
			case h.Hold.Key != c.Key || holders>>holder&1 == 0 && holder != waiter:
			case c.Mode == wire.Permit && h.Hold.Mode == wire.Permit:
				own[holder] = int(h.Hold.Count)
			case o.subtree(holder)>>waiter&1 == 0 && h.Hold.Mode.ConflictsWith(c.Mode):
				return true
			}
		}
		before := o.inUse(own)
		own[waiter] = int(c.Count)
		if after := o.inUse(own); c.Mode == wire.Permit && after > before && after > int(c.Limit) {
			return true
		}
	}
	return false
}

// stuck returns those of the waiters that can never finish, if only holders keep what they have.
func (o *layers) stuck(waiters, holders uint, hearsay bool) uint {
	for {
		var left uint
		for s := range o.parent {
			waitsFor := func(edges [][2]int, set uint) bool {
				return hearsay && slices.ContainsFunc(edges, func(e [2]int) bool { return e[0] == s && set>>e[1]&1 == 1 })
			}
			if waiters>>s&1 == 1 && (o.waits[s] != nil && o.held(s, waiters&holders) || o.subtree(s)&^(1<<s)&waiters != 0 ||
				waitsFor(o.calls, waiters) || waitsFor(o.outside, waiters&holders)) {
				left |= 1 << s
			}
		}
		if left == waiters {
			return left
		}
		waiters = left
	}
}

// byValue returns the sessions, the most valuable first.
func (o *layers) byValue() []int {
	order, depth := make([]int, len(o.parent)), make([]int, len(o.parent))
	for s, parent := range o.parent {
		order[s] = s
		if parent != none {
			depth[s] = depth[parent] + 1
		}
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := o.actor(o.names[i]), o.actor(o.names[j])
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.StartedAt, b.StartedAt), depth[i]-depth[j], i-j)
	})
	return order
}

// check holds a plan to the rules. Without exact, it may leave a deadlock until
// those who can finish have done so.
func (o *layers) check(plan Plan, exact bool) error {
	everyone := uint(1)<<len(o.parent) - 1
	var gone uint
	for _, v := range plan.Verdicts {
		gone |= o.subtree(o.number(v.Incident.Victim))
	}
	for _, v := range plan.Verdicts {
		victim := o.number(v.Incident.Victim)
		if err := o.checkCycle(v); err != nil {
			return err
		}
		var better uint
		for _, s := range o.byValue()[:slices.Index(o.byValue(), victim)] {
			better |= 1 << s
		}
		spared := everyone&^gone | o.subtree(victim)
		if len(o.calls)+len(o.outside) > 0 { // a later stage may take a session that an earlier one kept
			spared = everyone
		}
		if o.stuck(spared, better|1<<victim, true)>>victim&1 == 0 {
			return fmt.Errorf("%s could be spared", o.names[victim])
		}
		// Its helpers' waits stay, since a retry would start them again.
		if exact && len(plan.Verdicts) == 1 && len(o.calls)+len(o.outside) == 0 && o.stuck(everyone, better, false) != 0 {
			return fmt.Errorf("aborting %s frees too little", o.names[victim])
		}
	}
	if deadlocked := o.stuck(everyone, everyone, true) != 0; exact && deadlocked != (len(plan.Verdicts) > 0) {
		return fmt.Errorf("deadlocked is %v", deadlocked)
	}
	return nil
}

func (o *layers) checkCycle(v Verdict) error {
	cycle, holds := v.Incident.Cycle, 0
	for i, step := range cycle {
		waiter, blocker, real := o.number(step.Session), o.number(step.Blocker), false
		switch {
		case step.Via == wire.ViaChild:
			real = o.parent[blocker] == waiter
		case step.Via != "":
			real = slices.Contains(o.calls, [2]int{waiter, blocker})
		case step.Source != "":
			real, holds = slices.Contains(o.outside, [2]int{waiter, blocker}), holds+1
		default:
			holds++
			related := o.subtree(blocker)>>waiter&1 == 1
			if step.Mode == "permit" && step.HeldMode == "permit" {
				related = o.parent[waiter] == blocker || o.parent[blocker] == waiter || waiter == blocker
			}
			real = !related && slices.ContainsFunc(o.holdings, func(h Holding) bool {
				return h.Party.Session.String() == step.Blocker && h.Hold.Key == step.Key && (h.Hold.Mode != wire.Shared || step.Mode != "shared")
			})
		}
		if !real || step.Blocker != cycle[(i+1)%len(cycle)].Session {
			return fmt.Errorf("step %d of %v is not real", i, cycle)
		}
	}
	switch last := cycle[len(cycle)-1]; {
	case last.Via != "":
		return errors.New("the victim holds nothing that its cycle needs")
	case v.Incident.Final != (holds == 1) && (last.Mode != "permit" || v.Incident.Final):
		return fmt.Errorf("final is %v with %d holds", v.Incident.Final, holds)
	case v.Unbreakable():
		return errors.New("the verdict names no wait")
	}
	for _, below := range v.Below {
		if o.subtree(int(v.Session.Nonce))>>below.Session.Nonce&1 == 0 || v.Wait != 0 {
			return fmt.Errorf("%v is not below the victim", below)
		}
	}
	return nil
}

// randomLayers returns a small cut with families, and with calls and sources if hearsay.
func randomLayers(seed uint64, pools, hearsay bool) *stage {
	rng, s := rand.New(rand.NewPCG(seed, 5)), newStage()
	actors, keys := 2+rng.IntN(9), 1+rng.IntN(5)
	for i := range actors {
		switch name, roll := fmt.Sprint("s", i), rng.IntN(6); {
		case i > 0 && roll < 3:
			s.child(s.names[rng.IntN(i)], name)
		case i > 0 && roll < 5 && hearsay:
			caller := s.names[rng.IntN(i)]
			s.actor(name).Priority = int64(rng.IntN(3))
			s.call(caller, []string{"Await", "GET /", "Await?"}[rng.IntN(3)], name)
		default:
			s.actor(name).Priority = int64(rng.IntN(3))
			s.home(name).Parties = append(s.home(name).Parties, *s.actor(name))
		}
	}
	limits, own := make([]int, keys), make([][]int, keys)
	for k := range keys {
		key, isPool := fmt.Sprint("k", k), pools && rng.IntN(2) == 0
		own[k] = make([]int, actors)
		for _, holder := range rng.Perm(actors)[:rng.IntN(min(actors, 4)+1)] {
			if isPool {
				own[k][holder] = 1 + rng.IntN(2)
				s.hold(s.names[holder], permits(key, own[k][holder], 0))
			} else {
				s.hold(s.names[holder], []wire.Claim{shared(key), shared(key), exclusive(key)}[rng.IntN(3)])
			}
		}
		if isPool {
			limits[k] = max(1, newLayers(s).inUse(own[k])) + rng.IntN(4)/3
		}
	}
	for _, i := range rng.Perm(actors)[:1+rng.IntN(actors)] {
		var claims []wire.Claim
		for _, k := range rng.Perm(keys)[:min(keys, 1+rng.IntN(5)/4)] {
			key := fmt.Sprint("k", k)
			if limits[k] > own[k][i] {
				claims = append(claims, permits(key, own[k][i]+1+rng.IntN(min(2, limits[k]-own[k][i])), limits[k]))
			} else {
				claims = append(claims, []wire.Claim{shared(key), exclusive(key)}[rng.IntN(2)])
			}
		}
		s.wait(s.names[i], claims...)
	}
	if pair := rng.Perm(actors); hearsay && rng.IntN(2) == 0 {
		s.report("db", s.names[pair[0]], s.names[pair[1]], "row")
	}
	return s
}

func TestLayeredPlansAgreeWithBruteForce(t *testing.T) {
	var verdicts, below, final int
	for seed := range uint64(20_000) {
		pools := seed%3 == 0
		s := randomLayers(seed, pools, seed%2 == 0)
		plan := Analyze(&s.Cut)
		if err := newLayers(s).check(plan, !pools); err != nil {
			t.Fatalf("seed %d: %v; the plan is %q", seed, err, s.outcome(plan))
		}
		if !reflect.DeepEqual(plan, Analyze(&s.Cut)) {
			t.Fatalf("seed %d: two plans for one cut differ", seed)
		}
		for _, v := range plan.Verdicts {
			verdicts, below = verdicts+1, below+len(v.Below)
			if v.Incident.Final {
				final++
			}
		}
		if seed < 2000 {
			Merge(&s.Cut).DOT()
			Summarize(&s.Cut)
			StuckNow(&s.Cut, second)
		}
	}
	if verdicts < 5000 || below < 1000 || final < 300 {
		t.Fatalf("the cuts gave only %d verdicts, %d through a callee and %d final", verdicts, below, final)
	}
}

// Whoever can finish does, and victims close with their descendants. That must empty the stage.
func TestRoundsLeaveNoFamilyWaiting(t *testing.T) {
	for seed := range uint64(6000) {
		s := randomLayers(seed, true, seed%2 == 0)
		s.Reports[0].Sources = nil
		o := newLayers(s)
		for left := uint(1)<<len(s.names) - 1; ; {
			left = o.stuck(left, left, true)
			if left == 0 {
				break
			}
			s = randomLayers(seed, true, seed%2 == 0)
			s.Reports[0].Sources = nil
			for i, name := range s.names {
				if left>>i&1 == 0 {
					s.close(s.actor(name).Session)
				}
			}
			plan := Analyze(&s.Cut)
			if len(plan.Verdicts) == 0 {
				t.Fatalf("seed %d: %b still wait, and the plan is %q", seed, left, s.outcome(plan))
			}
			for _, v := range plan.Verdicts {
				left &^= o.subtree(int(v.Session.Nonce))
			}
		}
	}
}
