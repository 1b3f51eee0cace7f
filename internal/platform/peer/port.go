package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
)

const maxHandshakes = 512 // connections that have yet to say who they are

// Config is what a Port is opened with.
type Config struct {
	Dir       *datadir.Dir
	Name, URL string
	// Bind is the address to listen on, and Advertise where others reach it.
	Bind, Advertise string
	// Secrets guard the port. It speaks with the first and accepts them all.
	Secrets []string
	Logger  *slog.Logger
	Links   Handler
	Guard   Guard

	// OnChange is called when a contact or a link changes. OnExit is called
	// when a link has ended and the peer's port then refuses connections: its
	// process is gone. Both are optional, and must not block.
	OnChange func()
	OnExit   func(wire.NodeID)
	// Alive is optional too, and must not block. While it says no, the port
	// sends no heartbeats, and makes and takes no calls.
	Alive func() bool
}

// Port is a node's cluster port.
type Port struct {
	config   Config
	self     Contact
	process  uint64
	opened   time.Time
	keys     keys
	tcp      net.Listener
	udp      *net.UDPConn
	incoming map[Kind]chan net.Conn

	ctx        context.Context // ends on Close
	cancel     context.CancelFunc
	running    sync.WaitGroup
	complaints *complaints

	mu      sync.Mutex
	remotes map[wire.NodeID]*remote
	banned  map[wire.NodeID]bool
	sockets map[*socket]struct{}
}

// Listen binds the port. Nothing is accepted or dialled until Serve.
func Listen(config Config) (*Port, error) {
	keys, err := deriveKeys(config.Secrets)
	if err != nil {
		return nil, err
	}
	if len(config.Name)+len(config.URL) > maxDescription {
		return nil, fmt.Errorf("the node's name and URL are longer than %d bytes together: shorten them", maxDescription)
	}
	tcp, udp, err := bind(config.Bind)
	if err != nil {
		return nil, fmt.Errorf("open the cluster port: %w", err)
	}
	addr, err := advertised(config.Advertise, tcp.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, errors.Join(err, tcp.Close(), udp.Close())
	}
	if config.OnChange == nil {
		config.OnChange = func() {}
	}
	if config.Alive == nil {
		config.Alive = func() bool { return true }
	}
	if config.OnExit == nil {
		config.OnExit = func(wire.NodeID) {}
	}
	p := &Port{
		config: config, process: rand.Uint64(), opened: time.Now(), keys: keys, tcp: tcp, udp: udp,
		self:     Contact{ID: config.Dir.ID, Name: config.Name, URL: config.URL, Addr: addr},
		incoming: map[Kind]chan net.Conn{Gossip: make(chan net.Conn), Raft: make(chan net.Conn), Query: make(chan net.Conn), Vitals: make(chan net.Conn)},
		remotes:  map[wire.NodeID]*remote{},
		sockets:  map[*socket]struct{}{},
	}
	p.complaints = newComplaints(config.Logger)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

// Self returns how other nodes know this one.
func (p *Port) Self() Contact { return p.self }

// Incoming delivers the connections of one kind that other nodes open.
func (p *Port) Incoming(kind Kind) <-chan net.Conn { return p.incoming[kind] }

// Serve starts to accept connections.
func (p *Port) Serve() {
	handshakes := make(chan struct{}, maxHandshakes)
	p.running.Go(func() {
		for p.ctx.Err() == nil {
			conn, err := p.tcp.Accept()
			if err != nil {
				if p.ctx.Err() == nil {
					p.complaints.logOnce("cannot accept connections from other nodes", "", err)
				}
				sleep(p.ctx, 20*time.Millisecond, nil)
				continue
			}
			if !p.config.Alive() {
				conn.Close()
				continue
			}
			select {
			case handshakes <- struct{}{}:
				p.running.Go(func() {
					s, err := p.answer(conn)
					<-handshakes
					if err == nil {
						p.route(s)
					}
				})
			default:
				conn.Close()
			}
		}
	})
}

func (p *Port) route(s *peerConn) {
	if s.call.Kind == link {
		p.carry(s, s.call.From.ID)
		return
	}
	if incoming, ok := p.incoming[s.call.Kind]; ok {
		select {
		case incoming <- s:
			return
		case <-p.ctx.Done():
		}
	}
	s.Close()
}

// Close ends every connection, and returns after the handler's last call.
func (p *Port) Close() error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	// The listener goes first, so that a peer who sees its link end is refused.
	err := errors.Join(p.tcp.Close(), p.udp.Close())
	p.hangUp(func(*socket) bool { return true })
	p.running.Wait()
	return err
}

// sleep waits for d to pass, for a signal, or for ctx to end.
func sleep(ctx context.Context, d time.Duration, signal <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
}

func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
