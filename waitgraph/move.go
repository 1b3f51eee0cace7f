package waitgraph

// mover returns the party whose request should go to the front to loosen a knot
// with soft edges, or nil if the knot is waiting for a holder outside it.
//
// Only a request that no hold blocks may move. It is then granted, so every move
// shortens a queue, and rounds of moves cannot go on for ever. A victim's holds
// block like any others, since it keeps them until it closes.
func (k knot) mover() *party {
	var best *party
	var bestHolds bool
	for _, d := range k.demands {
		if !k.ties(d, isQueued) || d.heldUp() {
			continue
		}
		// Every cycle passes through a holder, whereas moving a request that
		// merely stands between two others leaves those as they were.
		p, holds := d.party, k.waitsForHoldOf(d.party)
		if best == nil || holds && !bestHolds || holds == bestHolds && p.wait.Ticket.Before(best.wait.Ticket) {
			best, bestHolds = p, holds
		}
	}
	return best
}

func isQueued(x *need) bool { return x.kind == queueNeed }

func (d *demand) heldUp() bool {
	for x := d.needs; x != nil; x = x.next {
		if x.kind == holdNeed {
			return true
		}
	}
	return false
}

func (k knot) waitsForHoldOf(p *party) bool {
	for s := p.stakes; s != nil; s = s.next {
		if s.holding != nil && s.gate.knot == k.stamp {
			return true
		}
	}
	if p.self == nil {
		return false
	}
	for x := p.self.needs; x != nil; x = x.nextOfGate {
		if isOutside(x) && x.demand.party.knot == k.stamp {
			return true
		}
	}
	return false
}
