package waitgraph

import "slices"

// untie chooses the victims of a knot of hard edges. It keeps demands from the
// most to the least valuable, and one that would be stuck among those kept is a
// victim. So the first is never one, and no victim could be spared. Demands that
// cannot be ended come first of all.
//
// It passes each victim's cycle to found, and stops if that returns false, or
// once net.work has passed budget. It always finds the first victim, in linear
// time, and reports whether it found them all.
func (n *net) untie(k knot, budget int, found func(cycle []link) bool) (complete bool) {
	slices.SortFunc(k.demands, func(a, b *demand) int {
		switch {
		case a.isFirm() == b.isFirm():
			return byValue(a.party, b.party)
		case a.isFirm():
			return -1
		}
		return 1
	})
	before := n.work
	first := n.firstVictim(k.demands)
	n.work = before // only the searches can grow faster than the cut
	kept := make([]*demand, 0, len(k.demands))
	for i, d := range k.demands {
		if i > first && n.work > budget {
			return false
		}
		if i >= first {
			if cycle := n.closes(k, kept, d); cycle != nil {
				d.ended = true
				if !found(cycle) {
					return false
				}
				continue
			}
		}
		kept = append(kept, d)
		k.keep(d)
	}
	return true
}

// firstVictim returns the least i for which demands[:i+1] are stuck. Adding
// demands one by one would cost a search each, but a reduction can be carried on
// as they are taken away, so it works from the other end.
func (n *net) firstVictim(demands []*demand) int {
	n.reduce(demands)
	first := len(demands)
	for i, d := range slices.Backward(demands) {
		if d.pending > 0 {
			first = i
			n.withdraw(d)
		}
	}
	return first
}

func (k knot) keep(d *demand) {
	d.keptIn = k.stamp
	for x := d.needs; x != nil; x = x.next {
		if x.gate.knot == k.stamp {
			x.nextKept, x.gate.keptNeeds = x.gate.keptNeeds, x
		}
	}
	if d.party.keptIn == k.stamp {
		return
	}
	d.party.keptIn = k.stamp
	for s := d.party.stakes; s != nil; s = s.next {
		if s.gate.knot == k.stamp {
			s.nextKept, s.gate.keptStakes = s.gate.keptStakes, s
		}
	}
}

// closes returns the cycle in which d would be stuck among kept, if it would be.
func (n *net) closes(k knot, kept []*demand, d *demand) []link {
	cycle := n.findCycle(k, d, false)
	if !slices.ContainsFunc(cycle, func(l link) bool { return l.need.counted }) {
		return cycle
	}
	// A cycle through a pool is no deadlock while other holders can finish.
	n.reduce(append(kept, d))
	if d.pending == 0 {
		return nil
	}
	return n.findCycle(k, d, true)
}
