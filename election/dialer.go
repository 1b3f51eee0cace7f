package election

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// raftDialer makes and accepts Raft's connections, on the cluster port.
type raftDialer struct {
	ctx      context.Context
	port     *peer.Port
	maySend  func() error
	loopback chan net.Conn // this node's calls to itself
}

var _ raft.StreamLayer = (*raftDialer)(nil)

func newRaftDialer(ctx context.Context, port *peer.Port, maySend func() error) *raftDialer {
	return &raftDialer{ctx: ctx, port: port, maySend: maySend, loopback: make(chan net.Conn)}
}

func (d *raftDialer) Accept() (net.Conn, error) {
	select {
	case conn := <-d.port.Incoming(peer.Raft):
		return guardedConn{conn, d.maySend}, nil
	case conn := <-d.loopback:
		return conn, nil
	case <-d.ctx.Done():
		return nil, ErrClosed
	}
}

func (d *raftDialer) Dial(addr raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id := peer.ParseID(string(addr))
	if id == d.port.Self().ID {
		return d.dialSelf(), nil
	}
	conn, err := d.port.Dial(d.ctx, id, peer.Raft)
	if err != nil {
		return nil, err
	}
	return guardedConn{conn, d.maySend}, nil
}

func (d *raftDialer) dialSelf() net.Conn {
	near, far := net.Pipe()
	context.AfterFunc(d.ctx, func() { near.Close() })
	select {
	case d.loopback <- far:
	case <-d.ctx.Done():
	}
	return near
}

func (d *raftDialer) Addr() net.Addr { return nodeAddr(d.port.Self().ID) }

// Close leaves the listener to the port.
func (*raftDialer) Close() error { return nil }

// guardedConn asks before each write. Every call and every answer that Raft
// sends to another node passes through one.
type guardedConn struct {
	net.Conn
	maySend func() error
}

func (c guardedConn) Write(data []byte) (int, error) {
	if err := c.maySend(); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

type nodeAddr wire.NodeID

func (nodeAddr) Network() string  { return "lockd" }
func (a nodeAddr) String() string { return wire.NodeID(a).String() }
