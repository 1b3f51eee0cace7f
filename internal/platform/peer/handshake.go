package peer

import (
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
	"github.com/lockd/lockd/internal/platform/datadir"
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

// hello is what each end says of itself, the caller first. A field that the
// reader does not know is ignored.
type hello struct {
	Versions versions          `json:"versions"`
	From     Contact           `json:"from"`
	Cluster  datadir.ClusterID `json:"cluster"`
	Kind     Kind              `json:"kind,omitempty"`
	To       wire.NodeID       `json:"to,omitempty"` // 0 is whoever answers
	ToName   string            `json:"to_name,omitempty"`
	Removed  bool              `json:"removed,omitempty"` // the sender has banned the receiver
}

var (
	errOtherNode = errors.New("another node has that address now")
	errBanned    = errors.New("that node was removed from the cluster")
	errRemoved   = refusal{errors.New("this node was removed from the cluster: stop it, or empty its data directory to join as a new node")}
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

// DialAddr connects to an address, and says who answered. Unless id is 0, that
// must be the node with this id.
func (p *Port) DialAddr(ctx context.Context, addr netip.AddrPort, id wire.NodeID, kind Kind) (net.Conn, Contact, error) {
	if !p.config.Alive() {
		return nil, Contact{}, errHung
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, Contact{}, err
	}
	s := p.track(conn)
	// Dialling a free port of this machine can connect a socket to itself.
	if conn.LocalAddr().String() == conn.RemoteAddr().String() {
		s.Close()
		return nil, Contact{}, errOtherNode
	}
	answer, err := p.call(s, id, kind)
	if err != nil {
		s.Close()
		p.complaints.failedHandshake(addr.Addr().String(), err)
		return nil, Contact{}, err
	}
	p.met(s, answer.From, kind)
	return s, answer.From, nil
}

func (p *Port) call(s *stream, id wire.NodeID, kind Kind) (answer hello, err error) {
	if err := p.secure(s, tls.Client); err != nil {
		return answer, err
	}
	callee, _ := p.Contact(id)
	if err := WriteMessage(s, hello{Versions: spoken, From: p.self, Cluster: p.config.Dir.Cluster(), Kind: kind, To: id, ToName: callee.Name}); err != nil {
		return answer, err
	}
	if err := ReadMessage(s, &answer); err != nil {
		return answer, err
	}
	s.version, err = spoken.common(answer.Versions)
	if err != nil {
		return answer, err
	}
	if id != 0 && answer.From.ID != id {
		return answer, errOtherNode
	}
	if err := p.admit(answer); err != nil {
		return answer, err
	}
	if kind == link {
		// A node that wakes from a pause finds calls that were given up long
		// ago. This byte tells it which one may replace the current link.
		if _, err := s.Write([]byte{0}); err != nil {
			return answer, err
		}
	}
	return answer, s.SetDeadline(time.Time{})
}

// answer is the other end of DialAddr.
func (p *Port) answer(conn net.Conn) (*stream, hello, error) {
	s := p.track(conn)
	caller, err := p.respond(s)
	if err != nil {
		s.Close()
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		p.complaints.failedHandshake(host, err)
		return nil, caller, err
	}
	p.met(s, caller.From, caller.Kind)
	return s, caller, nil
}

func (p *Port) respond(s *stream) (caller hello, err error) {
	if err := p.secure(s, tls.Server); err != nil {
		return caller, err
	}
	if err := ReadMessage(s, &caller); err != nil {
		return caller, err
	}
	verdict := errOtherNode
	s.version, err = spoken.common(caller.Versions)
	if err != nil {
		verdict = err
	} else if caller.To == 0 || caller.To == p.self.ID {
		verdict = p.admit(caller)
	} else if caller.ToName != "" && caller.ToName == p.self.Name {
		// The caller knew a node of this name at this address: this is that
		// node, wiped, and it belongs in the caller's cluster.
		if err := p.admit(caller); err != nil {
			verdict = err
		} else {
			p.Learn(caller.From)
		}
	}
	// A refused caller is answered too, so that it can say why in its own log.
	err = WriteMessage(s, hello{Versions: spoken, From: p.self, Cluster: p.config.Dir.Cluster(), Removed: errors.Is(verdict, errBanned)})
	if verdict != nil {
		return caller, verdict
	}
	if err == nil && caller.Kind == link {
		_, err = io.ReadFull(s, make([]byte, 1))
	}
	return caller, errors.Join(err, s.SetDeadline(time.Time{}))
}

// secure trades preambles in the clear, and then starts TLS if there are
// secrets. The preamble only explains a mismatch: nothing is negotiated.
func (p *Port) secure(s *stream, side func(net.Conn, *tls.Config) *tls.Conn) error {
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

// admit judges the other end's hello. A node without a cluster joins the first
// that it meets, and from then on cannot found another.
func (p *Port) admit(other hello) error {
	if other.From.ID == 0 || !other.From.Addr.IsValid() {
		return errors.New("the handshake names no node")
	}
	if other.From.ID == p.self.ID && other.From != p.self {
		return refusal{errors.New("it has this node's id, so one data directory is a copy of the other: empty the copy")}
	}
	cluster, err := p.config.Dir.Enlist(other.Cluster)
	switch {
	case err != nil:
		return refusal{err}
	case other.Cluster != 0 && other.Cluster != cluster:
		return refusal{fmt.Errorf("it belongs to cluster %v and this node to %v: correct --join, or empty the data directory of the node that should move", other.Cluster, cluster)}
	case other.Removed:
		return errRemoved
	case p.isBanned(other.From.ID):
		return errBanned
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
