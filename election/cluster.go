package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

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
	// ListenFirst is how long a node that would found a cluster alone first listens
	// for one that had its address. MarkerDir, unless empty, is a directory outside
	// Dir where such a node notes that it has peers. It then listens much longer.
	ListenFirst time.Duration
	MarkerDir   string
	// RejoinIfRemoved makes a node that was removed before it started join as a new
	// one. A node that is removed while it runs always stays out.
	RejoinIfRemoved bool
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
	// InUse, if set, reports whether the Machine's state still counts on a node.
	// While it does, a voter that came back empty is not replaced at once.
	InUse func(wire.NodeID) bool
	// OnRestart, if set, is called at most once, when the node cannot go on as it
	// is. It must not block. The node stays unfit until it is closed.
	OnRestart func(Restart)

	diskFault func() error // for tests: see disk.fault
}

// Restart asks the caller to close the node and its data directory, and to open
// them again. The directory then has a new node, or says why it cannot be used.
type Restart struct {
	// Recover asks for a call of [Recover] in between.
	Recover bool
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
	admission  *admission

	changed signal           // something happened that a loop may be waiting for
	exits   chan wire.NodeID // nodes whose process is gone
	// unfit and leaderless become the Standing's fields of those names.
	unfit, leaderless *reasons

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
	return c, nil
}

// open builds the parts and starts their loops.
func (c *Cluster) open() (err error) {
	dir := c.config.Dir
	m := &member{consensus: &c.consensus, ctx: c.ctx, changed: &c.changed, self: c.self, log: c.log}
	guard := newGuard(m, dir, c.unfit, c.config.OnRestart)
	c.port, err = peer.Listen(peer.Config{
		Dir: dir, Name: c.config.Name, URL: c.config.URL,
		Bind: cmp.Or(c.config.Bind, fmt.Sprint("127.0.0.1:", peer.DefaultPort)), Advertise: c.config.Advertise,
		Secrets: c.config.Secrets, Logger: c.log, Links: c.config.Links, Guard: guard,
		OnChange: c.changed.raise, OnExit: c.noteExit, Alive: c.config.Alive,
	})
	if err != nil {
		return err
	}
	m.port = c.port
	if err := c.openRaft(); err != nil {
		return err
	}
	guard.noteStart(c.store.savedTerm)
	guard.mayRejoin = func() bool { return c.config.RejoinIfRemoved && c.succession.race.lastLeader.Load() == 0 }
	c.gossip, err = startGossip(m)
	if err != nil {
		return err
	}
	c.admission = &admission{member: m, state: c.state, gossip: c.gossip, matchOf: c.transport.matchOf, inUse: c.config.InUse}
	contacts := openContactBook(m, dir, c.gossip)
	founder := newFounder(m, c.config, c.succession.campaign)
	discovery := &discovery{
		member: m, join: c.config.Join, rejoin: dir.Identity().Rejoin,
		gossip: c.gossip, founder: founder, leaderless: c.leaderless,
	}
	c.port.Serve()
	if slices.Equal(c.voters(), []wire.NodeID{c.self}) {
		c.succession.campaign()
	}
	for _, loop := range []func(){c.admission.run, discovery.run, founder.answerQueries, contacts.run, guard.run, guard.keepProgress} {
		c.running.Go(loop)
	}
	return nil
}

// Addr returns the address at which other nodes reach the cluster port.
func (c *Cluster) Addr() string { return c.port.Self().Addr.String() }

// Apply commits a command, and returns what the leader's Machine made of it.
func (c *Cluster) Apply(command []byte) (any, error) { return c.commit(c.ctx, machineEntry, command) }

// closeWithin is how long Close waits for a disk that is stalled.
const closeWithin = 3 * time.Second

// Close stops the node without telling anyone, and leaves the data directory
// open. When it returns, nothing in the Config is being called, unless it gave
// up on a stalled disk.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	c.cancel()
	done := make(chan error, 1)
	go func() { done <- c.closeParts() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(closeWithin):
			if c.store != nil && c.store.disk.current().overdue() {
				return fmt.Errorf("gave up closing %s: %w", c.store.path(), errStalled)
			}
		}
	}
}

func (c *Cluster) closeParts() error {
	var errs []error
	if c.gossip != nil {
		errs = append(errs, c.gossip.close())
	}
	if c.port != nil {
		errs = append(errs, c.port.Close()) // which ends the calls that Raft would wait for
	}
	if c.raft != nil {
		errs = append(errs, c.raft.Shutdown().Error())
	}
	c.running.Wait()
	if c.transport != nil {
		errs = append(errs, c.transport.Close())
	}
	if c.store != nil {
		errs = append(errs, c.store.Close())
	}
	return errors.Join(errs...)
}
