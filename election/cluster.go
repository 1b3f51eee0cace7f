package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// Config is what a node joins or founds a cluster with.
type Config struct {
	Dir  *datadir.Dir
	Name string
	// Bind is the address of the cluster port, and Advertise where other nodes
	// reach it. URL is where clients reach the node.
	Bind, Advertise, URL string

	// Join lists cluster ports, which are tried for ever. A name may stand for
	// several addresses.
	Join []string
	// BootstrapExpect is how many nodes found a cluster. If it is 0, a node
	// with Join only joins, and one without founds a cluster alone.
	BootstrapExpect int
	// Secrets guard the port. The node speaks with the first and accepts all.
	Secrets []string
	Logger  *slog.Logger

	// Machine, Links and OnChange may be called before Start returns.
	Machine Machine
	Links   peer.Handler
	// OnChange is called from one goroutine, each time the standing changes.
	OnChange func(Standing)
	// Alive, if set, reports whether the node still works through its inputs.
	// While it says no, the other nodes hear nothing from this one. It is called
	// often, from any goroutine, and must not block.
	Alive func() bool

	diskFault func() error // for tests: see disk.fault
}

// Machine is the replicated state. Its methods are called from one goroutine.
// After a restart it is given its last snapshot and every later command again,
// so Apply must be deterministic and must not act on the world.
type Machine interface {
	Apply(command []byte) any
	MarshalBinary() ([]byte, error)
	UnmarshalBinary([]byte) error
}

// Errors of the calls that need the leader.
var (
	// ErrNotLeader means that nothing was written.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrClosed leaves the outcome unknown, as every other error does.
	ErrClosed = errors.New("this node has shut down")
)

// Cluster is one node's part in a cluster.
type Cluster struct {
	config Config
	self   wire.NodeID
	log    *slog.Logger

	port      *peer.Port
	gossip    *gossip
	store     *store
	transport *transport
	state     *state
	consensus
	health     *health
	timeouts   *timeouts
	succession *succession

	changed signal           // something happened that a loop may be waiting for
	exits   chan wire.NodeID // nodes whose process is gone
	pledge  pledge
	// unfit and leaderless become the Standing's fields of those names.
	unfit, leaderless *reasons
	// reconfiguring keeps a removal from racing the admission of the same node.
	reconfiguring sync.Mutex

	ctx     context.Context // ends on Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	close   func() error
}

// Start opens the cluster port and takes part in the cluster until Close.
func Start(config Config) (*Cluster, error) {
	if config.BootstrapExpect < 0 {
		return nil, fmt.Errorf("--bootstrap-expect is %d: give the number of nodes that found the cluster", config.BootstrapExpect)
	}
	for _, seed := range config.Join {
		if _, _, err := peer.SplitAddr(seed, peer.DefaultPort); err != nil {
			return nil, fmt.Errorf("--join: %w", err)
		}
	}
	if config.Alive == nil {
		config.Alive = func() bool { return true }
	}
	c := &Cluster{config: config, self: config.Dir.ID, log: cmp.Or(config.Logger, slog.Default()), exits: make(chan wire.NodeID, 16)}
	c.unfit, c.leaderless = newReasons(&c.changed), newReasons(&c.changed)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	if err := c.open(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	for _, loop := range []func(){c.admit, c.discover, c.answerQueries, c.keepContacts} {
		c.running.Go(loop)
	}
	return c, nil
}

func (c *Cluster) open() (err error) {
	c.port, err = peer.Listen(peer.Config{
		Dir: c.config.Dir, Name: c.config.Name, URL: c.config.URL,
		Bind: cmp.Or(c.config.Bind, fmt.Sprint("127.0.0.1:", peer.DefaultPort)), Advertise: c.config.Advertise,
		Secrets: c.config.Secrets, Logger: c.log, Links: c.config.Links,
		OnChange: c.changed.raise, OnExit: c.noteExit, Alive: c.config.Alive,
	})
	if err != nil {
		return err
	}
	if err := c.openRaft(); err != nil {
		return err
	}
	if c.gossip, err = startGossip(c); err != nil {
		return err
	}
	c.recallContacts()
	c.port.Serve()
	if len(c.config.Join) == 0 && c.config.BootstrapExpect <= 1 && c.mayFound() {
		return c.foundAlone()
	}
	if voters := c.voters(); len(voters) == 1 && voters[0] == c.self {
		c.succession.campaign()
	}
	return nil
}

// Addr returns the address at which other nodes reach the cluster port.
func (c *Cluster) Addr() string { return c.port.Self().Addr.String() }

// Apply commits a command, and returns what the leader's Machine made of it.
func (c *Cluster) Apply(command []byte) (any, error) { return c.commit(machineEntry, command) }

func (c *Cluster) commit(kind byte, body []byte) (any, error) {
	future := c.raft.Apply(append([]byte{kind}, body...), 0)
	if err := await(c.ctx, future); err != nil {
		return nil, err
	}
	return future.Response(), nil
}

// Close stops the node without telling anyone. When it returns, nothing in the
// Config is being called. It leaves the data directory open.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	c.cancel()
	var errs []error
	if c.gossip != nil {
		errs = append(errs, c.gossip.close())
	}
	if c.port != nil {
		errs = append(errs, c.port.Close()) // which ends the calls that Raft would wait for
	}
	return errors.Join(append(errs, c.closeRaft())...)
}
