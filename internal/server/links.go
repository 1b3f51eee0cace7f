package server

import (
	"log/slog"
	"sync"

	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/platform/peer"
)

// linkHandler turns what happens on the links to peers into steps.
//
// The goroutine that reads a link also writes the journal, between two steps. Waking
// the file's own goroutine for each batch would cost a tenth of the grants. The link
// gets another reader if the disk keeps this one.
type linkHandler struct {
	*driver
	log   *slog.Logger
	write func() // does the file's jobs
}

// inboxes hold decoded packets, so that decoding needs neither the node's lock
// nor fresh memory for the parts that the core does not keep.
var inboxes = sync.Pool{New: func() any { return new(protocol.Inbox) }}

func (h linkHandler) LinkUp(link *peer.Link) {
	h.step(func() {
		h.world.links[link.Peer] = link
		h.core.LinkUp(link.Peer)
	})
}

func (h linkHandler) Frames(link *peer.Link, frames [][]byte) (work func()) {
	inbox := inboxes.Get().(*protocol.Inbox)
	for _, frame := range frames {
		if err := inbox.Add(frame); err != nil {
			h.log.Error("a peer sent a packet that cannot be read", "peer", link.Peer, "err", err)
			link.Close()
			return nil
		}
	}
	out := h.takeTurn(false, func() {
		for i := range inbox.Packets {
			h.core.Receive(link.Peer, &inbox.Packets[i])
		}
		h.world.inboxes = append(h.world.inboxes, inbox)
	})
	if out != nil {
		out.file = nil // this goroutine writes to it next
		out.send()
	}
	if h.world.file.Due() {
		return h.write
	}
	return nil
}

func (h linkHandler) LinkDown(link *peer.Link, why error) {
	h.step(func() {
		delete(h.world.links, link.Peer)
		h.core.LinkDown(link.Peer)
	})
	h.log.Debug("link down", "peer", link.Peer, "why", why)
}
