package check

import (
	"fmt"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Party is a session, or anything else that holds and waits, at one cut.
type Party struct {
	Name  string
	Holds []wire.Claim
	Wants []wire.Claim
	// Behind names those who hold something outside lockd for which it waits.
	Behind []string
	// Callees names those who serve a call for which it certainly waits.
	Callees []string
	// Connections is how many of the one pool's it has. Unless PoolSize is 0, it waits
	// for fewer than that to be in use.
	Connections, PoolSize int
	// Ancestors all wait for it. FormerAncestors were cut off by the end of a
	// session in between, and it may still have what it borrowed from them.
	Ancestors, FormerAncestors Lineage
	// Ticket is its place in the queues.
	Ticket wire.Ticket
	// Rank orders parties by value: the most valuable has the lowest.
	Rank int
	// Lingers tells that it only keeps what a session gave up before its at_least was
	// over. That session, and its relatives, may have the same keys.
	Lingers bool
}

func (p Party) String() string {
	text := p.Name
	for i, claims := range [][]wire.Claim{p.Holds, p.Wants} {
		for _, c := range claims {
			text += fmt.Sprintf(" %s %s (%s)", [...]string{"holds", "wants"}[i], c.Key, strength(c))
		}
	}
	if len(p.Wants) > 0 {
		text += fmt.Sprint(" with ticket ", p.Ticket.Time)
	}
	for i, names := range [][]string{p.Ancestors, p.Callees, p.Behind} {
		if len(names) > 0 {
			text += fmt.Sprint([...]string{" under ", " calls ", " behind "}[i], names)
		}
	}
	if p.Connections+p.PoolSize > 0 {
		text += fmt.Sprintf(" has %d connections, and awaits a pool of %d", p.Connections, p.PoolSize)
	}
	return "\n\t" + text
}

// within reports whether p is the party named, or a descendant of it.
func (p *Party) within(name string) bool { return p.Name == name || p.Ancestors.has(name) }

// calls reports whether p waits for other to finish, whatever other holds.
func (p *Party) calls(other *Party) bool {
	return other.Ancestors.has(p.Name) || slices.Contains(p.Callees, other.Name)
}

// holdsUp reports whether p has something that waiter is waiting for.
func (p *Party) holdsUp(waiter *Party) bool {
	return p.holdsUpOutside(waiter) || slices.ContainsFunc(waiter.Wants, func(want wire.Claim) bool { return p.contends(waiter, want) })
}

// holdsUpOutside reports whether p has a row or a connection that waiter is waiting for.
func (p *Party) holdsUpOutside(waiter *Party) bool {
	return slices.Contains(waiter.Behind, p.Name) || waiter.PoolSize > 0 && p.Connections > 0
}

// contends reports whether p has a hold that can be in the way of what waiter wants.
// An ancestor's cannot, except for permits, which only a parent shares.
func (p *Party) contends(waiter *Party, want wire.Claim) bool {
	distant := slices.Index(waiter.Ancestors, p.Name) > 0
	return slices.ContainsFunc(p.Holds, func(h wire.Claim) bool {
		return contend(h, want) && (!waiter.within(p.Name) || distant && h.Mode == wire.Permit && want.Mode == wire.Permit)
	})
}

func (p *Party) blocks(waiter *Party) bool { return p.holdsUp(waiter) || waiter.calls(p) }

// excludes reports whether p has a hold beside which waiter cannot be granted want.
func (p *Party) excludes(waiter *Party, want wire.Claim) bool {
	return !waiter.within(p.Name) && slices.ContainsFunc(p.Holds, func(h wire.Claim) bool { return conflict(h, want) })
}

// State is the truth about a cut. A queue's order can be changed, so a party is
// stuck only if no order of grants lets it finish.
type State []Party

// Stuck returns who can never finish, once the parties named have been taken out
// with their descendants.
func (s State) Stuck(without ...string) State {
	left := slices.DeleteFunc(slices.Clone(s), func(p Party) bool { return slices.ContainsFunc(without, p.within) })
	for {
		i := slices.IndexFunc(left, left.canFinish)
		if i < 0 {
			return left
		}
		left = slices.Delete(left, i, i+1)
	}
}

func (s State) canFinish(p Party) bool {
	inUse := 0
	for i := range s {
		other := &s[i]
		inUse += other.Connections
		if p.PoolSize > 0 && inUse >= p.PoolSize {
			return false
		}
		excluded := slices.ContainsFunc(p.Wants, func(want wire.Claim) bool { return other.excludes(&p, want) })
		if excluded || p.calls(other) || slices.Contains(p.Behind, other.Name) {
			return false
		}
	}
	return !slices.ContainsFunc(p.Wants, func(want wire.Claim) bool { return want.Mode == wire.Permit && !s.hasRoom(&p, want) })
}

// hasRoom reports whether p can have its permits, from the pool or from an ancestor.
func (s State) hasRoom(p *Party, want wire.Claim) bool {
	pool := s.pool(want.Key)
	before := pool.inUse()
	pool.own[p.Name] = 0
	pool.add(p.Name, p.Ancestors, want.Count)
	return pool.inUse() <= max(want.Limit, before)
}

func (s State) pool(key string) permitTree {
	pool := newPermitTree()
	for _, p := range s {
		for _, hold := range p.Holds {
			if hold.Key == key && hold.Mode == wire.Permit {
				pool.add(p.Name, p.Ancestors, hold.Count)
			}
		}
	}
	return pool
}

func (s State) find(name string) *Party {
	if i := slices.IndexFunc(s, func(p Party) bool { return p.Name == name }); i >= 0 {
		return &s[i]
	}
	return nil
}

// Exclusion checks that no two parties have conflicting holds, unless one may
// have borrowed from the other.
func (s State) Exclusion() error {
	descends := func(p, from *Party) bool { return p.within(from.Name) || p.FormerAncestors.has(from.Name) }
	for i, p := range s {
		for _, other := range s[:i] {
			if descends(&p, &other) || descends(&other, &p) || p.Lingers || other.Lingers {
				continue
			}
			for _, hold := range p.Holds {
				if other.excludes(&p, hold) {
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
//
// What a pool's users need changes as relatives that share its permits finish. So a
// deadlock through such a pool need only be found once all who hold permits of it are stuck.
func (s State) Freed(victims []string) error {
	left := s.Stuck(victims...)
	for before := 0; len(left) != before; left = left.Stuck() {
		before = len(left)
		for i := range left {
			left[i].Wants = slices.DeleteFunc(slices.Clone(left[i].Wants), func(want wire.Claim) bool {
				return want.Mode == wire.Permit && s.isShifting(&left[i], want.Key, left)
			})
		}
	}
	if len(left) > 0 {
		return Broken(RuleNoMisses, "with the victims %v gone, these are still stuck: %+v", victims, left)
	}
	return nil
}

// isShifting reports whether a pool has a holder that is not stuck, and has a parent
// and its child among its holders and waiter.
func (s State) isShifting(waiter *Party, key string, stuck State) bool {
	pool := s.pool(key)
	finishes := func(p Party) bool { return pool.own[p.Name] > 0 && stuck.find(p.Name) == nil }
	uses := func(name string) bool { return pool.own[name] > 0 || name == waiter.Name }
	shares := func(p Party) bool { return uses(p.Name) && len(p.Ancestors) > 0 && uses(p.Ancestors[0]) }
	return slices.ContainsFunc(s, finishes) && slices.ContainsFunc(s, shares)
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
