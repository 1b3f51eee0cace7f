package waitgraph

import "slices"

// link is one edge of a cycle: a need, and the stake that is in its way.
type link struct {
	need  *need
	stake *stake
}

// search looks for a cycle from one demand through the kept ones of a knot. It
// goes both ways at once, and always advances the side that has cost less. So
// it ends as soon as either side runs out, and in a tangle the two sides meet
// long before one alone would have come round.
type search struct {
	*net
	knot      knot
	origin    *party
	onlyStuck bool // keep to what the last reduction left
	// The stamps of the two sides. A party belongs to the first that reaches it.
	ahead, behind int32
	meeting       link // from a party ahead to one behind
}

// findCycle returns a cycle from start through the kept demands, or nil.
func (n *net) findCycle(k knot, start *demand, onlyStuck bool) []link {
	s := search{net: n, knot: k, origin: start.party, onlyStuck: onlyStuck, ahead: n.nextStamp(), behind: n.nextStamp()}
	n.queue, n.backQueue = n.queue[:0], n.backQueue[:0]
	// The origin is on neither side and is not kept, so its gates show the way
	// to it. That spares a walk over their lists, which can be long.
	for held := s.origin.stakes; held != nil; held = held.next {
		held.gate.goal = held
		n.work++
	}
	s.forward(start)
	if len(n.queue) == 0 {
		return nil
	}
	// Going forward settles most searches at once, so it has a head start.
	balance, next, back := -headStart, 0, -1
	for s.meeting.need == nil {
		if next == len(n.queue) || back == len(n.backQueue) {
			return nil
		}
		before := n.work
		switch {
		case balance <= 0:
			s.forwardFrom(n.queue[next])
			next, balance = next+1, balance+1+n.work-before
		case back < 0:
			s.backward(s.origin)
			back, balance = 0, balance-1-(n.work-before)
		default:
			s.backward(n.backQueue[back])
			back, balance = back+1, balance-1-(n.work-before)
		}
	}
	return s.trace()
}

const headStart = 8 // steps

func (s *search) follows(x *need) bool {
	return x.gate.knot == s.knot.stamp && s.counts(x) && (!s.onlyStuck || !x.met)
}

func (s *search) enters(p *party) bool { return p != s.origin && (!s.onlyStuck || p.pending > 0) }

func (s *search) forwardFrom(p *party) {
	for _, d := range [...]*demand{p.firm, p.endable} {
		if d != nil && d.keptIn == s.knot.stamp && s.meeting.need == nil {
			s.forward(d)
		}
	}
}

// forward queues the kept parties in d's way.
func (s *search) forward(d *demand) {
	for x := d.needs; x != nil; x = x.next {
		if s.work++; !s.follows(x) {
			continue
		}
		g := x.gate
		if g.goal != nil && g.goal.party == s.origin && d.party != s.origin {
			s.meeting = link{x, g.goal}
			return
		}
		if g.seen == s.ahead {
			continue
		}
		g.seen = s.ahead
		for held := g.keptStakes; held != nil; held = held.nextKept {
			s.work++
			switch p := held.party; {
			case p.seen == s.ahead || !s.enters(p):
			case p.seen == s.behind:
				s.meeting = link{x, held}
				return
			default:
				p.seen, p.via = s.ahead, link{x, held}
				s.queue = append(s.queue, p)
			}
		}
	}
}

// backward queues the kept parties that blocker is in the way of.
func (s *search) backward(blocker *party) {
	for held := blocker.stakes; held != nil; held = held.next {
		g := held.gate
		if s.work++; g.knot != s.knot.stamp || g.seenBehind == s.behind {
			continue
		}
		g.seenBehind = s.behind
		for x := g.keptNeeds; x != nil; x = x.nextKept {
			s.work++
			switch p := x.demand.party; {
			case p.seen == s.behind || !s.enters(p) || !s.follows(x):
			case p.seen == s.ahead:
				s.meeting = link{x, held}
				return
			default:
				p.seen, p.via = s.behind, link{x, held}
				s.backQueue = append(s.backQueue, p)
			}
		}
	}
}

func (s *search) trace() []link {
	cycle := make([]link, 0, min(len(s.queue)+len(s.backQueue)+1, len(s.knot.demands)))
	for p := s.meeting.need.demand.party; p != s.origin; p = p.via.need.demand.party {
		cycle = append(cycle, p.via)
	}
	slices.Reverse(cycle)
	cycle = append(cycle, s.meeting)
	for p := s.meeting.stake.party; p != s.origin; p = p.via.stake.party {
		cycle = append(cycle, p.via)
	}
	return cycle
}
