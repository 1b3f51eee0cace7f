package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	magic = "lockd\x00"

	// A lost SYN is sent again only after a second, so a new dial is no slower.
	dialTimeout      = time.Second
	handshakeTimeout = 3 * time.Second
)

// Kind says what a connection is for.
type Kind uint8

// The kinds of connection.
const (
	Knock Kind = iota + 1 // the handshake and nothing more
	Gossip
	Raft
	Query
	link
	Vitals
)

// Dial connects to a node whose contact is known.
func (p *Port) Dial(ctx context.Context, id wire.NodeID, kind Kind) (net.Conn, error) {
	contact, ok := p.Contact(id)
	if !ok {
		return nil, fmt.Errorf("the address of node %v is not known", id)
	}
	conn, _, err := p.DialAddr(ctx, contact.Addr, id, kind)
	return conn, err
}

// DialAddr connects to an address. Unless id is 0, the node with this id must
// answer. It returns the answer, if there was one, even with an error.
func (p *Port) DialAddr(ctx context.Context, addr netip.AddrPort, id wire.NodeID, kind Kind) (net.Conn, Hello, error) {
	s, answer, err := p.greet(ctx, addr, id, kind)
	if err == nil {
		err = p.finishCall(s, answer)
	}
	if err != nil {
		p.complaints.failedHandshake(addr.Addr().String(), err)
		return nil, answer, err
	}
	return s, answer, nil
}

// hello returns what this node says of itself to another.
func (p *Port) hello(other wire.NodeID) Hello {
	return Hello{
		Versions: spoken, From: p.self, Cluster: p.config.Dir.Identity().Cluster,
		Process: p.process, Uptime: time.Since(p.opened), Status: p.config.Guard.Status(other),
	}
}

// greet dials an address and trades hellos, without acting on the answer.
func (p *Port) greet(ctx context.Context, addr netip.AddrPort, id wire.NodeID, kind Kind) (_ *peerConn, answer Hello, err error) {
	if !p.config.Alive() {
		return nil, answer, errHung
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, answer, err
	}
	s := p.track(conn)
	keepOpen := context.AfterFunc(ctx, func() { s.socket.Close() })
	defer func() {
		keepOpen()
		if err != nil {
			s.Close()
		}
	}()
	// Dialling a free port of this machine can connect a socket to itself.
	if conn.LocalAddr().String() == conn.RemoteAddr().String() {
		return nil, answer, errOtherNode
	}
	if err := p.secure(s, tls.Client); err != nil {
		return nil, answer, err
	}
	callee, _ := p.Contact(id)
	s.call = p.hello(id)
	s.call.Kind, s.call.To, s.call.ToName, s.call.ToAddr = kind, id, callee.Name, addr
	if err := WriteMessage(s, s.call); err != nil {
		return nil, answer, err
	}
	answer, err = s.readHello()
	return s, answer, err
}

// finishCall acts on the answer to a call. After an error s is closed.
func (p *Port) finishCall(s *peerConn, answer Hello) (err error) {
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	switch {
	case answer.Verdict != "":
		p.config.Guard.TurnedAway(answer)
		return answer.Verdict
	case s.call.To != 0 && answer.From.ID != s.call.To:
		return errOtherNode
	}
	if err := cmp.Or(p.admit(answer), bothCleared(s.call, answer)); err != nil {
		return err
	}
	if s.call.Kind == link {
		// A node that wakes from a pause finds calls that were given up long
		// ago. This byte tells it which one may replace the current link.
		if _, err := s.Write([]byte{0}); err != nil {
			return err
		}
	}
	p.met(s, answer)
	return s.SetDeadline(time.Time{})
}

// answer is the other end of DialAddr.
func (p *Port) answer(conn net.Conn) (*peerConn, error) {
	s := p.track(conn)
	if err := p.respond(s); err != nil {
		s.Close()
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		p.complaints.failedHandshake(host, err)
		return nil, err
	}
	p.met(s, s.call)
	return s, nil
}

func (p *Port) respond(s *peerConn) (err error) {
	if err := p.secure(s, tls.Server); err != nil {
		return err
	}
	s.call, err = s.readHello()
	if err == nil {
		err = p.receive(s.call)
	} else if !errors.As(err, &refusal{}) {
		return err
	}
	// A refused caller is answered too, so that it can say why in its own log.
	answer := p.hello(s.call.From.ID)
	answer.Verdict, _ = errors.AsType[Verdict](err)
	switch {
	case answer.Verdict == RolledBack:
		p.Learn(s.call.From) // it may have moved, and will be asked how it stands
	case answer.Verdict == Copy:
		p.complaints.logOnce("turned away a copy of a running node's data directory", s.call.From.Addr.String(),
			fmt.Errorf("%q has the id of node %v: empty its directory", s.call.From.Name, s.call.From.ID))
	case errors.Is(err, errNotCleared):
		answer.Status.Cleared = false // or the caller would go on
	}
	sent := WriteMessage(s, answer)
	if err := cmp.Or(err, sent, bothCleared(s.call, answer)); err != nil {
		return err
	}
	if s.call.Kind == link {
		if _, err := io.ReadFull(s, make([]byte, 1)); err != nil {
			return err
		}
	}
	return s.SetDeadline(time.Time{})
}

// readHello reads the other end's hello, and settles the version.
func (s *peerConn) readHello() (other Hello, err error) {
	if err := ReadMessage(s, &other); err != nil {
		return other, err
	}
	if other.From.ID == 0 || !other.From.Addr.IsValid() {
		return other, errors.New("the handshake names no node")
	}
	s.process = other.Process
	s.version, err = spoken.common(other.Versions)
	return other, err
}

// secure trades preambles in the clear, and then starts TLS if there are
// secrets. The preamble only explains a mismatch: versions are agreed on later.
func (p *Port) secure(s *peerConn, side func(net.Conn, *tls.Config) *tls.Conn) error {
	ours := append([]byte(magic), preambleVersion, 0)
	if p.keys.tls != nil {
		ours[len(magic)+1] = 1
	}
	if err := s.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if _, err := s.Write(ours); err != nil {
		return err
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(s, theirs); err != nil {
		return err
	}
	switch {
	case string(theirs[:len(magic)]) != magic:
		return errNotLockd
	case theirs[len(magic)] != preambleVersion:
		return spoken.mismatch(versions{Min: int(theirs[len(magic)]), Max: int(theirs[len(magic)])})
	case theirs[len(magic)+1] != ours[len(magic)+1]:
		return refusal{errors.New("only one of the two nodes has a cluster secret: give both the same one")}
	}
	if p.keys.tls != nil {
		s.Conn = side(s.socket, p.keys.tls)
	}
	return nil
}

// WriteMessage sends a small value as JSON, behind its length.
func WriteMessage(w io.Writer, value any) error {
	body, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	}
	return err
}

// ReadMessage reads what WriteMessage sent, and not a byte more.
func ReadMessage(r io.Reader, value any) error {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, value)
}
