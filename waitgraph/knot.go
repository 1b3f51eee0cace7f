package waitgraph

import "slices"

// maxRefinements bounds how often a component with a pool in it is reduced and
// split again. Stopping early leaves a knot too large, which costs no victim.
const maxRefinements = 8

// knots returns the members of each knot. A knot is a deadlock: parties that
// wait for each other in cycles, and would be stuck even if everyone else
// finished. Whoever merely waits for a knot, or is in its way, is no part of it.
func (n *net) knots() (knots [][]int32) {
	candidates, whole := n.stuckComponents(), len(n.members)
	for refinement := 0; len(candidates) > 0; refinement++ {
		var smaller [][]int32
		for _, members := range candidates {
			if len(members) == whole || refinement == maxRefinements || !slices.ContainsFunc(members, n.waitsForPool) {
				knots = append(knots, members)
				continue
			}
			// A cycle through a pool may be stuck only because of a holder in
			// another component, so it is judged again on its own.
			for _, inner := range n.part(members).stuckComponents() {
				for i, member := range inner {
					inner[i] = members[member]
				}
				if len(inner) == len(members) {
					knots = append(knots, inner)
				} else {
					smaller = append(smaller, inner)
				}
			}
		}
		candidates = smaller
	}
	return knots
}

func (n *net) waitsForPool(member int32) bool {
	return slices.ContainsFunc(n.needs.at(member), isCounted)
}

// stuckComponents reduces the net, and returns the strongly connected
// components of what is left that have more than one member.
func (n *net) stuckComponents() (found [][]int32) {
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
		if members := sorted.at(component[member]); len(members) > 1 && members[0] == member {
			found = append(found, members)
		}
	}
	return found
}

// remainder returns the graph of the unmet needs, with its edges reversed. Its
// vertices are the members, then the gates that several of them hold.
func (r *reduction) remainder() lists[int32] {
	edges := emptyLists[int32](len(r.members), len(r.stakes.items)+len(r.needs.items))
	addWaiters := func(gate int32) {
		unmet := r.gates[gate].unmet
		for _, x := range r.byGate.items[unmet.from:unmet.to] {
			edges.items = append(edges.items, x.party)
		}
	}
	var shared []int32
	vertex := make([]int32, len(r.gates))
	for member := range r.size() {
		for _, s := range r.stakes.at(member) {
			switch {
			case !r.stuck(member):
			case r.gates[s.gate].load == int64(s.weight):
				addWaiters(s.gate)
			default:
				if vertex[s.gate] == 0 {
					vertex[s.gate] = r.size() + int32(len(shared))
					shared = append(shared, s.gate)
				}
				edges.items = append(edges.items, vertex[s.gate])
			}
		}
		edges.endList()
	}
	for _, gate := range shared {
		addWaiters(gate)
		edges.endList()
	}
	return edges
}
