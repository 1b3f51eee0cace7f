package core

import (
	"fmt"
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/home"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/planner"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/replica"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/internal/lockorder"
	"github.com/lockd/lockd/internal/teams"
	"github.com/lockd/lockd/lockmgr"
)

// Node is one lockd process.
type Node struct {
	options Options
	world   World
	stats   wire.Stats

	cluster  *cluster.State
	router   *router.Router
	local    *local
	disk     *replica.Disk
	backup   *replica.Backup
	filler   *replica.Filler
	views    *views
	planner  *planner.Planner
	detector *detector.Detector

	nextTick wire.Instant
	frame    []byte // memory for the next packet

	lastProposal                      uint64
	plannerProposal, detectorProposal uint64 // that are awaited
	obstacle                          string // why no view can be made, as last logged
}

// New returns a node that is in no view. It has the copies in store, and so has its
// file, which is fileSize bytes long.
func New(options Options, world World, store *journal.Store, fileSize int64, now wire.Instant) *Node {
	n := &Node{options: options, world: world, stats: wire.Stats{Node: options.Name}, nextTick: now.Add(options.Timing.Tick)}
	timing := &n.options.Timing
	c := cluster.New(options.ID, protocol.Status{Boot: options.Boot, Name: options.Name, Copies: store.Summaries(), MaxBytes: options.MaxBytes}, now)
	n.cluster, n.disk = c, replica.NewDisk(store, fileSize, options.LogLimits)
	n.backup, n.filler = replica.NewBackup(c, n.disk), replica.NewFiller(c, n.disk, options.FillChanges, world.Backlog)
	n.planner = planner.New(c, timing, options.Settings)
	n.detector = detector.New(c, timing, &n.stats, options.InlineEntries)
	n.local = &local{cluster: c, world: world, detector: n.detector}
	n.local.cuts = detector.NewCuts(c, &n.stats, n.local.report, n.local.cutDone)
	n.router = router.New(c, timing, n.local, options.MaxBytes/2)
	homeConfig := home.Config{
		Cluster: c, Timing: timing, Disk: n.disk, Limits: options.Limits, Headroom: options.Headroom, Stats: &n.stats,
		Notebook: lockorder.NewNotebook(options.Boot),
		Deliver:  func(a *replica.Answer) { n.router.Deliver(a.To, &a.Answer, a.Result) },
	}
	n.local.home = home.New(homeConfig)
	n.views = &views{c, world, n.router, n.local, n.backup, n.filler, n.planner, homeConfig}
	return n
}

// Advance sets the time, which never goes back, and does what has come due.
func (n *Node) Advance(now wire.Instant) {
	n.cluster.Now = now
	n.local.home.Locks.Advance(now)
	if now >= n.nextTick {
		n.nextTick = now.Add(n.options.Timing.Tick)
		n.tick()
	}
}

// Deadline returns when the driver must next call Advance and Flush.
func (n *Node) Deadline() wire.Instant {
	if n.router.RetryDue() {
		return n.cluster.Now
	}
	return min(n.nextTick, n.local.home.Locks.Deadline(), n.local.home.Outbox.Deadline(), n.detector.Deadline(), n.filler.Deadline())
}

// Call makes a validated call for a client on a connection, which is numbered from
// 1. It gets exactly one real answer, unless it is hung up on.
func (n *Node) Call(conn uint64, call *wire.Call) { n.router.Call(conn, call) }

// Ask puts a query, which is answered as a call is.
func (n *Node) Ask(conn, id uint64, query *protocol.Query) { n.router.Ask(conn, id, query) }

// Hangup tells that the caller of one call has gone. It returns the call's
// session, with the origin that the node chose if the call left that open.
func (n *Node) Hangup(conn, id uint64, session wire.SessionID) wire.SessionID {
	return n.router.Hangup(lockmgr.Caller{Conn: conn, ID: id}, session)
}

// Disconnect hangs up on every call of a connection.
func (n *Node) Disconnect(conn uint64) { n.router.Disconnect(lockmgr.Conn{ID: conn}) }

// Finished answers an operator's command.
func (n *Node) Finished(caller lockmgr.Caller, problem *wire.Problem) {
	n.router.Deliver(caller, &wire.Answer{Problem: problem}, &protocol.Result{})
}

// SetTeams tells how the names of the node's tokens share it.
func (n *Node) SetTeams(all teams.Teams) {
	n.views.homeConfig.Teams = all
	n.local.home.SetTeams(all)
}

// Leave asks the cluster to go on without this node.
func (n *Node) Leave() { n.cluster.Links.Announce().Leaving = true }

