package waitgraph

import "slices"

// reduction is a net in which everyone has finished who can.
type reduction struct {
	*net
	byGate  lists[need]
	gates   []gateState
	pending []int32  // by member: its unmet needs
	counts  []demand // by member: the needs that count
	ready   []int32
}

type gateState struct {
	load  int64 // of the members that have not finished
	unmet span  // of byGate.items
}

// reduce lets everyone finish who can, given which of each member's needs count.
// With nil, all do.
func (n *net) reduce(counts []demand) *reduction {
	if counts == nil {
		counts = slices.Repeat([]demand{endable | firm}, len(n.members))
	}
	r := &reduction{
		net: n, byGate: n.needsByGate(), counts: counts,
		gates: make([]gateState, len(n.totals)), pending: make([]int32, len(n.members)),
	}
	for gate, total := range n.totals {
		r.gates[gate] = gateState{total, r.byGate.spans[gate]}
	}
	for member := range n.size() {
		for _, x := range n.needs.at(member) {
			if x.demand&counts[member] != 0 {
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
	return x.demand&r.counts[x.party] != 0 && r.gates[x.gate].load > int64(x.allowance)
}

// withdraw carries the reduction on as if a member's demand had never counted,
// and reports whether that demand was stuck.
func (r *reduction) withdraw(member int32, d demand) (stuck bool) {
	if !r.stuck(member) {
		return false
	}
	for _, x := range r.needs.at(member) {
		if x.demand == d && r.unmet(x) {
			r.pending[member]--
			stuck = true
		}
	}
	if r.counts[member] &^= d; r.pending[member] == 0 {
		r.ready = append(r.ready, member)
		r.finishReady()
	}
	return stuck
}

func (r *reduction) finishReady() {
	for i := 0; i < len(r.ready); i++ {
		for _, s := range r.stakes.at(r.ready[i]) {
			g := &r.gates[s.gate]
			for g.load -= int64(s.weight); g.unmet.from < g.unmet.to; g.unmet.from++ {
				x := &r.byGate.items[g.unmet.from]
				if g.load > int64(x.allowance) {
					break
				}
				if x.demand&r.counts[x.party] == 0 {
					continue
				}
				if r.pending[x.party]--; r.pending[x.party] == 0 {
					r.ready = append(r.ready, x.party)
				}
			}
		}
	}
	r.ready = r.ready[:0]
}
