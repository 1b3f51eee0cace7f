package check

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Victims checks that no victim could be spared, that each frees something, that
// none of its descendants would have been enough, and that it is not the most
// valuable of its deadlock unless nobody else would do.
func (s State) Victims(victims []string) error {
	for i, victim := range victims {
		stuck := s.Stuck(slices.Concat(victims[:i], victims[i+1:])...)
		p := stuck.find(victim)
		if p == nil {
			return Broken(RuleNoMisses, "of the victims %v, %s could be spared: %+v", victims, victim, s)
		}
		if !stuck.freesSomething(p) {
			return Broken(RuleVictims, "the victim %s frees nothing, so its retry would deadlock again: %+v", victim, stuck)
		}
		for _, below := range stuck {
			if below.Ancestors.has(victim) && stuck.couldFinishWithout(p, func(other *Party) bool { return other.within(below.Name) }) {
				return Broken(RuleVictims, "the victim is %s, but its descendant %s was enough: %+v", victim, below.Name, stuck)
			}
		}
		unrelated := func(other *Party) bool { return !other.within(victim) && !p.within(other.Name) }
		outranked := slices.ContainsFunc(stuck, func(other Party) bool { return unrelated(&other) && other.Rank <= p.Rank })
		if !outranked && stuck.couldFinishWithout(p, unrelated) {
			return Broken(RuleNoMisses, "the victim %s is the most valuable of its deadlock: %+v", victim, stuck)
		}
	}
	return nil
}

// freesSomething reports whether p holds something that is waited for, and that
// its ancestors would not go on holding.
func (s State) freesSomething(p *Party) bool {
	for _, waiter := range s {
		if p.holdsUpOutside(&waiter) {
			return true
		}
		for _, want := range waiter.Wants {
			keptAbove := slices.ContainsFunc(s, func(above Party) bool { return p.Ancestors.has(above.Name) && above.excludes(&waiter, want) })
			if p.contends(&waiter, want) && !keptAbove {
				return true
			}
		}
	}
	return false
}

// couldFinishWithout reports whether p could finish if some parties gave up what
// they hold. They go on waiting, as the retry of a victim would.
func (s State) couldFinishWithout(p *Party, givesUp func(*Party) bool) bool {
	after := slices.Clone(s)
	for i := range after {
		if givesUp(&after[i]) {
			if after[i].PoolSize > 0 { // it needs room for those that it had, too
				after[i].PoolSize = max(1, after[i].PoolSize-after[i].Connections)
			}
			after[i].Holds, after[i].Connections = nil, 0
		}
		after[i].Behind = slices.DeleteFunc(slices.Clone(after[i].Behind), func(name string) bool {
			holder := s.find(name)
			return holder == nil || givesUp(holder)
		})
	}
	return after.Stuck().find(p.Name) == nil
}

// Final checks an incident's claim that a retry would deadlock again by itself.
// It is so if the cycle comes back through children and calls to its only holder of
// a lock. It is not so if two of its holders are on different chains of callers, or
// if a pool is full only with the help of others.
func (s State) Final(incident *wire.Incident) error {
	var holders []string
	throughPool := false
	for _, step := range incident.Cycle {
		if step.Via == "" {
			holders = append(holders, step.Blocker)
			throughPool = throughPool || step.Mode == wire.Permit.String() || step.Mode == wire.ModeConnection
		}
	}
	if !incident.Final {
		if len(holders) == 1 && !throughPool {
			return Broken(RuleFinal, "a retry would close this cycle again, but it is not final: %+v", incident.Cycle)
		}
		return nil
	}
	oneChain := func(a, b string) bool { return slices.Contains(s.workOf(a), b) || slices.Contains(s.workOf(b), a) }
	for _, a := range holders {
		if slices.ContainsFunc(holders, func(b string) bool { return !oneChain(a, b) }) {
			return Broken(RuleFinal, "the holders %v are not one chain of callers, but their deadlock is final: %+v", holders, s)
		}
	}
	alone := slices.DeleteFunc(slices.Clone(s), func(p Party) bool {
		return !slices.ContainsFunc(holders, func(holder string) bool { return oneChain(holder, p.Name) })
	})
	if len(alone.Stuck()) == 0 {
		return Broken(RuleFinal, "the work of %v could finish by itself, but its deadlock is final: %+v", holders, s)
	}
	return nil
}

// workOf names a party, and all that it waits for through children and calls.
func (s State) workOf(name string) []string {
	work := []string{name}
	for i := 0; i < len(work); i++ {
		caller := s.find(work[i])
		for _, other := range s {
			if caller != nil && caller.calls(&other) && !slices.Contains(work, other.Name) {
				work = append(work, other.Name)
			}
		}
	}
	return work
}

// Steps checks that an incident's steps lead from its victim back to it, by
// something that it holds and by no uncertain wait, and returns their sessions.
func Steps(incident *wire.Incident) (cycle []string, err error) {
	for i, step := range incident.Cycle {
		cycle = append(cycle, step.Session)
		last := i == len(incident.Cycle)-1
		switch {
		case step.Blocker != incident.Cycle[(i+1)%len(incident.Cycle)].Session || incident.Victim != "" && incident.Victim != cycle[0]:
			err = Broken(RuleNoPhantoms, "the steps of an incident do not lead from its victim back to it: %+v", incident)
		case step.Uncertain:
			err = Broken(RuleNoPhantoms, "an incident needs an uncertain wait: %+v", incident.Cycle)
		case last && incident.Victim != "" && step.Via != "":
			err = Broken(RuleVictims, "the victim holds nothing that its cycle needs: %+v", incident.Cycle)
		}
	}
	return cycle, err
}
