package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/peer"
)

// Defaults of a Config.
const (
	DefaultDataDir = "lockd-data"
	DefaultCluster = "127.0.0.1:7401"
)

// handOverWithin bounds how long Leave waits for the cluster to go on without
// this node. It is generous, since that takes longer the more is held.
const handOverWithin = 10 * time.Second

// Node is one running lockd node.
type Node struct {
	log     *slog.Logger
	dir     *datadir.Dir
	machine *machine
	epoch   time.Time

	cluster *election.Cluster // set before started is closed
	started chan struct{}
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	closing sync.Once

	queued atomic.Int32 // goroutines waiting for mu with inputs

	mu        sync.Mutex
	core      *core.Node
	file      *journal.File
	closed    bool
	sick      bool
	unflushed int  // steps since the last flush
	flushDue  bool // one of them had no more to come
	yielding  bool // a goroutine has stepped aside, and will flush
	timer     *time.Timer
	timerAt   wire.Instant
	links     map[wire.NodeID]*peer.Link
	inboxes   []*core.Inbox // received since the last flush
	frame     []byte
	ports     ports
	term      term
}

// Start opens the data directory and begins to look for the cluster. Calls made
// before it has a view wait for one.
func Start(config Config) (*Node, error) {
	hostName, _ := os.Hostname()
	config.Name = cmp.Or(config.Name, hostName, "lockd")
	n := &Node{
		log: cmp.Or(config.Logger, slog.Default()), machine: newMachine(), epoch: time.Now(),
		started: make(chan struct{}), links: map[wire.NodeID]*peer.Link{},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.ports.init()
	n.term.changed = make(chan struct{})
	err := n.openFiles(cmp.Or(config.DataDir, DefaultDataDir))
	if err != nil {
		return nil, err
	}
	n.core = core.New(coreOptions(config, n.dir.ID), n.file.Store(), n.now())
	n.timer = time.AfterFunc(time.Hour, n.onTimer)
	n.cluster, err = election.Start(election.Config{
		Dir: n.dir, Name: config.Name, Bind: cmp.Or(config.Cluster, DefaultCluster), Advertise: config.Advertise, URL: config.URL,
		Join: config.Join, BootstrapExpect: config.BootstrapExpect, Secrets: config.Secrets,
		Logger: n.log, Machine: n.machine, Links: (*linkHandler)(n), OnChange: n.onStanding,
	})
	if err != nil {
		n.timer.Stop()
		return nil, errors.Join(err, n.file.Close(), n.dir.Close())
	}
	close(n.started)
	n.onTimer()
	return n, nil
}

func (n *Node) openFiles(path string) (err error) {
	if n.dir, err = datadir.Open(path); err != nil {
		return err
	}
	var lost error
	if n.file, lost, err = journal.Open(n.dir.Path("journal")); err != nil {
		return errors.Join(fmt.Errorf("open the journal: %w", err), n.dir.Close())
	}
	if lost != nil {
		n.log.Warn("this node's copy of the sessions cannot be trusted, so it starts without one", "why", lost)
	}
	return nil
}

func coreOptions(config Config, id wire.NodeID) core.Options {
	o := core.DefaultOptions()
	o.ID, o.Boot, o.Name = id, rand.Uint64(), config.Name
	o.Limits.Sessions = cmp.Or(config.MaxSessions, o.Limits.Sessions)
	o.Limits.Holds = cmp.Or(config.MaxHolds, o.Limits.Holds)
	o.Limits.Waiters = cmp.Or(config.MaxWaiters, o.Limits.Waiters)
	o.Timing.StuckAfter = cmp.Or(wire.Duration(config.StuckAfter), o.Timing.StuckAfter)
	return o
}

// now counts on from the wall time at start, by the monotonic clock.
func (n *Node) now() wire.Instant {
	return wire.At(n.epoch).Add(wire.Duration(time.Since(n.epoch)))
}

// History returns this node's copy of the events.
func (n *Node) History() *history.Log { return n.machine.history }

// ClusterAddr returns the address of the cluster port.
func (n *Node) ClusterAddr() string { return n.cluster.Addr() }

// Leave hands this node's sessions and its leadership to the others, if there
// are enough of them. Afterwards it only forwards calls, until Close.
func (n *Node) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, handOverWithin)
	defer cancel()
	n.step(n.core.Leave)
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for !read(n, n.core.HandedOver) {
		select {
		case <-poll.C:
		case <-n.ctx.Done():
			return
		case <-ctx.Done():
			n.log.Warn("stopping before the cluster has taken over this node's sessions; it will take them from the backups")
			return
		}
	}
}

// Close stops the node. Calls that are unanswered end as unavailable.
func (n *Node) Close() (err error) {
	n.closing.Do(func() {
		n.mu.Lock()
		n.closed = true
		n.timer.Stop()
		n.term.set(false)
		n.mu.Unlock()
		n.cancel()
		err = n.cluster.Close()
		n.tasks.Wait()
		err = errors.Join(err, n.file.Close(), n.dir.Close())
	})
	return err
}
