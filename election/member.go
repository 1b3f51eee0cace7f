package election

import (
	"context"
	"log/slog"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// member is what the parts that decide on membership share: this node's port and
// its Raft. It decides nothing itself.
type member struct {
	*consensus
	ctx     context.Context // ends on Close
	changed *signal
	self    wire.NodeID
	log     *slog.Logger
	port    *peer.Port
}

// linked returns those of ids that this node can talk to, itself included.
func (m *member) linked(ids []wire.NodeID) []wire.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id wire.NodeID) bool { return !m.port.Linked(id) })
}

// commit appends an entry to Raft's log, and returns what came of applying it.
func (c *consensus) commit(ctx context.Context, kind byte, body []byte) (any, error) {
	future := c.raft.Apply(append([]byte{kind}, body...), 0)
	if err := await(ctx, future); err != nil {
		return nil, err
	}
	return future.Response(), nil
}

// except returns ids without one of them.
func except(ids []wire.NodeID, id wire.NodeID) []wire.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(other wire.NodeID) bool { return other == id })
}

func isMajority(count, of int) bool { return 2*count > of }
