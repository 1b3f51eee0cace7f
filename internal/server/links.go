package server

import (
	"slices"
	"sync"

	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/platform/peer"
)

// linkHandler is a Node as its links see it.
type linkHandler Node

// inboxes hold decoded packets, so that decoding needs neither the node's lock
// nor fresh memory for the parts that the core does not keep.
var inboxes = sync.Pool{New: func() any { return new(core.Inbox) }}

func (h *linkHandler) LinkUp(link *peer.Link) {
	n := (*Node)(h)
	n.step(func() {
		n.links[link.Peer] = link
		n.core.LinkUp(link.Peer)
	})
}

func (h *linkHandler) Frames(link *peer.Link, frames [][]byte) {
	n := (*Node)(h)
	inbox := inboxes.Get().(*core.Inbox)
	for _, frame := range frames {
		if err := inbox.Add(frame); err != nil {
			n.log.Error("a peer sent a packet that cannot be read", "peer", link.Peer, "err", err)
			n.step(func() { n.dropLink(link) })
			return
		}
	}
	n.step(func() {
		if n.links[link.Peer] != link {
			return
		}
		for i := range inbox.Packets {
			n.core.Receive(link.Peer, &inbox.Packets[i])
		}
		n.inboxes = append(n.inboxes, inbox)
	})
}

// returnInboxes follows a flush.
func (n *Node) returnInboxes() {
	for _, inbox := range n.inboxes {
		inbox.Reset()
		inboxes.Put(inbox)
	}
	n.inboxes = slices.Delete(n.inboxes, 0, len(n.inboxes))
}

func (h *linkHandler) LinkDown(link *peer.Link, why error) {
	n := (*Node)(h)
	n.log.Debug("link down", "peer", link.Peer, "why", why)
	n.step(func() { n.dropLink(link) })
}

func (n *Node) dropLink(link *peer.Link) {
	if n.links[link.Peer] == link {
		delete(n.links, link.Peer)
		n.core.LinkDown(link.Peer)
		link.Close()
	}
}
