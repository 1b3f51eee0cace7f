package election

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// campaignStagger is how long each survivor leaves to the one before it, whose
// log may be too short to win.
const campaignStagger = 60 * time.Millisecond

// ErrNoSuccessor means that no other voter can be reached to take over.
var ErrNoSuccessor = errors.New("no other voter is reachable")

// race is what this node has seen of elections.
type race struct {
	// lastLeader outlasts Raft's own note, which any call for votes erases.
	lastLeader atomic.Uint32
	// rivalTerm is that of the last candidate whose log was long enough for our
	// vote. To campaign while that vote is being written would unseat it.
	rivalTerm atomic.Uint64
}

// observe runs inside Raft, and keeps every observation from being queued.
func (c *Cluster) observe(o *raft.Observation) bool {
	switch seen := o.Data.(type) {
	case raft.LeaderObservation:
		if id := peer.ParseID(string(seen.LeaderID)); id != 0 {
			c.race.lastLeader.Store(uint32(id))
		}
	case raft.RequestVoteRequest:
		if seen.LastLogIndex >= o.Raft.LastIndex() {
			c.race.rivalTerm.Store(seen.Term)
		}
	}
	c.changed.raise()
	return false
}

// StepDown hands the leadership to a voter, or to the best one if to is 0.
func (c *Cluster) StepDown(ctx context.Context, to wire.NodeID) error {
	if c.raft.State() != raft.Leader {
		return ErrNotLeader
	}
	// Left to itself, Raft would pick by log position alone, even a dead node.
	var successor wire.NodeID
	for _, id := range c.linked(c.voters()) {
		if id != c.self && (to == 0 || to == id) && (successor == 0 || c.transport.matchOf(id) > c.transport.matchOf(successor)) {
			successor = id
		}
	}
	if successor == 0 {
		return fmt.Errorf("hand over the leadership: %w", ErrNoSuccessor)
	}
	return c.await(ctx, c.raft.LeadershipTransferToServer(serverID(successor), serverAddress(successor)))
}

func (c *Cluster) noteExit(id wire.NodeID) {
	select {
	case c.exits <- id:
	default: // Raft's timeouts will do
	}
}

// succeed replaces a leader whose process is gone. The survivors take turns by
// id, so that they do not split the vote.
func (c *Cluster) succeed() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case gone := <-c.exits:
			if gone == wire.NodeID(c.race.lastLeader.Load()) {
				c.takeTurn(gone)
			}
		}
	}
}

func (c *Cluster) takeTurn(gone wire.NodeID) {
	voters := c.voters()
	survivors := c.linked(voters)
	turn := slices.Index(survivors, c.self)
	if turn < 0 || 2*len(survivors) <= len(voters) {
		return
	}
	c.pause(time.Duration(turn)*campaignStagger, nil)
	if c.race.isOpen(gone, c.leader(), c.raft.CurrentTerm()) && c.raft.State() == raft.Follower && !c.port.Linked(gone) {
		c.campaign()
	}
}

// isOpen reports whether nobody has succeeded gone, or is about to.
func (r *race) isOpen(gone, leader wire.NodeID, term uint64) bool {
	rival := r.rivalTerm.Load()
	return leader == gone && rival <= term || leader == 0 && rival < term
}

// campaign starts an election now, as if a leader had handed over to this node.
// Voters then answer even though they still believe in another leader.
func (c *Cluster) campaign() {
	request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	if err := c.transport.TimeoutNow(serverID(c.self), serverAddress(c.self), request, &raft.TimeoutNowResponse{}); err != nil {
		c.log.Debug("cannot campaign early", "reason", err)
	}
}
