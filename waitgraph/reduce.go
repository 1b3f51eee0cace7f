package waitgraph

import "slices"

// reduction is a graph in which everyone has finished who can.
type reduction struct {
	*needGraph
	byCounter lists[need]
	counters  []counterState
	pending   []int32     // by member: its unmet needs
	inForce   []waitClass // by member: the classes of wait that are taken into account
	ready     []int32
}

type counterState struct {
	value int64 // the contributions of the members that have not finished
	unmet span  // of byCounter.items
}

// reduce lets everyone finish who can, given which classes of each member's waits
// are in force. With nil, all are.
func (n *needGraph) reduce(inForce []waitClass) *reduction {
	if inForce == nil {
		inForce = slices.Repeat([]waitClass{endable | unendable}, len(n.members))
	}
	r := &reduction{
		needGraph: n, byCounter: n.needsByCounter(), inForce: inForce,
		counters: make([]counterState, len(n.totals)), pending: make([]int32, len(n.members)),
	}
	for counter, total := range n.totals {
		r.counters[counter] = counterState{total, r.byCounter.spans[counter]}
	}
	for member := range n.size() {
		for _, x := range n.needs.at(member) {
			if x.class&inForce[member] != 0 {
				r.pending[member]++
			}
		}
		if r.pending[member] == 0 {
			r.ready = append(r.ready, member)
		}
	}
	r.finishReady()
	return r
}

func (r *reduction) stuck(member int32) bool { return r.pending[member] > 0 }

func (r *reduction) unmet(x need) bool {
	return x.class&r.inForce[x.party] != 0 && r.counters[x.counter].value > int64(x.allowance)
}

// withdraw carries the reduction on as if one class of a member's waits had never
// been in force, and reports whether those waits were stuck.
func (r *reduction) withdraw(member int32, d waitClass) (stuck bool) {
	if !r.stuck(member) {
		return false
	}
	for _, x := range r.needs.at(member) {
		if x.class == d && r.unmet(x) {
			r.pending[member]--
			stuck = true
		}
	}
	r.inForce[member] &^= d
	if r.pending[member] == 0 {
		r.ready = append(r.ready, member)
		r.finishReady()
	}
	return stuck
}

func (r *reduction) finishReady() {
	for i := 0; i < len(r.ready); i++ {
		for _, s := range r.contributions.at(r.ready[i]) {
			g := &r.counters[s.counter]
			g.value -= int64(s.amount)
			for ; g.unmet.from < g.unmet.to; g.unmet.from++ {
				x := &r.byCounter.items[g.unmet.from]
				if g.value > int64(x.allowance) {
					break
				}
				if x.class&r.inForce[x.party] == 0 {
					continue
				}
				r.pending[x.party]--
				if r.pending[x.party] == 0 {
					r.ready = append(r.ready, x.party)
				}
			}
		}
	}
	r.ready = r.ready[:0]
}
