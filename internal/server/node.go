package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/election"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/platform/datadir"
	"github.com/lockd/lockd/internal/platform/journalfile"
	"github.com/lockd/lockd/internal/platform/peer"
	"github.com/lockd/lockd/internal/teams"
)

// DefaultCluster is the default of Config.Cluster.
const DefaultCluster = "127.0.0.1:7401"

// handOverWithin bounds how long Leave waits for the cluster to go on without
// this node. It is generous, since that takes longer the more is held.
const handOverWithin = 10 * time.Second

// Node is one running lockd node. Every error of its calls is a *wire.Problem or the
// context's.
type Node struct {
	name   string
	log    *slog.Logger
	dir    *datadir.Dir
	driver *driver
	tasks  *tasks
	orders *Orders
	term   term
	// longWait is how long a holder keeps others waiting before it is stuck.
	longWait wire.Duration

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	logging sync.WaitGroup
	close   func() error
}

// Start opens the data directory and begins to look for the cluster. Calls made
// before it has a view wait for one.
func Start(config Config) (n *Node, err error) {
	hostName, _ := os.Hostname()
	config.Name = cmp.Or(config.Name, hostName, "lockd")
	n = &Node{name: config.Name, log: cmp.Or(config.Logger, slog.Default()), driver: &driver{epoch: time.Now()}, term: term{changed: make(chan struct{})}}
	n.dir, err = datadir.Open(config.DataDir)
	if err != nil {
		return nil, err
	}
	if err := n.startCore(config); err != nil {
		return nil, errors.Join(err, n.dir.Close())
	}
	n.close = sync.OnceValue(n.stop)
	n.tasks.cluster, err = election.Start(election.Config{
		Dir: n.dir, Name: config.Name, Bind: cmp.Or(config.Cluster, DefaultCluster), Advertise: config.Advertise, URL: config.URL,
		Join: config.Join, BootstrapExpect: config.BootstrapExpect, Secrets: config.Secrets,
		Logger: n.log, Machine: n.tasks.machine, Links: linkHandler{n.driver, n.log, n.driver.world.file.Work}, OnChange: n.onStanding,
		Alive: func() bool { return !n.driver.stuck() },
		InUse: func(id wire.NodeID) bool { return new(n.tasks.machine.current()).Config.Active.Member(id) != nil },

		ListenFirst: config.ListenFirst, MarkerDir: config.MarkerDir, RejoinIfRemoved: config.RejoinIfRemoved, OnRestart: config.OnRestart,
	})
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	close(n.tasks.started)
	n.tasks.running.Go(func() { n.orders.run(n.ctx) })
	return n, nil
}

// startCore loads the journal, and starts a core that is in no view.
func (n *Node) startCore(config Config) error {
	d := n.driver
	file, store, size, err := journalfile.Open(n.dir.Path(""), n.log, func() {
		d.step(func() { d.core.Persisted(d.world.file.Progress()) })
	})
	if err != nil {
		return err
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.tasks = &tasks{ctx: n.ctx, driver: d, machine: newMachine(), log: n.log, started: make(chan struct{})}
	d.world = &world{
		tasks: n.tasks, file: file, links: map[wire.NodeID]*peer.Link{}, clients: newClients(),
		lines: make(chan logLine, maxQueuedLines), out: new(outgoing),
	}
	n.orders = &Orders{asker: n, driver: d, tasks: n.tasks, book: n.tasks.machine.orders, onNotes: config.OnNotes, wake: make(chan struct{}, 1)}
	n.logging.Go(func() { d.world.writeLog(n.log) })
	options := coreOptions(config, n.dir.ID)
	n.longWait = options.Timing.StuckAfter
	d.core = core.New(options, d.world, store, size, d.now())
	d.timer = time.AfterFunc(time.Hour, d.onTimer)
	d.onTimer()
	return nil
}

func coreOptions(config Config, id wire.NodeID) core.Options {
	o := core.DefaultOptions()
	o.ID, o.Boot, o.Name = id, rand.Uint64(), config.Name
	o.Limits.Sessions = cmp.Or(config.MaxSessions, o.Limits.Sessions)
	o.Limits.Holds = cmp.Or(config.MaxHolds, o.Limits.Holds)
	o.Limits.Waiters = cmp.Or(config.MaxWaiters, o.Limits.Waiters)
	o.MaxBytes = cmp.Or(config.MaxBytes, o.MaxBytes)
	o.Timing.StuckAfter = cmp.Or(wire.Duration(config.StuckAfter), o.Timing.StuckAfter)
	if config.OffLoopback {
		o.StartGrace = wire.DefaultTTL
	}
	return o
}

func (n *Node) onStanding(s election.Standing) {
	n.driver.step(func() {
		standing := cluster.Standing{Leader: s.Leader, Leading: s.Leading, Voters: s.Voters, Unfit: s.Unfit, Leaderless: s.Leaderless}
		n.driver.core.Elected(standing, n.tasks.machine.current())
		n.term.set(s.Leading)
	})
}

// SetTeams tells how the names of the node's tokens share it.
func (n *Node) SetTeams(all teams.Teams) { n.driver.step(func() { n.driver.core.SetTeams(all) }) }

// History returns this node's copy of the events.
func (n *Node) History() *history.Log { return n.tasks.machine.history }

// ClusterAddr returns the address of the cluster port.
func (n *Node) ClusterAddr() string { return n.tasks.cluster.Addr() }

// Leave hands this node's sessions and its leadership to the others, if there
// are enough of them. Afterwards it only forwards calls, until Close.
func (n *Node) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, handOverWithin)
	defer cancel()
	n.orders.handOver(ctx)
	n.driver.step(n.driver.core.Leave)
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for !health(n, core.Health.HandedOver) {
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
func (n *Node) Close() error { return n.close() }

func (n *Node) stop() (err error) {
	n.driver.close(func() { n.term.set(false) })
	n.cancel()
	if n.tasks.cluster != nil {
		err = n.tasks.cluster.Close()
	}
	n.tasks.running.Wait()
	close(n.driver.world.lines)
	n.logging.Wait()
	return errors.Join(err, n.driver.world.file.Close(), n.dir.Close())
}
