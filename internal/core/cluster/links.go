package cluster

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Links are a node's channels to its peers. They gather the messages of one flush,
// and keep what each peer last said of itself.
type Links struct {
	// Statuses has this node's own too. Change that only through Announce.
	Statuses protocol.Statuses

	self      wire.NodeID
	started   wire.Instant
	own       protocol.Status
	announced bool         // own has changed since the last flush
	links     []*peerQueue // in order of peer
}

// peerQueue is the messages for one link.
type peerQueue struct {
	peer  wire.NodeID
	since wire.Instant
	queue []protocol.Message
}

func newLinks(self wire.NodeID, own protocol.Status, now wire.Instant) *Links {
	l := &Links{self: self, started: now, own: own}
	l.Statuses = protocol.Statuses{self: &l.own}
	return l
}

// Own returns this node's status, to be read.
func (l *Links) Own() *protocol.Status { return &l.own }

// Announce returns this node's status, to be changed. The next flush sends it to
// every peer.
func (l *Links) Announce() *protocol.Status {
	l.announced = true
	return &l.own
}

// Announced reports whether this node's status has changed since the last flush.
func (l *Links) Announced() bool { return l.announced }

// Up adds a link. The peer counts as reached once it has sent its status.
func (l *Links) Up(peer wire.NodeID, now wire.Instant) {
	at, found := slices.BinarySearchFunc(l.links, peer, func(l *peerQueue, id wire.NodeID) int { return cmp.Compare(l.peer, id) })
	if found {
		panic("cluster: a second link to one peer")
	}
	l.links = slices.Insert(l.links, at, &peerQueue{peer: peer, since: now})
	l.Announce()
}

// Down removes a link, with all that was queued on it.
func (l *Links) Down(peer wire.NodeID) {
	l.links = slices.DeleteFunc(l.links, func(l *peerQueue) bool { return l.peer == peer })
	delete(l.Statuses, peer)
	l.announceLinks()
}

// Heard takes a peer's status.
func (l *Links) Heard(peer wire.NodeID, status *protocol.Status) {
	first := l.Statuses[peer] == nil
	l.Statuses[peer] = status
	if first {
		l.announceLinks()
	}
}

func (l *Links) announceLinks() {
	var peers []wire.NodeID
	for _, link := range l.links {
		if l.Statuses[link.peer] != nil {
			peers = append(peers, link.peer)
		}
	}
	l.Announce().Links = peers
}

// RunningSince returns, for this node and each linked one, a time by which its
// present process had started.
func (l *Links) RunningSince() map[wire.NodeID]wire.Instant {
	since := map[wire.NodeID]wire.Instant{l.self: l.started}
	for _, link := range l.links {
		since[link.peer] = link.since
	}
	return since
}

func (l *Links) find(peer wire.NodeID) *peerQueue {
	for _, link := range l.links {
		if link.peer == peer {
			return link
		}
	}
	return nil
}

// Has reports whether there is a link to a peer.
func (l *Links) Has(peer wire.NodeID) bool { return l.find(peer) != nil }

// Send queues a message for a linked peer.
func (l *Links) Send(peer wire.NodeID, message protocol.Message) { l.find(peer).send(message) }

// Broadcast queues a message for every linked peer but one, which may be 0.
func (l *Links) Broadcast(message protocol.Message, except wire.NodeID) {
	for _, link := range l.links {
		if link.peer != except {
			link.send(message)
		}
	}
}

// Extend returns the message at the end of a linked peer's queue, for more to be
// added to it. If that is of another kind or view, it queues a new one.
func (l *Links) Extend(peer wire.NodeID, kind protocol.Kind, view uint64) *protocol.Message {
	link := l.find(peer)
	if last := len(link.queue) - 1; last >= 0 && link.queue[last].Kind == kind && link.queue[last].View == view {
		return &link.queue[last]
	}
	message := link.grow()
	message.Kind, message.View = kind, view
	return message
}

func (l *peerQueue) send(message protocol.Message) {
	slot := l.grow()
	message.Locks, message.Forwards, message.Returns = slot.Locks, slot.Forwards, slot.Returns
	*slot = message
}

// grow adds an empty message, with whatever room its slot had in an earlier flush.
func (l *peerQueue) grow() *protocol.Message {
	l.queue = slices.Grow(l.queue, 1)[:len(l.queue)+1]
	return &l.queue[len(l.queue)-1]
}

// Flush hands send each peer's messages. It must not keep them.
func (l *Links) Flush(send func(peer wire.NodeID, messages []protocol.Message)) {
	if l.announced {
		l.announced = false
		l.Broadcast(protocol.Message{Kind: protocol.KindStatus, Status: &l.own}, 0)
	}
	for _, link := range l.links {
		if len(link.queue) == 0 {
			continue
		}
		send(link.peer, link.queue)
		for i := range link.queue {
			m := &link.queue[i]
			*m = protocol.Message{
				Locks:    protocol.Emptied(m.Locks, protocol.MaxKept),
				Forwards: protocol.Emptied(m.Forwards, protocol.MaxKept),
				Returns:  protocol.Emptied(m.Returns, protocol.MaxKept),
			}
		}
		link.queue = link.queue[:0]
	}
}
