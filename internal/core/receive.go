package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// LinkUp tells that a link to a peer has opened.
func (n *Node) LinkUp(peer wire.NodeID) {
	c := n.cluster
	c.Links.Up(peer, c.Now)
	c.Links.Send(peer, protocol.Message{Kind: protocol.KindConfig, Config: new(c.Config)})
}

// LinkDown tells that the link to a peer has broken. Messages may have been lost,
// which only a new view can mend.
func (n *Node) LinkDown(peer wire.NodeID) {
	if n.cluster.Config.Latest().Member(peer) != nil {
		n.views.giveUp()
	}
	n.cluster.Links.Down(peer)
	n.filler.Forget(peer)
	n.planner.Changed()
	n.router.Recall(func(to wire.NodeID) bool { return to == peer })
	n.router.Disconnect(lockmgr.Conn{Node: peer})
}

// Receive takes a packet from a linked peer. The packet's memory, which an Inbox
// uses again, must be left alone until after the next Flush.
func (n *Node) Receive(from wire.NodeID, packet *protocol.Packet) {
	for i := range packet.Messages {
		switch m := &packet.Messages[i]; m.Kind {
		case protocol.KindConfig:
			n.views.learn(m.Config, from)
		case protocol.KindStatus:
			n.receiveStatus(from, m.Status)
		case protocol.KindForwards:
			n.router.Forwards(from, m.Forwards)
		case protocol.KindReturns:
			n.router.Returns(m.Returns)
		case protocol.KindFill, protocol.KindPrefill:
			n.filler.Receive(m)
		default:
			if n.cluster.Serving && m.View == n.cluster.View() {
				n.local.home.Locks.Observe(packet.Clock)
				n.receiveInView(from, m)
			}
		}
	}
}

func (n *Node) receiveInView(from wire.NodeID, m *protocol.Message) {
	home, cuts := n.local.home, n.local.cuts
	switch m.Kind {
	case protocol.KindLocks:
		for i := range m.Locks {
			cuts.Message(from, &m.Locks[i])
			home.Locks.Receive(from, &m.Locks[i])
		}
	case protocol.KindAppend:
		n.backup.Append(from, m)
	case protocol.KindAck:
		home.Outbox.Acknowledged(from, m.Written, m.Synced)
	case protocol.KindMarker:
		cuts.Marker(from, *m.Snapshot, m.Describe)
	case protocol.KindReport:
		m.Report.Expand()
		cuts.Report(*m.Snapshot, *m.Report)
	case protocol.KindTrigger:
		n.detector.Trigger()
	}
}

func (n *Node) receiveStatus(from wire.NodeID, status *protocol.Status) {
	c := n.cluster
	c.Links.Heard(from, status)
	if latest := c.Config.Latest(); status.Broken == latest.Number && latest.Has(from, status.Boot) {
		n.views.giveUp()
	}
	n.local.home.Bounds.Apply()
	n.planner.Changed()
	n.router.Changed()
}
