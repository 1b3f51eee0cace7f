package check

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Party is a session, or anything else that holds and waits, at one cut.
type Party struct {
	Name  string
	Holds []wire.Claim
	Wants []wire.Claim
	// Behind names those for whom it waits outside lockd.
	Behind []string
	// Ticket is its place in the queues.
	Ticket wire.Ticket
	// Rank orders parties by value: the most valuable has the lowest.
	Rank int
}

// State is the truth about a cut. A queue's order can be changed, so a party is
// stuck only if no order of grants lets it finish.
type State []Party

// Stuck returns who can never finish, once the parties named have been taken out.
func (s State) Stuck(without ...string) State {
	left := slices.DeleteFunc(slices.Clone(s), func(p Party) bool { return slices.Contains(without, p.Name) })
	for {
		i := slices.IndexFunc(left, left.canFinish)
		if i < 0 {
			return left
		}
		left = slices.Delete(left, i, i+1)
	}
}

func (s State) canFinish(p Party) bool {
	for _, name := range p.Behind {
		if s.find(name) != nil {
			return false
		}
	}
	for _, want := range p.Wants {
		permits := want.Count
		for _, other := range s {
			for _, hold := range other.Holds {
				if hold.Key != want.Key || other.Name == p.Name {
					continue
				}
				if permits += hold.Count; conflict(hold, want) || permits > want.Limit {
					return false
				}
			}
		}
	}
	return true
}

func (s State) find(name string) *Party {
	if i := slices.IndexFunc(s, func(p Party) bool { return p.Name == name }); i >= 0 {
		return &s[i]
	}
	return nil
}

// blocks reports whether p has something that waiter is waiting for.
func (p *Party) blocks(waiter *Party) bool {
	return p != waiter && anyContend(p.Holds, waiter.Wants) || slices.Contains(waiter.Behind, p.Name)
}

// Exclusion checks that no two parties have conflicting holds.
func (s State) Exclusion() error {
	for i, p := range s {
		for _, other := range s[:i] {
			for _, hold := range p.Holds {
				if slices.ContainsFunc(other.Holds, func(h wire.Claim) bool { return conflict(h, hold) }) {
					return Broken(RuleExclusion, "at one cut, %s and %s both held %s", p.Name, other.Name, hold.Key)
				}
			}
		}
	}
	return nil
}

// Cycle checks that each party named is stuck and waits for the next, and the
// last for the first.
func (s State) Cycle(names []string) error {
	stuck := s.Stuck()
	if len(names) == 0 {
		return Broken(RuleNoPhantoms, "a deadlock was reported without a cycle")
	}
	for i, name := range names {
		waiter, blocker := stuck.find(name), stuck.find(names[(i+1)%len(names)])
		if waiter == nil || blocker == nil || !blocker.blocks(waiter) {
			return Broken(RuleNoPhantoms, "the cycle %v was reported, but at the cut it broke after %s: %+v", names, name, s)
		}
	}
	return nil
}

// Freed checks that aborting the victims leaves nobody stuck.
func (s State) Freed(victims []string) error {
	if left := s.Stuck(victims...); len(left) > 0 {
		return Broken(RuleNoMisses, "with the victims %v gone, these are still stuck: %+v", victims, left)
	}
	return nil
}

// Victims checks that no victim could be spared, and that none is the most
// valuable of its deadlock.
func (s State) Victims(victims []string) error {
	for i, victim := range victims {
		stuck := s.Stuck(slices.Concat(victims[:i], victims[i+1:])...)
		p := stuck.find(victim)
		if p == nil {
			return Broken(RuleNoMisses, "of the victims %v, %s could be spared: %+v", victims, victim, s)
		}
		if !slices.ContainsFunc(stuck, func(other Party) bool { return other.Rank < p.Rank }) {
			return Broken(RuleNoMisses, "the victim %s is the most valuable of its deadlock: %+v", victim, stuck)
		}
	}
	return nil
}

// Move checks that a party whose request is moved to the front could not have
// finished with the queues as they were.
func (s State) Move(name string) error {
	queued := slices.Clone(s)
	for i := range queued {
		p := &queued[i]
		for _, other := range s {
			if other.Ticket.Before(p.Ticket) && anyContend(p.Wants, other.Wants) {
				p.Behind = append(slices.Clip(p.Behind), other.Name)
			}
		}
	}
	if queued.Stuck().find(name) == nil {
		return Broken(RuleOrder, "%s was moved to the front, but was in no deadlock: %+v", name, s)
	}
	return nil
}
