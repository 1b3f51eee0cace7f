package election

import (
	"context"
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
)

// transport carries Raft through the cluster port.
//
// After failed calls Raft leaves a follower alone for up to ten seconds, during
// which a node that has come back cannot help commit. So calls to a follower do
// not fail while this node leads: they wait for it. To Raft that is a slow
// network, which it is safe on.
type transport struct {
	*raft.NetworkTransport
	cluster *Cluster

	mu      sync.Mutex
	matched map[wire.NodeID]uint64 // the last entry that each follower confirmed
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(c *Cluster, logger hclog.Logger) *transport {
	return &transport{
		cluster: c,
		matched: map[wire.NodeID]uint64{},
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: streams{c, make(chan net.Conn)}, Logger: logger, Timeout: callTimeout, MaxPool: pooledConnections,
			MaxRPCsInFlight:         1, // a pipeline would bypass AppendEntries
			MsgpackUseNewTimeFormat: true,
		}),
	}
}

func (t *transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	follower := peer.ParseID(string(id))
	err := t.insist(follower, request.Term, func() error {
		return t.NetworkTransport.AppendEntries(id, addr, request, response)
	})
	if last := request.PrevLogEntry + uint64(len(request.Entries)); err == nil && response.Success && last > 0 {
		t.mu.Lock()
		t.matched[follower] = last
		t.mu.Unlock()
	}
	return err
}

// InstallSnapshot cannot be repeated, as it uses up data. It waits until the
// follower answers instead.
func (t *transport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	follower := peer.ParseID(string(id))
	err := t.insist(follower, request.Term, func() error {
		conn, err := t.cluster.port.Dial(t.cluster.ctx, follower, peer.Knock)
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
	c := t.cluster
	for {
		changed := c.changed.next()
		err := pastStaleConnections(call)
		if err == nil {
			return nil
		}
		c.pause(retryPause, changed)
		if _, member := c.servers()[follower]; !member || !c.leads(term) || c.ctx.Err() != nil {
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

func (t *transport) matchOf(follower wire.NodeID) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.matched[follower]
}

// streams is the cluster port as Raft's stream layer.
type streams struct {
	cluster  *Cluster
	loopback chan net.Conn // this node's calls to itself
}

func (s streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.cluster.port.Streams(peer.Raft):
		return conn, nil
	case conn := <-s.loopback:
		return conn, nil
	case <-s.cluster.ctx.Done():
		return nil, ErrClosed
	}
}

func (s streams) Dial(addr raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	c := s.cluster
	if id := peer.ParseID(string(addr)); id != c.self {
		return c.port.Dial(c.ctx, id, peer.Raft)
	}
	near, far := net.Pipe()
	context.AfterFunc(c.ctx, func() { near.Close() })
	select {
	case s.loopback <- far:
	case <-c.ctx.Done():
	}
	return near, nil
}

func (s streams) Addr() net.Addr { return nodeAddr(s.cluster.self) }

// Close leaves the listener to the port.
func (streams) Close() error { return nil }

type nodeAddr wire.NodeID

func (nodeAddr) Network() string  { return "lockd" }
func (a nodeAddr) String() string { return wire.NodeID(a).String() }
