package lockmgr

import (
	"math"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// MaxPeers is how many other members a view can have.
const MaxPeers = 63

// protocol is this node's side of Ricart-Agrawala. This file asks the peers about
// local requests, and reply.go answers the peers' requests.
type protocol struct {
	self    wire.NodeID
	effects Effects
	clock   *clock
	table   *table
	cycles  *cycleAlarm

	// inView is false between views. Then the node does not know who its peers
	// are, which is not the same as having none.
	inView bool
	peers  []peer
	// told has the latest time that was sent to every peer, and the last turn that was
	// given at it. A view's peers are told before any of them gives a token.
	told wire.Ticket

	local        countedMap[uint64, *request]
	remote       countedMap[peerRequestID, *request] // those not yet answered for good
	peerRequests list[request]                       // the values of remote, oldest first
}

type peer struct {
	id wire.NodeID
	// latestReplied is the latest ticket of any local request that has had this
	// peer's reply. A later request from the peer has nothing to void.
	latestReplied wire.Ticket
}

// peerSet has a bit for each position in protocol.peers.
type peerSet uint64

func (p *protocol) everyPeer() peerSet { return 1<<len(p.peers) - 1 }

func (p *protocol) enterView(peers []wire.NodeID) {
	p.inView, p.peers = true, make([]peer, len(peers))
	for i, id := range peers {
		p.peers[i] = peer{id: id, latestReplied: beforeAll}
	}
}

func (p *protocol) askForBuckets() {
	if p.table.buckets.beginAsking(p.everyPeer()) {
		p.send(p.everyPeer(), Message{Kind: AskBuckets})
		p.noteTimeTold()
	}
}

// noteTimeTold follows a message to every peer, whose packet carries the clock.
func (p *protocol) noteTimeTold() {
	if p.told.Node == 0 || p.told.Time < p.clock.lamport {
		p.told = wire.Ticket{Time: p.clock.lamport, Node: p.self}
	}
}

func (p *protocol) leaveView() {
	p.inView, p.peers = false, nil
	p.table.dropTokens()
	for r := range p.peerRequests.all() {
		p.forget(r)
	}
}

func (p *protocol) positionOf(id wire.NodeID) int {
	position := slices.IndexFunc(p.peers, func(p peer) bool { return p.id == id })
	if position < 0 {
		panic("lockmgr: message from a node outside the view")
	}
	return position
}

// hasToken reports whether no peer can hold the named key, or be granted it, in
// conflict with mode without asking this node first. k is nil if it is not in the table.
func (p *protocol) hasToken(name string, k *key, mode wire.Mode) bool {
	switch buckets := &p.table.buckets; {
	case len(p.peers) == 0:
		return p.inView
	case k == nil:
		return buckets.hasToken(buckets.of(name))
	default:
		return p.table.tokens.allows(k, mode) || buckets.hasToken(k.bucket)
	}
}

// ticketByToken returns a ticket for a new request that can wait without asking the
// peers, because this node has a token for each of its keys.
//
// Peers never hear of such a request, so their clocks need not pass a new ticket, and
// their later requests could get ahead of it. It takes a turn at a time that they have
// been told instead. That passes no request of theirs: one that had come would have
// ended the token. A claim that borrows is no such proof, and may yet have to queue.
func (p *protocol) ticketByToken(r *request) (_ wire.Ticket, ok bool) {
	lacksToken := func(c claim) bool { return c.borrows || !p.hasToken(c.key.name, c.key, c.mode) }
	if len(p.peers) == 0 || p.told.Turn == math.MaxUint32 || slices.ContainsFunc(r.claims, lacksToken) {
		return wire.Ticket{}, false
	}
	p.told.Turn++ //plant:skip waiters-share-a-turn
	return p.told, true
}

// start sends a new local request round, unless tokens stand in for the replies.
func (p *protocol) start(r *request) {
	p.local.set(r.id, r)
	if !r.byToken {
		p.askAll(r)
		return
	}
	p.forgetReplies(r)
	for position := range p.peers {
		p.onReply(position, r, nil)
	}
}

// askAll forgets the replies that a local request has, and asks every peer.
func (p *protocol) askAll(r *request) {
	p.forgetReplies(r)
	r.byToken = false
	if r.awaited != 0 {
		p.ask(r.awaited, r)
		p.noteTimeTold()
	}
}

func (p *protocol) forgetReplies(r *request) {
	r.awaited, r.sentTo = p.everyPeer(), 0
	if len(r.forPeers) == 0 {
		r.awaited = 0
	}
	for i := range r.claims {
		if c := &r.claims[i]; c.asksForPermits() {
			c.peerPermits = make([]uint32, len(p.peers))
		}
	}
}

func (p *protocol) ask(peers peerSet, r *request) {
	r.sentTo |= peers
	p.send(peers, r.message())
}

func (r *request) message() Message {
	return Message{Kind: Request, ID: r.id, Time: r.ticket.Time, Claims: r.forPeers, Try: r.try, Holding: r.holding}
}

func (p *protocol) send(to peerSet, message Message) {
	for i := range p.peers {
		if to&(1<<i) != 0 {
			p.effects.Send(p.peers[i].id, message)
		}
	}
}

func (p *protocol) onReply(position int, r *request, permits []uint32) {
	r.awaited &^= 1 << position
	if sender := &p.peers[position]; sender.latestReplied.Before(r.ticket) {
		sender.latestReplied = r.ticket
	}
	if r.wantsPermits {
		r.notePeerPermits(position, permits)
		r.stopSleeping()
	}
}

func (r *request) notePeerPermits(position int, permits []uint32) {
	for i := range r.claims {
		c := &r.claims[i]
		if !c.asksForPermits() {
			continue
		}
		c.peerPermits[position] = 0
		if len(permits) > 0 {
			c.peerPermits[position], permits = permits[0], permits[1:]
		}
	}
}

func (p *protocol) hasEveryReply(r *request) bool { return p.inView && r.awaited == 0 }

// keepToken turns the replies of a granted claim into a token, unless a peer is
// waiting for the key: that peer will not ask again. A permit leaves no token,
// since peers may hold other permits, and a claim that borrows has had no replies.
func (p *protocol) keepToken(c *claim) {
	if c.mode != wire.Permit && !c.borrows && len(p.peers) > 0 && !c.key.queue.peerWaitsAgainst(c.mode) {
		p.table.tokens.keep(c.key, c.mode)
	}
}

// finish tells the peers that a local request is granted or withdrawn.
func (p *protocol) finish(r *request) {
	p.send(r.rememberedBy(), Message{Kind: Cancel, ID: r.id})
	p.local.delete(r.id)
}

// announceTicket tells the peers that a local request has a new ticket.
func (p *protocol) announceTicket(r *request) { p.send(r.rememberedBy(), r.message()) }

// rememberedBy returns the peers that may have r in their queues. They are those
// that owe a reply, and for a pool, any that will send its reply again.
func (r *request) rememberedBy() peerSet {
	if r.wantsPermits {
		return r.sentTo
	}
	return r.awaited
}
