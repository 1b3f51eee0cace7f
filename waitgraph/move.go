package waitgraph

import "slices"

// partyToMove returns the party whose request should go to the front to break a deadlock
// with soft edges, or nil if the deadlock is waiting for a holder outside it.
//
// Only a request that no hold blocks may move. It is then granted, so every move
// shortens a queue, and rounds of moves cannot go on for ever. A victim's holds
// block like any others, since it keeps them until it closes.
func (n *needGraph) partyToMove() *party {
	hard := make([]bool, len(n.totals))
	for _, x := range n.needs.items {
		hard[x.counter] = hard[x.counter] || !isQueued(x)
	}
	var best *party
	var bestHolds bool
	for member := range n.size() {
		p := n.party(member)
		if p.moved {
			return nil
		}
		if p.blockedByHold { //plant:false move-of-a-blocked-request
			continue
		}
		if !slices.ContainsFunc(n.needs.at(member), isQueued) {
			continue
		}
		// Every cycle passes through a holder, whereas moving a request that
		// merely stands between two others leaves those as they were.
		holds := slices.ContainsFunc(n.contributions.at(member), func(s contribution) bool { return hard[s.counter] })
		if best == nil || holds && !bestHolds || holds == bestHolds && p.wait.Ticket.Before(best.wait.Ticket) {
			best, bestHolds = p, holds
		}
	}
	return best
}
