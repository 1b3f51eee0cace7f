package server

import (
	"slices"
	"sync"

	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/peer"
)

// linkHandler is a Node as its links see it.
type linkHandler Node

// inboxes hold decoded packets, so that decoding needs neither the node's lock
// nor fresh memory for the parts that the core does not keep.
var inboxes = sync.Pool{New: func() any { return new([]core.Packet) }}

func (h *linkHandler) LinkUp(link *peer.Link) {
	n := (*Node)(h)
	n.step(func() {
		n.links[link.Peer] = link
		n.core.LinkUp(link.Peer)
	})
}

func (h *linkHandler) Frames(link *peer.Link, frames [][]byte) {
	n := (*Node)(h)
	inbox := inboxes.Get().(*[]core.Packet)
	packets := slices.Grow((*inbox)[:0], len(frames))[:len(frames)]
	for i, frame := range frames {
		if err := packets[i].Decode(frame); err != nil {
			n.log.Error("a peer sent a packet that cannot be read", "peer", link.Peer, "err", err)
			n.step(func() { n.dropLink(link) })
			return
		}
	}
	n.step(func() {
		if n.links[link.Peer] != link {
			return
		}
		for i := range packets {
			n.core.Receive(link.Peer, &packets[i])
		}
	})
	for i := range packets {
		packets[i].Reset()
	}
	*inbox = packets
	inboxes.Put(inbox)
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
