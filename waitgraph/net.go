package waitgraph

import (
	"cmp"
	"slices"
)

// net is waiting in the one form that the algorithms know. Its members put
// weight on gates by their stakes, and lift it when they finish. A member
// finishes when all its needs are met, and a need is met when the load on its
// gate is within its allowance. Many needs and stakes share a gate, which keeps
// a net linear where the wait-for graph is quadratic.
//
// Invariant: with every member's weight on the gates, no need is met.
type net struct {
	*scene
	members []int32      // the parties, which needs and stakes name by their place here
	needs   lists[need]  // by member
	stakes  lists[stake] // by member
	totals  []int64      // by gate: the weight of all stakes

	waiters lists[need] // see needsByGate
	// renumbered is scratch of part: by gate, its number in the part plus 1, or 0.
	renumbered []int32
}

// need is one thing that stands in an ask's way.
type need struct {
	party, gate int32
	// allowance includes the party's own weight, as it never blocks itself.
	allowance int32
	ask       int32
	kind      needKind
	demand    demand
	counted   bool // it can be met while another party still weighs on the gate
}

type needKind uint8

const (
	holdNeed    needKind = iota // a hard edge, to the holders of a key
	queueNeed                   // a soft edge, to an earlier request
	outsideNeed                 // a hard edge that a source reported
)

// demand is a set of a party's waits that share their fate.
type demand uint8

const (
	endable demand = 1 << iota // its wait in lockd, and those that sources can cancel
	firm                       // the rest
)

// stake is a party's weight on a gate.
type stake struct {
	party, gate int32
	weight      int32
	holding     int32 // none on a party's own gate
}

func needGate(x *need) int32   { return x.gate }
func stakeGate(s *stake) int32 { return s.gate }

func isCounted(x need) bool { return x.counted }
func isOutside(x need) bool { return x.kind == outsideNeed }
func isQueued(x need) bool  { return x.kind == queueNeed }

func (n *net) party(member int32) *party { return &n.parties[n.members[member]] }
func (n *net) size() int32               { return int32(len(n.members)) }

// needsByGate returns each gate's needs, in the order in which a falling load meets them.
func (n *net) needsByGate() lists[need] {
	if n.waiters.spans != nil {
		return n.waiters
	}
	n.waiters = sortInto(n.needs.items, len(n.totals), needGate)
	if slices.ContainsFunc(n.needs.items, func(x need) bool { return x.allowance > 0 }) {
		for gate := range int32(len(n.totals)) {
			slices.SortFunc(n.waiters.at(gate), func(a, b need) int { return cmp.Compare(b.allowance, a.allowance) })
		}
	}
	return n.waiters
}

// with returns the net with other needs.
func (n *net) with(needs lists[need]) *net {
	return &net{scene: n.scene, members: n.members, needs: needs, stakes: n.stakes, totals: n.totals}
}

// only returns the net with just the needs that pass keep, and that no verdict has ended.
func (n *net) only(keep func(need) bool) *net {
	needs := emptyLists[need](len(n.members), len(n.needs.items))
	for member := range n.size() {
		for _, x := range n.needs.at(member) {
			if n.party(member).ended&x.demand == 0 && keep(x) {
				needs.items = append(needs.items, x)
			}
		}
		needs.endList()
	}
	return n.with(needs)
}

// part returns the net of some members, in the order given, as if all others
// had finished. Its cost is that of the part, however large the whole is.
func (n *net) part(members []int32) *net {
	part := &net{scene: n.scene, members: make([]int32, len(members)), needs: n.needs.pick(members), stakes: n.stakes.pick(members)}
	for i, member := range members {
		part.members[i] = n.members[member]
	}
	if n.renumbered == nil {
		n.renumbered = make([]int32, len(n.totals))
	}
	gates := part.renumberStakes(n.renumbered)
	part.renumberNeeds(n.renumbered)
	for _, gate := range gates {
		n.renumbered[gate] = 0
	}
	return part
}

// renumberStakes numbers the gates of a part, and returns what they were in the whole.
func (n *net) renumberStakes(renumbered []int32) (gates []int32) {
	gates, n.totals = make([]int32, 0, len(n.stakes.items)), make([]int64, 0, len(n.stakes.items))
	for member := range n.size() {
		for i := range n.stakes.at(member) {
			s := &n.stakes.at(member)[i]
			if renumbered[s.gate] == 0 {
				gates, n.totals = append(gates, s.gate), append(n.totals, 0)
				renumbered[s.gate] = int32(len(gates))
			}
			s.party, s.gate = member, renumbered[s.gate]-1
			n.totals[s.gate] += int64(s.weight)
		}
	}
	return gates
}

// renumberNeeds keeps those needs of a part that are still unmet.
func (n *net) renumberNeeds(renumbered []int32) {
	var kept int32
	for member := range n.size() {
		from := kept
		for _, x := range n.needs.at(member) {
			if gate := renumbered[x.gate] - 1; gate != none && n.totals[gate] > int64(x.allowance) {
				n.needs.items[kept] = x
				n.needs.items[kept].party, n.needs.items[kept].gate = member, gate
				kept++
			}
		}
		n.needs.spans[member] = span{from, kept}
	}
	n.needs.items = n.needs.items[:kept]
}
