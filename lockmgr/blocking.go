package lockmgr

import "github.com/lockd/lockd/api/wire"

// What stands in the way of a claim, as far as this node knows:
//
//	                               a local claim     a peer's claim
//	another session's hold         blocks it         blocks it
//	an earlier local request       blocks it         blocks it
//	a durable session's ghost      blocks it         blocks it
//	a short session's ghost        is ignored        blocks it
//	too few permits in the pool    block it          are for its home to judge
//
// The first four count only if their mode conflicts with the claim's. An ancestor's
// hold is not another session's, and a claim that borrows ignores earlier requests.

// seekBlockedClaim moves r.blockedAt to a claim that is blocked, and reports
// whether there is one.
func (t *table) seekBlockedClaim(r *request) bool {
	for range r.claims {
		if t.stillBlocked(r) {
			return true
		}
		r.blockedAt++
		if r.blockedAt == len(r.claims) {
			r.blockedAt = 0
		}
	}
	return false
}

// stillBlocked reports whether the claim at r.blockedAt is blocked.
func (t *table) stillBlocked(r *request) bool {
	c := &r.claims[r.blockedAt]
	byGhost := c.key.awaitsSync(c.mode) || r.fromPeer() && c.key.awaitsBackups(c.mode)
	return byGhost || t.blockedApartFromGhosts(c, c.key.durableGhosts.permits())
}

// onlyAwaitsGhosts reports whether r would be free to go without ghosts. A try waits
// for those, since their sessions may have been told that the keys are free.
func (t *table) onlyAwaitsGhosts(r *request) bool {
	for i := range r.claims {
		if t.blockedApartFromGhosts(&r.claims[i], 0) {
			return false
		}
	}
	return true
}

// blockedApartFromGhosts looks at no ghost, but counts ghostPermits as taken.
func (t *table) blockedApartFromGhosts(c *claim, ghostPermits uint32) bool {
	r, k := c.request, c.key
	switch {
	case r.fromPeer():
		return k.defers(r.ticket, c.mode)
	case c.borrows:
		return t.holdings.blocksBorrower(r.session, k, c.mode, ghostPermits)
	case t.holdings.heldAgainst(r.session, k, c.mode) || k.queuedAgainst(r.ticket, c.mode):
		return true
	case c.mode != wire.Permit:
		return false
	}
	total := t.holdings.permitsWith(r.session, k, c.count) + uint64(ghostPermits)
	for _, held := range c.peerPermits {
		total += uint64(held) //plant:skip peers-permits-not-counted
	}
	return total > uint64(c.limit)
}

// blocksNewClaim judges a local claim that has no ticket, on a key of which the
// peers have nothing in conflict.
func (t *table) blocksNewClaim(s *session, k *key, c wire.Claim, borrows bool) bool {
	if borrows {
		byGhost := k.awaitsSync(c.Mode) //plant:false borrower-ignores-durable-ghosts
		return byGhost || t.holdings.blocksBorrower(s, k, c.Mode, k.durableGhosts.permits())
	}
	if t.holdings.heldAgainst(s, k, c.Mode) || k.queuedAgainst(afterAll, c.Mode) || k.awaitsSync(c.Mode) {
		return true
	}
	return c.Mode == wire.Permit && t.holdings.permitsWith(s, k, c.Count)+uint64(k.durableGhosts.permits()) > uint64(c.Limit)
}

// permitsForPeers returns how many permits of k peers must count against this node.
func (k *key) permitsForPeers() uint32 {
	return k.permits + k.shortGhosts.permits() + k.durableGhosts.permits()
}

// defers reports whether anything but a ghost blocks a peer's claim on k.
func (k *key) defers(ticket wire.Ticket, mode wire.Mode) bool {
	byRequest := k.queuedAgainst(ticket, mode) //plant:false reply-ignores-an-earlier-request
	return byRequest || k.holdersAgainst(mode) > 0
}

// awaitsBackups reports whether a short ghost of k conflicts with mode.
func (k *key) awaitsBackups(mode wire.Mode) bool {
	return k.shortGhosts.conflictWith(mode) //plant:false release-seen-before-the-backups
}

// awaitsSync reports whether a durable ghost of k conflicts with mode.
func (k *key) awaitsSync(mode wire.Mode) bool {
	return k.durableGhosts != nil && k.durableGhosts.conflictWith(mode)
}

// holdersAgainst returns how many sessions hold k in conflict with mode.
func (k *key) holdersAgainst(mode wire.Mode) uint32 {
	count := k.holderCount()
	if !mode.ConflictsWith(mode) {
		count -= *k.held.of(mode)
	}
	return count
}

// heldAgainst reports whether a session other than s and its ancestors holds k in
// conflict with mode.
func (hs *holdings) heldAgainst(s *session, k *key, mode wire.Mode) bool {
	against := k.holdersAgainst(mode)
	if against == 0 || against > 1 && s.parent() == nil {
		return against > 0
	}
	for h := range hs.line(s, k) {
		if h.mode.ConflictsWith(mode) {
			against--
		}
	}
	return against > 0
}

// queuedAgainst reports whether a local request earlier than ticket waits for k
// in conflict with mode.
func (k *key) queuedAgainst(ticket wire.Ticket, mode wire.Mode) bool {
	if k.queue == nil {
		return false
	}
	for _, queued := range modes {
		first := k.queue.local.of(queued).first()
		if first != nil && mode.QueuesBehind(queued) && first.request.ticket.Before(ticket) {
			return true
		}
	}
	return false
}
