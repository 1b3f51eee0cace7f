package sim

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

// Setup is the world that a cluster runs in.
type Setup struct {
	Seed    uint64
	Nodes   int
	Options core.Options // of every node, but for who it is

	Hop         time.Duration // between two nodes
	ClientHop   time.Duration // between a client and a node
	Write, Sync time.Duration // on a disk
	Silence     time.Duration // after which a link, or a Raft leader, is given up on
	// Jitter draws each delay at random, around its typical value. Without it a
	// run is as regular as a textbook's.
	Jitter bool
	Drift  bool // clocks differ, and run at different rates
	// Epoch is what the clocks read at the start. Fences have a floor only after 2026.
	Epoch wire.Instant

	Trace io.Writer                               // gets a line for each event, unless nil
	Tap   func(from, to int, m *protocol.Message) // sees each message as it arrives, unless nil
}

// Cluster is the nodes, their clients, and all that lies between them.
type Cluster struct {
	*sched.Scheduler
	setup    Setup
	machines []*machine
	dialing  bool
	raft     raft
	sessions []*Session // a session's nonce is its position plus 1
	attempts []*attempt // an attempt's conn is its position plus 1
	outside  outside
	watch    watch
	failure  error
	counts   Counts

	connections connections
	hasSites    bool // each acquire has one, and the cuts are checked for them

	// ambush, unless nil, is called at moments when a fault does the most harm.
	ambush func(p *process)
}

// machine is a node's computer, which outlives its processes.
type machine struct {
	index   int
	id      wire.NodeID
	name    string
	process *process // nil while it is down

	disk     disk
	retired  bool   // wiped, never to return
	deafTo   uint64 // a bit for each machine whose packets do not reach it
	slowness time.Duration
}

// Counts tell what a run exercised.
type Counts struct {
	Steps, Grants, Victims, OutsideVictims, Moves, Views, Elections, Faults, LostHomes, RestoredHomes, Compactions, Prefills int

	Loans, FamilyVictims, CallVictims, PoolVictims, StatementVictims, Finals, Suspected, Lingerers, EarlyCloses int
}

// NewCluster starts the nodes. They have yet to find each other.
func NewCluster(setup Setup) *Cluster {
	setup.Epoch = cmp.Or(setup.Epoch, firstEpoch)
	c := &Cluster{Scheduler: sched.New(setup.Seed), setup: setup}
	c.raft.Cluster, c.outside.Cluster, c.connections.Cluster = c, c, c
	c.watch.init(c)
	for range setup.Nodes {
		c.raft.voters = append(c.raft.voters, c.addMachine().id)
	}
	slices.Sort(c.raft.voters)
	for _, m := range c.machines {
		c.start(m)
	}
	return c
}

func (c *Cluster) addMachine() *machine {
	index := len(c.machines)
	m := &machine{index: index, id: wire.NodeID(index + 1), name: fmt.Sprint("n", index+1), slowness: 1}
	if c.setup.Jitter {
		m.id += wire.NodeID(c.IntN(1000)) << 8 // so that order of id and of name differ
		m.slowness = sched.Pick[time.Duration](c.Scheduler, 1, 1, 1, 1, 3)
	}
	c.machines = append(c.machines, m)
	return m
}

func (c *Cluster) byID(id wire.NodeID) *machine { return c.machines[id&0xff-1] }

// vary returns how long something takes this time.
func (c *Cluster) vary(typical time.Duration) time.Duration {
	if c.setup.Jitter {
		return c.Skewed(typical)
	}
	return typical
}

// settled reports whether every running node serves in one view of them all.
func (c *Cluster) settled() bool {
	config := &c.raft.state.Config
	for _, m := range c.machines {
		if p := m.process; p != nil && (!p.node.Cluster().Serving || !config.Active.Has(m.id, p.boot) || p.node.Cluster().Config.Version != config.Version) {
			return false
		}
	}
	return config.Next == nil && config.Active.Number > 0 && (config.Grace == 0 || !config.Founding)
}

// Settle runs until the cluster has settled.
func (c *Cluster) Settle() { c.await("a view of every node", c.settled) }

// fail keeps the first violation of a run.
func (c *Cluster) fail(err error) {
	if err != nil && c.failure == nil {
		c.failure = fmt.Errorf("at %v: %w", c.Now(), err)
		c.tracef("FAILED: %v", err)
	}
}

func (c *Cluster) broke(rule check.Rule, format string, args ...any) {
	c.fail(check.Broken(rule, format, args...))
}

func (c *Cluster) tracing() bool { return c.setup.Trace != nil }

func (c *Cluster) tracef(format string, args ...any) {
	if c.tracing() {
		fmt.Fprintf(c.setup.Trace, "%10.3f %s\n", float64(c.Now())/1e6, fmt.Sprintf(format, args...))
	}
}

func (m *machine) String() string { return m.name }
