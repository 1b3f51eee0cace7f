package waitgraph

import "slices"

// link is one edge of a cycle: a need, and the stake that is in its way.
type link struct {
	need  *need
	stake *stake
}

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
	first := n.firstVictim(k.demands)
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
	if d.party.keptIn == k.stamp {
		return
	}
	d.party.keptIn = k.stamp
	for s := d.party.stakes; s != nil; s = s.next {
		if s.gate.knot == k.stamp {
			s.nextKept, s.gate.kept = s.gate.kept, s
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

// findCycle returns a shortest cycle from start through the kept demands, or
// nil. With onlyStuck it keeps to what the last reduction left.
func (n *net) findCycle(k knot, start *demand, onlyStuck bool) []link {
	s := search{net: n, knot: k, origin: start.party, seen: n.nextStamp(), onlyStuck: onlyStuck}
	for own := s.origin.stakes; own != nil; own = own.next {
		own.gate.goal = own
		n.work++
	}
	s.origin.seen = s.seen
	n.queue = n.queue[:0]
	s.expand(start)
	for i := 0; i < len(n.queue); i++ {
		for _, d := range [...]*demand{n.queue[i].firm, n.queue[i].endable} {
			if d == nil || d.keptIn != k.stamp {
				continue
			}
			if last := s.expand(d); last != nil {
				return s.trace(last)
			}
		}
	}
	return nil
}

// search is a breadth-first search for a way back to origin.
type search struct {
	*net
	knot      knot
	origin    *party
	seen      int32
	onlyStuck bool
}

// expand queues the kept parties in d's way, or returns the need of d that the
// origin blocks.
func (s *search) expand(d *demand) *need {
	for x := d.needs; x != nil; x = x.next {
		s.work++
		g := x.gate
		if g.knot != s.knot.stamp || !s.counts(x) || s.onlyStuck && x.met {
			continue
		}
		if g.goal != nil && g.goal.party == s.origin && d.party != s.origin {
			return x
		}
		if g.seen == s.seen {
			continue
		}
		g.seen = s.seen
		for held := g.kept; held != nil; held = held.nextKept {
			s.work++
			if p := held.party; p.seen != s.seen && (!s.onlyStuck || p.pending > 0) {
				p.seen, p.via, p.viaStake = s.seen, x, held
				s.queue = append(s.queue, p)
			}
		}
	}
	return nil
}

func (s *search) trace(last *need) []link {
	cycle := []link{{last, last.gate.goal}}
	for p := last.demand.party; p != s.origin; p = p.via.demand.party {
		cycle = append(cycle, link{p.via, p.viaStake})
	}
	slices.Reverse(cycle)
	return cycle
}
