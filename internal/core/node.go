package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// Node is one lockd process.
type Node struct {
	Options
	now      wire.Instant
	nextTick wire.Instant
	ticks    uint64
	lastID   uint64

	store *journal.Store
	locks *lockmgr.Manager
	stats wire.Stats

	config   ledger.Config
	standing Standing
	status   Status  // this node's own; statusDue until the peers have it
	links    []*link // in order of id

	statusDue bool
	view      viewState
	outbox    outbox
	router    router
	cuts      cuts
	sources   sources
	orders    orderState
	planner   planner
	detector  detector

	out Output
}

// Standing is what Raft says of this node.
type Standing struct {
	Leader  wire.NodeID // 0 if not known
	Leading bool        // it leads, and has applied the whole log
	Voters  []wire.NodeID
}

// New returns a node that has the copies in store, and is in no view.
func New(options Options, store *journal.Store, now wire.Instant) *Node {
	n := &Node{Options: options, now: now, nextTick: now.Add(options.Timing.Tick), store: store}
	// Ids that peers echo must differ from those of this node's last process.
	n.lastID = options.Boot >> 2
	n.stats.Node = options.Name
	n.status = Status{Boot: options.Boot, Name: options.Name, Copies: store.CompleteIDs()}
	n.view.stalledSince = now
	n.router.init()
	n.locks = n.newManager()
	return n
}

func (n *Node) newManager() *lockmgr.Manager {
	return lockmgr.New(lockmgr.Config{
		Self: n.ID, Name: n.Name, Limits: n.Limits, Effects: (*effects)(n), Stats: &n.stats,
	}, n.now)
}

func (n *Node) nextID() uint64 {
	n.lastID++
	return n.lastID
}

// Advance sets the time, which never goes back, and does what has come due.
func (n *Node) Advance(now wire.Instant) {
	n.now = now
	n.locks.Advance(now)
	if now < n.nextTick {
		return
	}
	n.nextTick = now.Add(n.Timing.Tick)
	n.ticks++
	n.checkAcks()
	n.giveUpIfStalled()
	n.lowerBound()
	n.sources.forgetSilent(now.Add(-n.Timing.SourceTTL))
	n.planner.due = true
}

// Deadline returns when the driver must next call Advance and Flush.
func (n *Node) Deadline() wire.Instant {
	if n.router.retryDue {
		return n.now
	}
	return min(n.nextTick, n.locks.Deadline(), n.detector.deadline(n))
}

// Flush ends a batch of inputs.
func (n *Node) Flush() Output {
	n.retryParked()
	n.wantCeiling()
	n.plan()
	// With no backups, sealing frees answers at once, and the detector's own
	// are among them.
	for more := true; more; more = n.seal() {
		n.detect()
	}
	n.flushLinks()
	n.outbox.makeRoom()

	out := n.out
	n.out = Output{Records: reuse(n, out.Records), Packets: reuse(n, out.Packets), Answers: reuse(n, out.Answers)}
	return out
}

// Elected tells of a change in what Raft says. state is this node's copy of the
// ledger, which counts only when it is leading.
func (n *Node) Elected(standing Standing, state ledger.State) {
	if standing.Leading != n.standing.Leading {
		n.planner.newTerm()
		n.newDetector()
	}
	n.standing = standing
	n.cuts.triggerSent = false
	n.planner.due, n.router.retryDue = true, true
	n.committed(state)
}

// Concluded tells that a proposal is over: committed, refused, or with its fate
// unknown. state is this node's copy of the ledger afterwards. Proposal 0 is a
// command of the driver's own.
func (n *Node) Concluded(proposal uint64, state ledger.State) {
	n.committed(state)
	if proposal != 0 {
		n.planner.concluded(n, proposal)
		n.detector.concluded(n, proposal)
	}
}

func (n *Node) committed(state ledger.State) {
	if n.standing.Leading {
		n.learn(&state.Config, 0)
		n.detector.update(n, state.Docket)
	}
}

// Leave asks the cluster to go on without this node.
func (n *Node) Leave() {
	n.status.Leaving = true
	n.statusChanged()
}

// SetSick tells that the journal cannot be written, or that the file has been
// rewritten from the store and can again.
func (n *Node) SetSick(sick bool) {
	n.status.Sick = sick
	if sick {
		n.status.Ready = nil
		n.breakView()
	}
	n.statusChanged()
}

// Stats returns this node's figures.
func (n *Node) Stats() wire.Stats {
	stats := n.stats
	stats.Sessions, stats.Holds, stats.Waiting = n.locks.Gauges()
	return stats
}

// effects is a Node as its lock manager sees it.
type effects Node

func (e *effects) Send(to wire.NodeID, message lockmgr.Message) {
	n := (*Node)(e)
	run := n.link(to).run(KindLocks, n.config.Active.Number)
	run.Locks = append(run.Locks, message)
}

func (e *effects) Journal(change lockmgr.Change, _ bool) {
	e.outbox.changes = append(e.outbox.changes, change)
}

func (e *effects) Answer(to lockmgr.Caller, answer wire.Answer, _ bool) {
	e.outbox.answers = append(e.outbox.answers, heldAnswer{to: to, answer: answer})
}

func (e *effects) Suspect() { e.cuts.suspicion = true }
