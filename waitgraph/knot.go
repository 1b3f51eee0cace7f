package waitgraph

import "slices"

// maxRefinements bounds how often a component with a pool in it is reduced and
// split again. Stopping early leaves a knot too large, which costs no victim.
const maxRefinements = 8

// knot is a deadlock: demands that wait for each other in cycles, and would be
// stuck even if everyone else finished. Its parties and gates carry its stamp.
// Whoever merely waits for a knot, or is in its way, is not part of it.
type knot struct {
	stamp   int32
	demands []*demand
}

// knots returns the knots among demands, counting only needs of these kinds.
func (n *net) knots(demands []*demand, kinds needKind) []knot {
	n.kinds = kinds
	var knots []knot
	sets := [][]*demand{demands}
	for refinement := 0; len(sets) > 0; refinement++ {
		var doubtful [][]*demand
		for _, set := range sets {
			for _, k := range n.split(set) {
				// A cycle through a pool may be stuck only because of a holder
				// in another component, so it is judged again on its own.
				if len(k.demands) < len(set) && refinement < maxRefinements && k.has(isCounted) {
					doubtful = append(doubtful, k.demands)
				} else {
					knots = append(knots, k)
				}
			}
		}
		sets = doubtful
	}
	return knots
}

func isCounted(x *need) bool { return x.counted }
func isOutside(x *need) bool { return x.kind == outsideNeed }

// has reports whether one of the needs that tie the knot passes test.
func (k knot) has(test func(*need) bool) bool {
	return slices.ContainsFunc(k.demands, func(d *demand) bool { return k.ties(d, test) })
}

func (k knot) ties(d *demand, test func(*need) bool) bool {
	for x := d.needs; x != nil; x = x.next {
		if !x.met && x.gate.knot == k.stamp && test(x) {
			return true
		}
	}
	return false
}

// split reduces demands, and returns the strongly connected components of the
// stuck ones that have more than one party.
func (n *net) split(demands []*demand) []knot {
	n.reduce(demands)
	stuck := make([]*demand, 0, len(demands))
	for _, d := range demands {
		if d.party.knot = 0; d.pending > 0 {
			stuck = append(stuck, d)
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	gates := n.drawStuck(stuck)
	component, count := n.graph.components()
	base := n.stamp
	n.stamp += count
	for _, g := range gates {
		g.knot, g.keptNeeds, g.keptStakes = base+component[g.vertex], nil, nil
	}
	sizes := make([]int32, count+1)
	for _, d := range stuck {
		sizes[component[d.party.vertex]]++
	}
	// Each component gets its part of one array, in the order of first mention.
	var knots []knot
	places, free := make([]int32, count+1), make([]*demand, len(stuck))
	for _, d := range stuck {
		c := component[d.party.vertex]
		if sizes[c] < 2 {
			continue
		}
		if places[c] == 0 {
			knots = append(knots, knot{base + c, free[:0:sizes[c]]})
			places[c], free = int32(len(knots)), free[sizes[c]:]
		}
		k := &knots[places[c]-1]
		k.demands = append(k.demands, d)
	}
	knots = slices.DeleteFunc(knots, knot.isOneParty)
	for _, k := range knots {
		for _, d := range k.demands {
			d.party.knot = k.stamp
		}
	}
	return knots
}

func (k knot) isOneParty() bool {
	return len(k.demands) == 2 && k.demands[0].party == k.demands[1].party
}

// drawStuck fills net.graph with the unmet needs of the last reduction. Its
// vertices are the stuck demands, then the gates, which it returns. A party
// stands for itself by its last demand, and a ring joins that to its other one.
func (n *net) drawStuck(stuck []*demand) (gates []*gate) {
	seen := n.nextStamp()
	twins := map[int32]int32{}
	for i, d := range stuck {
		p := d.party
		if p.seen == seen {
			twins[int32(i)], twins[p.vertex] = p.vertex, int32(i)
		}
		p.seen, p.vertex = seen, int32(i)
	}
	n.graph.reset(2 * len(stuck))
	gates = make([]*gate, 0, len(stuck))
	for i, d := range stuck {
		if twin, ok := twins[int32(i)]; ok {
			n.graph.addEdge(twin)
		}
		for x := d.needs; x != nil; x = x.next {
			if x.met {
				continue
			}
			if g := x.gate; g.seen != seen {
				g.seen, g.vertex = seen, int32(len(stuck)+len(gates))
				gates = append(gates, g)
			}
			n.graph.addEdge(x.gate.vertex)
		}
		n.graph.endVertex()
	}
	for _, g := range gates {
		for s := g.stakes; s != nil; s = s.nextOfGate {
			if s.party.seen == seen {
				n.graph.addEdge(s.party.vertex)
			}
		}
		n.graph.endVertex()
	}
	return gates
}
