package peer

import (
	"net"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/rawio"
)

// socket is a TCP connection that its port can close.
type socket struct {
	net.Conn
	port *Port

	// Set by the handshake, under port.mu.
	peer wire.NodeID
	kind Kind

	// out takes over writing once the socket carries a link. It lies below TLS,
	// so that an encrypted Send does not block or change goroutine either.
	out *sendQueue
}

func (s *socket) Write(data []byte) (int, error) {
	if s.out != nil {
		return s.out.Write(data)
	}
	return s.Conn.Write(data)
}

func (s *socket) Close() error {
	s.port.mu.Lock()
	delete(s.port.sockets, s)
	s.port.mu.Unlock()
	return s.Conn.Close()
}

// peerConn is a connection to another node: a socket, or TLS over it.
type peerConn struct {
	net.Conn
	socket *socket

	// Set by the handshake.
	call    Hello  // the caller's, whichever end that is
	process uint64 // the other end's
	version int    // of the peer protocol
}

// Close skips TLS's farewell, which can block on a dead peer.
func (s *peerConn) Close() error { return s.socket.Close() }

func (p *Port) track(conn net.Conn) *peerConn {
	s := &socket{Conn: rawio.Conn(conn), port: p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		conn.Close()
	} else {
		p.sockets[s] = struct{}{}
	}
	return &peerConn{Conn: s, socket: s}
}

// Isolate ends every link, and every other connection that is past its handshake.
func (p *Port) Isolate() { p.hangUp(func(s *socket) bool { return s.kind > Knock }) }

// hangUp closes the sockets that match.
func (p *Port) hangUp(match func(*socket) bool) {
	var matched []*socket
	p.mu.Lock()
	for s := range p.sockets {
		if match(s) {
			matched = append(matched, s)
		}
	}
	p.mu.Unlock()
	for _, s := range matched {
		s.Close()
	}
}
