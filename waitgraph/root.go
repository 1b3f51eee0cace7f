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
	holder   *party        // the party itself, or a caller that waits for it
	resource *resource     // of those it blocks, the one with most waiters
	site     string        // where the holder took that
	age      wire.Duration // of its oldest hold that is in the way
	waiters  int           // directly or through others, as counted by waiterTally.count
	waited   wire.Duration // by the longest of them
}

// wholeGraph returns the graph with every kind of edge that is certain.
func (n *needGraph) wholeGraph() *needGraph {
	return n.withExtraNeeds(n.queueNeeds(), n.hearsayNeeds())
}

// roots returns the roots, the one that has been in the way longest first.
func (n *needGraph) roots() []root {
	var roots []root
	for member := range n.size() {
		r := root{member: member, party: n.party(member), holder: n.party(member)}
		if r.party.waiting && !slices.ContainsFunc(n.needs.at(member), isLink) {
			continue
		}
		for _, s := range n.contributions.at(member) {
			if isCalleeRole(s) {
				continue
			}
			needs := n.needsByCounter().at(s.counter)
			if s.holding != none && len(needs) > 0 {
				hold := n.hold(s.holding)
				r.blocks(n.want(needs[0].want).resource, hold.Site, r.party.age(hold))
				continue
			}
			for _, x := range needs { // a source does not tell how long something has been held
				a := n.want(x.want)
				r.blocks(a.resource, "", a.waited())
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
	if len(n.links) > 0 {
		roots = n.followLinks(roots)
	}
	return roots
}

// followLinks puts in the place of each holder that waits for callees those of
// them, at any depth, that wait for nothing.
func (n *needGraph) followLinks(holders []root) (roots []root) {
	seen, passed := make([]bool, len(n.members)), make([]bool, len(n.callees.spans))
	var queue []int32
	for _, r := range holders {
		queue = append(queue[:0], r.member)
		for i := 0; i < len(queue); i++ {
			r.member, r.party = queue[i], n.party(queue[i])
			if seen[r.member] {
				continue
			}
			seen[r.member] = true
			if !r.party.waiting {
				roots = append(roots, r)
			}
			for _, x := range n.needs.at(r.member) {
				if isLink(x) && !passed[x.counter] {
					passed[x.counter] = true
					queue = append(queue, n.callees.at(x.counter)...)
				}
			}
		}
	}
	return roots
}

func (r *root) blocks(held *resource, site string, age wire.Duration) {
	if r.resource == nil || held.waiters > r.resource.waiters {
		r.resource, r.site = held, site
	}
	r.age = max(r.age, age)
}

// waiterTally counts the waiters behind roots. Until forget is called, it counts
// each waiter for one root only, so all the counts together take linear time.
type waiterTally struct {
	*needGraph
	stamp        int32
	seen, passed []int32 // stamps, by member and by counter
	counted      []int32 // by member; one that only waits for its callees is not
	queue        []int32
	work         int // steps taken
}

func newWaiterTally(n *needGraph) *waiterTally {
	return &waiterTally{needGraph: n, stamp: 1, seen: make([]int32, len(n.members)), counted: make([]int32, len(n.members)), passed: make([]int32, len(n.totals))}
}

func (c *waiterTally) forget() { c.stamp++ }

func (c *waiterTally) count(r *root) {
	r.waiters, r.waited = 0, 0
	byCounter := c.needsByCounter()
	c.queue = append(c.queue[:0], r.member)
	for i := 0; i < len(c.queue); i++ {
		for _, s := range c.contributions.at(c.queue[i]) {
			c.work++
			if c.passed[s.counter] == c.stamp {
				continue
			}
			c.passed[s.counter] = c.stamp
			for _, x := range byCounter.at(s.counter) {
				c.work++
				if c.seen[x.party] != c.stamp {
					c.seen[x.party] = c.stamp
					c.queue = append(c.queue, x.party)
				}
				if !isLink(x) && c.counted[x.party] != c.stamp {
					c.counted[x.party] = c.stamp
					r.waiters++
					r.waited = max(r.waited, c.want(x.want).waited())
				}
			}
		}
	}
}
