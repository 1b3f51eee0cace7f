package core

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// link is a working channel to a peer.
type link struct {
	peer   wire.NodeID
	status *Status // nil until the peer has said who it is
	queue  []Message
	ackDue Message // the latest Ack that it is owed, if Kind is set
}

func (n *Node) link(peer wire.NodeID) *link {
	for _, l := range n.links {
		if l.peer == peer {
			return l
		}
	}
	return nil
}

// statusOf returns the latest status of this node or of a linked peer, or nil.
func (n *Node) statusOf(id wire.NodeID) *Status {
	if id == n.ID {
		return &n.status
	}
	if l := n.link(id); l != nil {
		return l.status
	}
	return nil
}

// reaches reports whether m is this process, or one that it has a link to.
func (n *Node) reaches(m *ledger.Member) bool {
	status := n.statusOf(m.ID)
	return status != nil && status.Boot == m.Boot
}

func (l *link) send(message Message) {
	slot := l.grow()
	message.Locks, message.Forwards, message.Returns = slot.Locks, slot.Forwards, slot.Returns
	*slot = message
}

// run returns the message at the end of the queue if it is of this kind and
// view, or else a new one.
func (l *link) run(kind Kind, view uint64) *Message {
	if last := len(l.queue) - 1; last >= 0 && l.queue[last].Kind == kind && l.queue[last].View == view {
		return &l.queue[last]
	}
	slot := l.grow()
	slot.Kind, slot.View = kind, view
	return slot
}

// grow adds an empty message, with whatever room its slot had in an earlier flush.
func (l *link) grow() *Message {
	l.queue = slices.Grow(l.queue, 1)[:len(l.queue)+1]
	slot := &l.queue[len(l.queue)-1]
	*slot = Message{Locks: slot.Locks[:0], Forwards: slot.Forwards[:0], Returns: slot.Returns[:0]}
	return slot
}

// LinkUp tells that a channel to a peer has opened.
func (n *Node) LinkUp(peer wire.NodeID) {
	at, found := slices.BinarySearchFunc(n.links, peer, func(l *link, id wire.NodeID) int { return cmp.Compare(l.peer, id) })
	if found {
		panic("core: a second link to one peer")
	}
	l := &link{peer: peer}
	n.links = slices.Insert(n.links, at, l)
	config := n.config
	l.send(Message{Kind: KindConfig, Config: &config})
	n.statusChanged()
}

// LinkDown tells that the channel to a peer has broken. Messages may have been
// lost, which only a new view can mend.
func (n *Node) LinkDown(peer wire.NodeID) {
	if n.config.Latest().Member(peer) != nil {
		n.breakView()
	}
	n.links = slices.DeleteFunc(n.links, func(l *link) bool { return l.peer == peer })
	n.linksChanged()
	n.recall(func(to wire.NodeID) bool { return to == peer })
	n.disconnect(lockmgr.Conn{Node: peer})
}

func (n *Node) linksChanged() {
	n.status.Links = nil
	for _, l := range n.links {
		if l.status != nil {
			n.status.Links = append(n.status.Links, l.peer)
		}
	}
	n.statusChanged()
}

func (n *Node) statusChanged() {
	n.statusDue, n.planner.due = true, true
	n.planner.noteLinks(n)
}

// Receive takes a packet from a linked peer. The node keeps what its messages
// point to, but for the slices that an Inbox uses again.
func (n *Node) Receive(from wire.NodeID, packet *Packet) {
	l := n.link(from)
	for i := range packet.Messages {
		switch m := &packet.Messages[i]; {
		case m.Kind == KindConfig:
			n.learn(m.Config, from)
		case m.Kind == KindStatus:
			n.onStatus(l, m.Status)
		case m.Kind == KindForwards:
			n.onForwards(from, m.Forwards)
		case m.Kind == KindReturns:
			n.onReturns(m.Returns)
		case m.Kind == KindFill:
			n.onFill(m)
		case n.view.serving && m.View == n.config.Active.Number:
			n.locks.Observe(packet.Clock)
			n.receiveInView(l, m)
		}
	}
}

func (n *Node) receiveInView(l *link, m *Message) {
	switch m.Kind {
	case KindLocks:
		for i := range m.Locks {
			n.recordInFlight(l.peer, &m.Locks[i])
			n.locks.Receive(l.peer, &m.Locks[i])
		}
	case KindAppend:
		n.keep(m.Record)
		l.ackDue = Message{Kind: KindAck, View: m.View, Batch: m.Batch}
	case KindAck:
		n.onAck(l.peer, m.Batch)
	case KindMarker:
		n.onMarker(l.peer, *m.Snapshot, m.Strangers)
	case KindReport:
		n.onReport(*m.Snapshot, *m.Report)
	case KindTrigger:
		n.detector.triggered = true
	}
}

func (n *Node) onStatus(l *link, status *Status) {
	first := l.status == nil
	l.status = status
	if first {
		n.linksChanged()
	}
	if latest := n.config.Latest(); status.Broken == latest.Number && latest.Has(l.peer, status.Boot) {
		n.breakView()
	}
	n.planner.noteLinks(n)
	n.planner.due, n.router.retryDue = true, true
}

func (n *Node) flushLinks() {
	var status *Status
	if n.statusDue {
		n.statusDue = false
		status = new(n.status)
	}
	for _, l := range n.links {
		if l.ackDue.Kind != 0 {
			l.send(l.ackDue)
			l.ackDue.Kind = 0
		}
		if status != nil {
			l.send(Message{Kind: KindStatus, Status: status})
		}
		if len(l.queue) > 0 {
			n.out.Packets = append(n.out.Packets, Addressed{l.peer, Packet{n.locks.Clock(), l.queue}})
			l.queue = reuse(n, l.queue)
		}
	}
}
