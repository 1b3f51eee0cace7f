package election

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	callTimeout       = 5 * time.Second
	retryPause        = 100 * time.Millisecond
	pooledConnections = 3
	maxCallBytes      = 1 << 20
)

// transport carries Raft through the cluster port.
//
// After failed calls Raft leaves a follower alone for up to ten seconds, during
// which a node that has come back cannot help commit. So calls to a follower do
// not fail while this node leads: they wait for it. To Raft that is a slow
// network, which it is safe on.
type transport struct {
	*raft.NetworkTransport
	dialer    *raftDialer
	consensus *consensus
	changed   *signal
	delays    func() delays

	mu         sync.Mutex
	matched    map[wire.NodeID]uint64     // the last entry that each follower confirmed
	heartbeats map[wire.NodeID]*heartbeat // the last one sent to each
}

// heartbeat is a call that goes on after Raft has been told that it succeeded.
type heartbeat struct {
	term  uint64
	since time.Time // when the follower was first left owing an answer
	done  chan struct{}
	err   error // set before done is closed
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(dialer *raftDialer, consensus *consensus, changed *signal, delays func() delays, logger hclog.Logger) *transport {
	return &transport{
		dialer: dialer, consensus: consensus, changed: changed, delays: delays,
		matched: map[wire.NodeID]uint64{}, heartbeats: map[wire.NodeID]*heartbeat{},
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: dialer, Logger: logger, Timeout: callTimeout, MaxPool: pooledConnections,
			MaxRPCsInFlight:         1, // a pipeline would bypass AppendEntries
			MsgpackUseNewTimeFormat: true,
		}),
	}
}

// SetHeartbeatHandler ignores Raft's shortcut for heartbeats, so they go through
// its main loop as every other call does. A node whose loop is stuck then answers
// none, and no heartbeat changes the term in the middle of another step.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	follower := peer.ParseID(string(id))
	if request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0 {
		*response = raft.AppendEntriesResponse{Term: request.Term}
		return t.beat(follower, *request)
	}
	// Raft batches by count. Too many bytes for one call's time would fail for ever.
	for part, rest := *request, request.Entries; ; {
		count := fitting(rest, maxCallBytes)
		part.Entries, rest = rest[:count], rest[count:]
		end := part.PrevLogEntry + uint64(count)
		part.LeaderCommitIndex = min(request.LeaderCommitIndex, end)
		if err := t.append(follower, &part, response); err != nil || !response.Success {
			return err
		}
		t.noteMatch(follower, end)
		if len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = end, part.Entries[count-1].Term
	}
}

// fitting returns how many entries fit in so many bytes. The first always does.
func fitting(entries []*raft.Log, bytes int) int {
	for i, entry := range entries {
		bytes -= len(entry.Data)
		if bytes < 0 {
			return max(i, 1)
		}
	}
	return len(entries)
}

func (t *transport) append(follower wire.NodeID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	return t.insist(follower, request.Term, func() error {
		if t.consensus.resigned.Load() == request.Term {
			return errWithdrawn
		}
		return t.NetworkTransport.AppendEntries(serverID(follower), serverAddress(follower), request, response)
	})
}

// beat stretches the leader's lease, which Raft cannot change: until an election
// timeout has passed, a heartbeat counts as answered. The lease only
// decides when a leader that is cut off gives up. Nothing is read or committed
// on the strength of it.
func (t *transport) beat(follower wire.NodeID, request raft.AppendEntriesRequest) error {
	t.mu.Lock()
	h := t.heartbeats[follower]
	if h == nil || h.term != request.Term || isClosed(h.done) {
		since := time.Now()
		if h != nil && h.term == request.Term && h.err != nil {
			since = h.since
		}
		h = &heartbeat{term: request.Term, since: since, done: make(chan struct{})}
		t.heartbeats[follower] = h
		go func() {
			defer close(h.done)
			h.err = t.append(follower, &request, &raft.AppendEntriesResponse{})
		}()
	}
	t.mu.Unlock()
	// The delays can grow meanwhile, as a slow disk is found out.
	for time.Since(h.since) > raftTimeout+t.delays().election() {
		select {
		case <-h.done:
			return h.err
		case <-time.After(raftTimeout / 4):
		}
	}
	return nil
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// InstallSnapshot cannot be repeated, as it uses up data. It waits until the
// follower answers instead.
func (t *transport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	follower := peer.ParseID(string(id))
	err := t.insist(follower, request.Term, func() error {
		conn, err := t.dialer.port.Dial(t.dialer.ctx, follower, peer.Knock)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	return t.NetworkTransport.InstallSnapshot(id, addr, request, response, data)
}

func (t *transport) RequestVote(id raft.ServerID, addr raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return pastStaleConnections(func() error { return t.NetworkTransport.RequestVote(id, addr, request, response) })
}

func (t *transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return pastStaleConnections(func() error { return t.NetworkTransport.RequestPreVote(id, addr, request, response) })
}

func (t *transport) TimeoutNow(id raft.ServerID, addr raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return pastStaleConnections(func() error { return t.NetworkTransport.TimeoutNow(id, addr, request, response) })
}

// insist repeats a call for as long as this node leads follower in term.
func (t *transport) insist(follower wire.NodeID, term uint64, call func() error) error {
	ctx := t.dialer.ctx
	for {
		changed := t.changed.next()
		err := pastStaleConnections(call)
		if err == nil {
			return nil
		}
		sleep(ctx, retryPause, changed)
		if _, member := t.consensus.servers()[follower]; !member || !t.consensus.leads(term) || ctx.Err() != nil {
			return err
		}
	}
}

// pastStaleConnections repeats a call that picked from the pool a connection
// which the port had closed along with its link.
func pastStaleConnections(call func() error) error {
	err := call()
	for tries := 0; tries < pooledConnections && errors.Is(err, net.ErrClosed); tries++ {
		err = call()
	}
	return err
}

func (t *transport) noteMatch(follower wire.NodeID, index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.matched[follower] = index
}

func (t *transport) matchOf(follower wire.NodeID) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.matched[follower]
}
