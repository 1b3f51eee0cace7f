package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// MaxPeers is how many other members a view can have.
const MaxPeers = 63

type peer struct {
	id wire.NodeID
	// latestReplied is the latest ticket of any local request that has had this
	// peer's reply. A later request from the peer has nothing to void.
	latestReplied wire.Ticket
}

// peerSet has a bit for each position in Manager.peers.
type peerSet uint64

type remoteID struct {
	from wire.NodeID
	id   uint64
}

// Receive takes a message of the current view.
func (m *Manager) Receive(from wire.NodeID, message *Message) {
	position := slices.IndexFunc(m.peers, func(p peer) bool { return p.id == from })
	if position < 0 {
		panic("lockmgr: message from a node outside the view")
	}
	switch message.Kind {
	case Request:
		m.onRequest(position, message)
	case Reply:
		m.onReply(position, message)
	case Busy:
		if r := m.local[message.ID]; r != nil {
			m.giveUp(r)
		}
	case Cancel:
		m.dropGuest(from, message.ID)
	}
	m.settle()
}

// askAll forgets the replies that a local request has, and asks every peer.
func (m *Manager) askAll(r *request) {
	r.owed = 1<<len(m.peers) - 1
	for i := range r.claims {
		if c := &r.claims[i]; c.mode == wire.Permit {
			c.abroad = make([]uint32, len(m.peers))
		}
	}
	m.send(r.owed, r.message())
}

func (r *request) message() Message {
	return Message{Kind: Request, ID: r.id, Time: r.ticket.Time, Claims: r.needed, Try: r.try, Holding: r.holding}
}

func (m *Manager) send(to peerSet, message Message) {
	for i := range m.peers {
		if to&(1<<i) != 0 {
			m.Effects.Send(m.peers[i].id, message)
		}
	}
}

// keepers returns the peers that may have r as a guest: those that owe a reply,
// and for a pool, those that will send their reply again.
func (r *request) keepers() peerSet {
	if r.pooled {
		return ^peerSet(0)
	}
	return r.owed
}

func (m *Manager) onRequest(position int, message *Message) {
	from := m.peers[position].id
	ticket := wire.Ticket{Time: message.Time, Node: from}
	m.dropGuest(from, message.ID)
	m.noteHolding(ticket, message.Holding)

	simple := true // to be answered now, once and for all
	for _, c := range message.Claims {
		k := m.keys[c.Key]
		if k == nil {
			continue
		}
		m.voidReplies(k, c.Mode, ticket, position)
		simple = simple && !k.defers(ticket, c.Mode) && k.permitsOut() == 0
		m.yieldToken(k, c.Mode)
	}
	if simple {
		m.Effects.Send(from, Message{Kind: Reply, ID: message.ID})
		return
	}
	r := m.spareRequests.take()
	r.id, r.from, r.ticket, r.try, r.holding = message.ID, from, ticket, message.Try, message.Holding
	m.setClaims(r, message.Claims)
	m.enqueue(r)
	m.remote[remoteID{from, r.id}] = r
	m.guests.pushBack(&r.link, r)
	m.answerGuest(r)
}

// voidReplies takes back a peer's replies to the local requests that its own
// request, with this ticket, has got ahead of.
//
// In plain Ricart-Agrawala a peer that has replied can only ask with a later
// ticket. Ours can ask with an earlier one. We must reply to that, and if its
// old reply still counted, both requests would be granted.
//
// The request is asked again before the peer's is answered. The other way
// round, the peer would be granted with nobody known to be waiting, and keep a
// token with which later sessions there would overtake this one.
func (m *Manager) voidReplies(k *key, mode wire.Mode, ticket wire.Ticket, position int) {
	if k.queue == nil || m.peers[position].latestReplied.Before(ticket) {
		return
	}
	sender := peerSet(1) << position
	for _, queued := range modes {
		if !queueConflict(queued, mode) {
			continue
		}
		for n := k.queue.local.of(queued).tail; n != nil && ticket.Before(n.item.request.ticket); n = n.prev {
			if r := n.item.request; r.owed&sender == 0 {
				r.owed |= sender
				m.send(sender, r.message())
			}
		}
	}
}

// answerGuest replies to a peer's request, or defers it. A reply is decided
// here, at the moment it is sent: one decided earlier and sent later could
// cross a local request that has got ahead in between.
func (m *Manager) answerGuest(r *request) {
	switch {
	case !m.obstructed(r):
		permits := r.permitsOut()
		m.Effects.Send(r.from, Message{Kind: Reply, ID: r.id, Permits: permits})
		if permits == nil || r.try {
			m.forget(r)
		}
	case r.try && m.onlyAwaitsSync(r):
		m.awaitSync(r)
	case r.try:
		m.Effects.Send(r.from, Message{Kind: Busy, ID: r.id})
		m.forget(r)
	default:
		m.park(r)
	}
}

// permitsOut returns the Permits of a reply to r.
func (r *request) permitsOut() []uint32 {
	if !r.pooled {
		return nil
	}
	var permits []uint32
	for i := range r.claims {
		if c := &r.claims[i]; c.mode == wire.Permit {
			permits = append(permits, c.key.permitsOut())
		}
	}
	if slices.Max(permits) == 0 {
		return nil
	}
	return permits
}

func (m *Manager) dropGuest(from wire.NodeID, id uint64) {
	if r := m.remote[remoteID{from, id}]; r != nil {
		m.forget(r)
	}
}

func (m *Manager) forget(guest *request) {
	m.dequeue(guest)
	delete(m.remote, remoteID{guest.from, guest.id})
	m.guests.remove(&guest.link)
	m.ended = append(m.ended, guest)
}

func (m *Manager) onReply(position int, message *Message) {
	r := m.local[message.ID]
	if r == nil {
		return // it has ended since
	}
	r.owed &^= 1 << position
	if p := &m.peers[position]; p.latestReplied.Before(r.ticket) {
		p.latestReplied = r.ticket
	}
	if r.pooled {
		r.notePermits(position, message.Permits)
		r.unpark()
	}
	m.advance(r)
}

func (r *request) notePermits(position int, permits []uint32) {
	for i := range r.claims {
		c := &r.claims[i]
		if c.mode != wire.Permit {
			continue
		}
		c.abroad[position] = 0
		if len(permits) > 0 {
			c.abroad[position], permits = permits[0], permits[1:]
		}
	}
}

// frontTicket is earlier than every ticket that this node has heard of.
func (m *Manager) frontTicket() wire.Ticket { return wire.Ticket{Time: -m.tick(), Node: m.Self} }

// Move puts a session's wait at the front of its queues, if it is still in that
// wait. Its replies stay good: a peer that let it pass at its old place lets it
// pass at an earlier one.
func (m *Manager) Move(id wire.SessionID, waitID uint64) {
	r := m.waitOf(id, waitID)
	if r == nil {
		return
	}
	m.dequeue(r)
	r.ticket = m.frontTicket()
	m.enqueue(r)
	m.send(r.keepers(), r.message())
	m.Stats.Moves++
	m.advance(r)
	m.settle()
}

func (m *Manager) waitOf(id wire.SessionID, waitID uint64) *request {
	if s := m.sessions[id]; s != nil && s.request != nil && s.request.waitID == waitID {
		return s.request
	}
	return nil
}
