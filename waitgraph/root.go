package waitgraph

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// root is a party that waits for nothing and is in the way of others.
type root struct {
	member   int32
	party    *party
	resource *resource     // of those it blocks, the one with most waiters
	age      wire.Duration // of its oldest hold that is in the way
	waiters  int           // directly or through others, as counted by census.count
	waited   wire.Duration // by the longest of them
}

// wholeNet returns the net with every kind of edge.
func (n *net) wholeNet() *net { return n.plus(n.queueNeeds(), n.outsideNeeds()) }

// roots returns the roots, the one that has been in the way longest first.
func (n *net) roots() []root {
	var roots []root
	for member := range n.size() {
		r := root{member: member, party: n.party(member)}
		if r.party.waiting {
			continue
		}
		for _, s := range n.stakes.at(member) {
			needs := n.needsByGate().at(s.gate)
			if s.holding != none && len(needs) > 0 {
				r.blocks(n.ask(needs[0].ask).resource, r.party.age(n.hold(s.holding)))
				continue
			}
			for _, x := range needs { // a source does not tell how long something has been held
				a := n.ask(x.ask)
				r.blocks(a.resource, a.waited())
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

// census counts the waiters behind roots. Until it forgets, it counts each for
// one root only, so all the counts together take linear time.
type census struct {
	*net
	stamp           int32
	counted, passed []int32 // stamps, by member and by gate
	queue           []int32
	work            int // steps taken
}

func newCensus(n *net) *census {
	return &census{net: n, stamp: 1, counted: make([]int32, len(n.members)), passed: make([]int32, len(n.totals))}
}

func (c *census) forget() { c.stamp++ }

func (c *census) count(r *root) {
	r.waiters, r.waited = 0, 0
	byGate := c.needsByGate()
	c.queue = append(c.queue[:0], r.member)
	for i := 0; i < len(c.queue); i++ {
		for _, s := range c.stakes.at(c.queue[i]) {
			if c.work++; c.passed[s.gate] == c.stamp {
				continue
			}
			c.passed[s.gate] = c.stamp
			for _, x := range byGate.at(s.gate) {
				if c.work++; c.counted[x.party] != c.stamp {
					c.counted[x.party] = c.stamp
					r.waiters++
					r.waited = max(r.waited, c.ask(x.ask).waited())
					c.queue = append(c.queue, x.party)
				}
			}
		}
	}
}
