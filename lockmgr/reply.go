package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

type peerRequestID struct {
	from wire.NodeID
	id   uint64
}

// onRequest answers a peer's request at once if it can, and otherwise queues it.
func (p *protocol) onRequest(position int, message *Message) {
	from := p.peers[position].id
	ticket := wire.Ticket{Time: message.Time, Node: from}
	p.onCancel(from, message.ID) // a request that is sent again replaces the first
	p.cycles.noteRequest(ticket, message.Holding)

	mustQueue := false
	for _, c := range message.Claims {
		p.table.buckets.yield(c.Key)
		k := p.table.keys.get(c.Key)
		if k == nil {
			continue
		}
		p.voidReplies(k, c.Mode, ticket, position)                                              //plant:skip reply-not-voided
		deferred := k.defers(ticket, c.Mode) || k.awaitsBackups(c.Mode) || k.awaitsSync(c.Mode) //plant:false replies-not-deferred
		mustQueue = mustQueue || deferred || k.permitsForPeers() > 0
		p.table.yieldToken(k, c.Mode) //plant:skip token-kept-after-a-peer-asks
	}
	if !mustQueue {
		p.effects.Send(from, Message{Kind: Reply, ID: message.ID})
		return
	}
	r := p.table.newRequest(message.ID, message.Claims)
	r.ticket, r.try, r.holding = ticket, message.Try, message.Holding
	r.cameAt = p.table.ghosts.latest
	p.table.enqueue(r)
	p.remote.set(peerRequestID{from, r.id}, r)
	p.peerRequests.pushBack(&r.byAge, r)
	p.replyOrDefer(r)
}

// voidReplies takes back a peer's replies to the local requests that its own
// request, with this ticket, has got ahead of.
//
// In plain Ricart-Agrawala a peer that has replied can only ask with a later
// ticket. Ours can ask with an earlier one. We must reply to that, and if its
// old reply still counted, both requests would be granted.
//
// The local request is sent again before the peer's is answered. In the other
// order, the peer would be granted while it knows of no waiter. It would keep a
// token, and with that its later sessions would overtake the local request.
func (p *protocol) voidReplies(k *key, mode wire.Mode, ticket wire.Ticket, position int) {
	if k.queue == nil || p.peers[position].latestReplied.Before(ticket) {
		return
	}
	sender := peerSet(1) << position
	for _, queued := range modes {
		if !queued.QueuesBehind(mode) {
			continue
		}
		for n := k.queue.local.of(queued).tail; n != nil && ticket.Before(n.item.request.ticket); n = n.prev {
			if r := n.item.request; r.awaited&sender == 0 {
				r.awaited |= sender
				p.ask(sender, r) //plant:skip voided-reply-not-asked-for
			}
		}
	}
}

// replyOrDefer answers a peer's queued request, or puts it to sleep. A reply is
// decided here, at the moment it is sent. One decided earlier could cross a local
// request that has got ahead in between.
func (p *protocol) replyOrDefer(r *request) {
	blocked := p.table.seekBlockedClaim(r)
	awaitsGhosts := r.try && (blocked || p.table.countsOlderGhosts(r)) && p.table.onlyAwaitsGhosts(r) //plant:false try-is-refused-by-a-ghost
	switch {
	case awaitsGhosts:
		p.table.sleepUntilGhostsLift(r)
	case !blocked:
		permits := r.permitsToReport()
		p.effects.Send(r.ticket.Node, Message{Kind: Reply, ID: r.id, Permits: permits})
		if permits == nil || r.try {
			p.forget(r)
		}
	case !r.try:
		p.table.sleep(r)
		p.cycles.noteBlocked(r)
	default:
		p.effects.Send(r.ticket.Node, Message{Kind: Busy, ID: r.id, Holders: p.table.holdersInTheWay(r.claims[r.blockedAt].asked(), nil)})
		p.forget(r)
	}
}

// countsOlderGhosts reports whether a reply to r could count the permits of a short ghost
// from before r came. A busy pool always has newer ones, so those are not waited for.
func (t *table) countsOlderGhosts(r *request) bool {
	return t.ghosts.acknowledged < r.cameAt && slices.ContainsFunc(r.claims, func(c claim) bool { return c.key.shortGhosts.permits() > 0 })
}

// permitsToReport returns the Permits of a reply to r.
func (r *request) permitsToReport() []uint32 {
	if !r.wantsPermits {
		return nil
	}
	var permits []uint32
	for i := range r.claims {
		if c := &r.claims[i]; c.mode == wire.Permit {
			permits = append(permits, c.key.permitsForPeers())
		}
	}
	if slices.Max(permits) == 0 {
		return nil
	}
	return permits
}

// resendPermits replies again to the peers that wait for a pool, if this node has
// fewer of its permits than it told them.
func (p *protocol) resendPermits(q *queue) {
	if !q.permitsFell {
		return
	}
	q.permitsFell = false
	for c := range q.peerPermitClaims.all() {
		if !c.request.asleep() {
			p.replyOrDefer(c.request)
		}
	}
}

func (p *protocol) onCancel(from wire.NodeID, id uint64) {
	if r := p.remote.get(peerRequestID{from, id}); r != nil {
		p.forget(r)
	}
}

// forget drops a peer's request.
func (p *protocol) forget(r *request) {
	p.table.dequeue(r)
	p.table.endRequest(r)
	p.remote.delete(peerRequestID{r.ticket.Node, r.id})
	p.peerRequests.remove(&r.byAge)
}
