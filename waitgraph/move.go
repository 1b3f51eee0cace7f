package waitgraph

import "slices"

// mover returns the party whose request should go to the front to loosen a knot
// with soft edges, or nil if the knot is waiting for a holder outside it.
//
// Only a request that no hold blocks may move. It is then granted, so every move
// shortens a queue, and rounds of moves cannot go on for ever. A victim's holds
// block like any others, since it keeps them until it closes.
func (n *net) mover() *party {
	hard := make([]bool, len(n.totals))
	for _, x := range n.needs.items {
		hard[x.gate] = hard[x.gate] || !isQueued(x)
	}
	var best *party
	var bestHolds bool
	for member := range n.size() {
		p := n.party(member)
		if p.moved {
			return nil
		}
		if p.heldUp || !slices.ContainsFunc(n.needs.at(member), isQueued) {
			continue
		}
		// Every cycle passes through a holder, whereas moving a request that
		// merely stands between two others leaves those as they were.
		holds := slices.ContainsFunc(n.stakes.at(member), func(s stake) bool { return hard[s.gate] })
		if best == nil || holds && !bestHolds || holds == bestHolds && p.wait.Ticket.Before(best.wait.Ticket) {
			best, bestHolds = p, holds
		}
	}
	return best
}