// Persisted tells how far the journal's file has come.
func (n *Node) Persisted(progress journal.Progress) {
	switch was := n.disk.Err(); {
	case was == nil && progress.Err != nil:
		logf(n.world, slog.LevelError, "cannot write the journal, so this node takes no part in granting until it can: %v", progress.Err)
	case was != nil && progress.Err == nil:
		logf(n.world, slog.LevelInfo, "the journal can be written again")
	}
	n.disk.Observe(progress, n.cluster.Now)
	n.checkFitness()
	n.local.home.Outbox.DeliverSafe()
}

// Flush ends a batch of inputs.
func (n *Node) Flush() {
	n.router.Retry()
	// Sealing can free answers at once, and the detector's own are among them.
	for more := true; more; more = n.seal() {
		n.detect()
	}
	n.backup.Acknowledge()
	n.filler.Pump()
	n.views.announceIfReady(n.disk.Store)
	n.local.home.Bounds.Announce()
	n.plan()

	n.cluster.Links.Flush(n.send)
	job, due := n.disk.Flush(n.cluster)
	if due {
		n.world.Write(job)
	}
	n.local.flushAnswers()
}

func (n *Node) seal() (delivered bool) {
	outbox := n.local.home.Outbox
	record, sealed := outbox.Seal()
	if sealed {
		n.filler.Mirror(&record)
	}
	return sealed && outbox.DeliverSafe()
}

func (n *Node) send(peer wire.NodeID, messages []protocol.Message) {
	const maxKeptFrame = 4 << 20
	packet := protocol.Packet{Clock: n.local.home.Locks.Clock(), Messages: messages}
	frame, _ := packet.MarshalMsg(n.frame[:0]) // encoding to memory cannot fail
	n.world.Send(peer, frame)
	if cap(frame) <= maxKeptFrame {
		n.frame = frame
	}
}

// tick does the housekeeping.
func (n *Node) tick() {
	c, timing, home := n.cluster, &n.options.Timing, n.local.home
	c.Ticks++
	n.disk.Tick()
	n.checkFitness()
	// A backup whose link still works may have stopped keeping up. Naming it has the
	// next view leave it out.
	if slow := home.Outbox.Slow(timing.Ticks(timing.SlowAck)); len(slow) > 0 {
		n.views.giveUp()
		c.Links.Announce().Slow = slow
	}
	if c.Working() {
		c.LastWorked = c.Now
	}
	if c.DownFor(timing.GiveUp) {
		home.FailCalls(n.router.Refuse)
		n.router.RefuseForwarded()
	}
	home.Locks.Tick()
	home.Bounds.Tick()
	home.ForgetSources()
	n.router.Changed()
	n.planner.Changed()
}

// checkFitness tells the peers when this node's disk or its standing make it unfit
// for a view, or fit again.
func (n *Node) checkFitness() {
	c, timing := n.cluster, &n.options.Timing
	unfit := n.disk.Err() != nil || c.Standing.Unfit != ""
	if unfit != c.Links.Own().Unfit {
		c.Links.Announce().Unfit = unfit
	}
	if unfit {
		n.views.giveUp()
	}
	stalled := n.disk.Stalled(timing.Ticks(timing.SlowDisk))
	if stalled == c.Links.Own().Stalled {
		return
	}
	c.Links.Announce().Stalled = stalled
	if stalled {
		logf(n.world, slog.LevelError, "%s", diskStalled)
	} else {
		logf(n.world, slog.LevelInfo, "the journal's disk answers again")
	}
}

// Cluster returns what the node knows of the cluster, to be read between two steps.
func (n *Node) Cluster() *cluster.State { return n.cluster }

// Notebook returns the orders in which this node's sessions take their keys. Between two
// steps, the driver takes its batches to the cluster's book.
func (n *Node) Notebook() *lockorder.Notebook { return n.views.homeConfig.Notebook }

// Stats returns this node's figures.
func (n *Node) Stats() wire.Stats { return n.local.home.Stats() }

// Locks returns this node's own holders and waiters of the keys, as they are this
// instant, whether or not the journal behind them is safe. Clients use Ask.
func (n *Node) Locks(keys []string) []wire.Lock { return n.local.home.Locks.LocksOf(keys) }

// Sessions returns the first page of this node's own sessions, in the same way.
func (n *Node) Sessions() (sessions []wire.Session) {
	for query := (&wire.SessionQuery{Limit: wire.MaxPageSize}); query != nil; {
		var some []wire.Session
		some, query = n.local.home.Locks.Sessions(*query)
		sessions = append(sessions, some...)
	}
	return sessions
}

func logf(world World, level slog.Level, format string, args ...any) {
	world.Log(level, fmt.Sprintf(format, args...))
}
