package waitgraph

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// root is a party that waits for nothing and is in the way of others.
type root struct {
	party    *party
	resource *resource     // of those it blocks, the one with most waiters
	age      wire.Duration // of its oldest hold that is in the way
	waiters  int           // directly or through others, as counted by countBehind
	waited   wire.Duration // by the longest of them
}

// roots returns the roots, the one that has been in the way longest first.
func (n *net) roots() []root {
	var roots []root
	for _, p := range n.parties {
		if p.asks != nil {
			continue
		}
		r := root{party: p}
		for s := p.stakes; s != nil; s = s.next {
			if s.holding == nil {
				// A source does not tell how long something has been held.
				for x := s.gate.needs; x != nil; x = x.nextOfGate {
					r.blocks(x.ask.resource, x.ask.waited())
				}
			} else if s.gate.needs != nil {
				r.blocks(s.holding.resource, s.holding.age())
			}
		}
		if r.resource != nil {
			roots = append(roots, r)
		}
	}
	slices.SortFunc(roots, func(a, b root) int {
		if a.age != b.age {
			return cmp.Compare(b.age, a.age)
		}
		return byValue(a.party, b.party)
	})
	return roots
}

func (r *root) blocks(held *resource, age wire.Duration) {
	if r.resource == nil || held.waiters > r.resource.waiters {
		r.resource = held
	}
	r.age = max(r.age, age)
}

// countBehind counts the waiters behind r that no call with the same stamp has
// counted. Sharing a stamp gives each waiter to one root, in linear time.
func (n *net) countBehind(r *root, seen int32) {
	r.waiters, r.waited = 0, 0
	n.queue = append(n.queue[:0], r.party)
	for i := 0; i < len(n.queue); i++ {
		for s := n.queue[i].stakes; s != nil; s = s.next {
			if n.work++; s.gate.seen == seen {
				continue
			}
			s.gate.seen = seen
			for x := s.gate.needs; x != nil; x = x.nextOfGate {
				n.work++
				if p := x.demand.party; p.seen != seen && !x.demand.ended {
					p.seen = seen
					r.waiters++
					r.waited = max(r.waited, x.ask.waited())
					n.queue = append(n.queue, p)
				}
			}
		}
	}
}
