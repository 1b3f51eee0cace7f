package waitgraph

import "slices"

// maxRefinements bounds how often a component with a pool in it is reduced and
// split again. Stopping early leaves a deadlock too large, which costs no victim.
const maxRefinements = 8

// deadlocks returns the members of each deadlock. They wait for each other
// in cycles, and would be stuck even if everyone else finished. Whoever merely
// waits for a deadlock, or is in its way, is no part of it.
func (n *needGraph) deadlocks() (deadlocks [][]int32) {
	candidates, whole := n.stuckComponents(), len(n.members)
	for refinement := 0; len(candidates) > 0; refinement++ {
		var smaller [][]int32
		for _, members := range candidates {
			if len(members) == whole || refinement == maxRefinements || !slices.ContainsFunc(members, n.waitsForPool) {
				deadlocks = append(deadlocks, members)
				continue
			}
			// A cycle through a pool may be stuck only because of a holder in
			// another component, so it is judged again on its own.
			for _, inner := range n.subgraph(members).stuckComponents() {
				for i, member := range inner {
					inner[i] = members[member]
				}
				if len(inner) == len(members) {
					deadlocks = append(deadlocks, inner)
				} else {
					smaller = append(smaller, inner)
				}
			}
		}
		candidates = smaller
	}
	return deadlocks
}

func (n *needGraph) waitsForPool(member int32) bool {
	return slices.ContainsFunc(n.needs.at(member), isPartial)
}

// blocksItself reports whether a member is a deadlock all alone.
func (n *needGraph) blocksItself(member int32) bool {
	for _, x := range n.needs.at(member) {
		if isHearsay(x) && !isLink(x) && slices.ContainsFunc(n.contributions.at(member), func(s contribution) bool { return s.blocks(&x) }) {
			return true
		}
	}
	return false
}

// stuckComponents reduces the graph, and returns the strongly connected
// components of what is left that have a cycle.
func (n *needGraph) stuckComponents() (found [][]int32) {
	r := n.reduce(nil)
	stuck := make([]int32, 0, len(n.members))
	for member := range n.size() {
		if r.stuck(member) {
			stuck = append(stuck, member)
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	component, count := components(r.remainder())
	sorted := sortInto(stuck, count, func(member *int32) int32 { return component[*member] })
	for _, member := range stuck {
		if members := sorted.at(component[member]); members[0] == member && (len(members) > 1 || n.blocksItself(member)) {
			found = append(found, members)
		}
	}
	if n.layered { // waiters first, since a victim among them may take the others with it
		slices.SortFunc(found, func(a, b []int32) int { return int(component[a[0]] - component[b[0]]) })
	}
	return found
}

// remainder returns the graph of the unmet needs, with its edges reversed. Its
// vertices are the members, then the counters to which several of them contribute.
func (r *reduction) remainder() lists[int32] {
	edges := emptyLists[int32](len(r.members), len(r.contributions.items)+len(r.needs.items))
	addWaiters := func(counter int32) {
		unmet := r.counters[counter].unmet
		for _, x := range r.byCounter.items[unmet.from:unmet.to] {
			edges.items = append(edges.items, x.party)
		}
	}
	var shared []int32
	vertex := make([]int32, len(r.counters))
	for member := range r.size() {
		for _, s := range r.contributions.at(member) {
			switch {
			case !r.stuck(member):
			case r.counters[s.counter].value == int64(s.amount):
				addWaiters(s.counter)
			default:
				if vertex[s.counter] == 0 {
					vertex[s.counter] = r.size() + int32(len(shared))
					shared = append(shared, s.counter)
				}
				edges.items = append(edges.items, vertex[s.counter])
			}
		}
		edges.endList()
	}
	for _, counter := range shared {
		addWaiters(counter)
		edges.endList()
	}
	return edges
}
