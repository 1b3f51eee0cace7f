package replica

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Backup is a node's side of the journals of the homes that it backs up.
type Backup struct {
	cluster *cluster.State
	disk    *Disk
	homes   []*backedUp
}

// backedUp is one home's batches that have not been acknowledged, oldest first.
type backedUp struct {
	home                wire.NodeID
	position            uint64 // of its last record
	unwritten, unsynced []placed
	written, synced     uint64 // the batches last acknowledged
}

// placed is a batch, and the position that the disk must reach for it.
type placed struct{ batch, position uint64 }

// NewBackup returns a Backup that has acknowledged nothing.
func NewBackup(c *cluster.State, disk *Disk) *Backup { return &Backup{cluster: c, disk: disk} }

// Append takes a home's batch of the view that is being served.
func (b *Backup) Append(home wire.NodeID, m *protocol.Message) {
	i := slices.IndexFunc(b.homes, func(h *backedUp) bool { return h.home == home })
	if i < 0 {
		i, b.homes = len(b.homes), append(b.homes, &backedUp{home: home})
	}
	h := b.homes[i]
	if !m.Record.Empty() {
		b.disk.Keep(m.Record)          //plant:skip backup-keeps-nothing
		h.position = b.disk.Position() //plant:skip ack-before-the-write
	}
	h.unwritten = append(h.unwritten, placed{m.Record.Batch, h.position})
	if m.Sync {
		b.disk.Sync()
		h.unsynced = append(h.unsynced, placed{m.Record.Batch, h.position})
	}
}

// Acknowledge tells each home how far its batches have come.
func (b *Backup) Acknowledge() {
	for _, h := range b.homes {
		written, synced := h.written, h.synced
		h.unwritten, h.written = pass(h.unwritten, h.written, b.disk.Written)
		h.unsynced, h.synced = pass(h.unsynced, h.synced, b.disk.Synced)
		if h.written != written || h.synced != synced {
			b.cluster.Links.Send(h.home, protocol.Message{Kind: protocol.KindAck, View: b.cluster.View(), Written: h.written, Synced: h.synced})
		}
	}
}

// pass drops the batches that the disk has reached, and returns the last of them.
func pass(batches []placed, last uint64, reached func(position uint64) bool) ([]placed, uint64) {
	passed := 0
	for ; passed < len(batches) && reached(batches[passed].position); passed++ {
		last = batches[passed].batch
	}
	return slices.Delete(batches, 0, passed), last
}

// Stop ends the view. Nothing more of it is acknowledged, so no home that this node
// backs up can answer another call in it.
func (b *Backup) Stop() { b.homes = nil }
