package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

// succession replaces a leader sooner than Raft's timeouts would.
type succession struct {
	consensus *consensus
	roster    *roster
	transport *transport
	delays    func() delays
	changed   *signal
	log       *slog.Logger
	race      race
}

// observe runs inside Raft, and keeps every observation from being queued.
func (s *succession) observe(o *raft.Observation) bool {
	switch seen := o.Data.(type) {
	case raft.LeaderObservation:
		if id := peer.ParseID(string(seen.LeaderID)); id != 0 {
			s.race.lastLeader.Store(uint32(id))
		}
	case raft.RequestVoteRequest:
		if seen.LastLogIndex >= o.Raft.LastIndex() {
			s.race.rivalTerm.Store(seen.Term)
		}
	}
	s.changed.raise()
	return false
}

// StepDown hands the leadership to a voter, or to the best one if to is 0. If
// Raft is too stuck to do so, the node falls silent and the others elect one.
func (c *Cluster) StepDown(ctx context.Context, to wire.NodeID) error {
	outcome := make(chan error, 1)
	go func() { outcome <- c.succession.stepDown(c.ctx, to) }() // it goes on if the caller leaves
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *succession) stepDown(ctx context.Context, to wire.NodeID) error {
	term := s.consensus.raft.CurrentTerm()
	if !s.consensus.leads(term) {
		return ErrNotLeader
	}
	successor := s.successor(to)
	if successor == 0 {
		return fmt.Errorf("hand over the leadership: %w", ErrNoSuccessor)
	}
	// Unless it is stuck, Raft answers within two election timeouts.
	ctx, cancel := context.WithTimeout(ctx, 3*(raftTimeout+s.delays().election()))
	defer cancel()
	err := await(ctx, s.consensus.raft.LeadershipTransferToServer(serverID(successor), serverAddress(successor)))
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && s.consensus.leads(term) {
		s.consensus.resigned.Store(term)
		s.changed.raise()
		return nil
	}
	return err
}

// successor picks the voter with the most of the log. Left to itself, Raft
// would pick by that alone, even a dead node.
func (s *succession) successor(wanted wire.NodeID) (best wire.NodeID) {
	for _, id := range s.roster.present(s.consensus.voters()) {
		eligible := id != s.roster.self() && (wanted == 0 || wanted == id)
		if eligible && (best == 0 || s.transport.matchOf(id) > s.transport.matchOf(best)) {
			best = id
		}
	}
	return best
}

func (c *Cluster) noteExit(id wire.NodeID) {
	select {
	case c.exits <- id:
	default: // Raft's timeouts will do
	}
}

// run replaces a leader whose process is gone. The survivors take turns by id,
// so that they do not split the vote.
func (s *succession) run(ctx context.Context, exits <-chan wire.NodeID) {
	for {
		select {
		case <-ctx.Done():
			return
		case gone := <-exits:
			if gone == wire.NodeID(s.race.lastLeader.Load()) {
				s.takeTurn(ctx, gone)
			}
		}
	}
}

func (s *succession) takeTurn(ctx context.Context, gone wire.NodeID) {
	voters := s.consensus.voters()
	survivors := s.roster.present(voters)
	turn := slices.Index(survivors, s.roster.self())
	if turn < 0 || 2*len(survivors) <= len(voters) {
		return
	}
	sleep(ctx, time.Duration(turn)*(campaignStagger+s.delays().election()), nil)
	node := s.consensus.raft
	if s.race.isOpen(gone, s.consensus.leader(), node.CurrentTerm()) && node.State() == raft.Follower && !s.roster.isPresent(gone) {
		s.campaign()
	}
}

// isOpen reports whether nobody has succeeded gone, or is about to.
func (r *race) isOpen(gone, leader wire.NodeID, term uint64) bool {
	rival := r.rivalTerm.Load()
	return leader == gone && rival <= term || leader == 0 && rival < term
}

// campaign starts an election now, as if a leader had handed over to this node.
// Voters then answer even though they still believe in another leader.
func (s *succession) campaign() {
	self := s.roster.self()
	request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	if err := s.transport.TimeoutNow(serverID(self), serverAddress(self), request, &raft.TimeoutNowResponse{}); err != nil {
		s.log.Debug("cannot campaign early", "reason", err)
	}
}
