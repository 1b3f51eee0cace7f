package detector

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

// Detector runs rounds for one term in which its node leads. It first finishes any
// verdicts that an earlier leader left open.
//
// No round begins until the orders of the last are answered. A cut taken sooner
// would show the same deadlock again, and might pick a second victim for it.
type Detector struct {
	cluster *cluster.State
	timing  *cluster.Timing
	stats   *wire.Stats
	// inlineEntries is the size up to which a cut is analysed within the step, which
	// takes less time than handing it to another goroutine.
	inlineEntries int

	graph    *waitgraph.Detector
	verdicts ledger.Verdicts
	round    round
	describe []wire.SessionID // whose value the last plan asked for
	readers  []reader
	lastID   uint64 // of its queries
	work     Work

	triggered bool
	lastRound wire.Instant
	recheck   wire.Duration // unless 0, stands in for Timing.Round while plans are tangled
	// paidUntil paces the rounds: each pushes it on by a multiple of its cost,
	// and the next may begin once it is less than paceBurst ahead.
	paidUntil wire.Instant
	retryAt   wire.Instant // after a proposal that failed
}

// Work is what a Detector wants done.
type Work struct {
	Cut      bool            // to be begun, with Describe, and given to OnCut
	Analysis *Analysis       // to be run elsewhere, and given to Analysed
	Command  *ledger.Command // to be proposed, and then Concluded
	Queries  []Query         // to be asked; each result goes to OnResult
	Readers  []Reader        // to be answered
}

// Query is a question for a member.
type Query struct {
	ID uint64
	protocol.Query
}

// round is the state of one round. At most one of its first four is set.
type round struct {
	cut       snapshot.ID // being taken
	analysis  *Analysis
	proposing bool
	orders    *pendingOrders

	lastVerdict uint64 // when it began
	moves       []waitgraph.WaitRef
	confirm     []waitgraph.Confirmation
	judged      uint64 // what Verdicts.Last becomes if its proposal is committed
}

// The cost of a round is estimated from its size, since a pure node has no way
// to time itself.
const (
	costPerMember = wire.Duration(50 * time.Microsecond)
	costPerEntry  = wire.Duration(time.Microsecond)
	paceIdle      = 25 // a round that finds nothing is followed by this many times its cost
	paceUseful    = 2
	paceBurst     = wire.Duration(10 * time.Millisecond)
	minRecheck    = wire.Duration(time.Millisecond)
	maxRecheck    = wire.Duration(32 * time.Millisecond)
	proposalRetry = wire.Duration(10 * time.Millisecond)
)

// New returns a Detector, which does nothing until its node leads.
func New(c *cluster.State, timing *cluster.Timing, stats *wire.Stats, inlineEntries int) *Detector {
	return &Detector{cluster: c, timing: timing, stats: stats, inlineEntries: inlineEntries}
}

// NewTerm forgets all of the last term. It returns the readers that were waiting.
func (d *Detector) NewTerm() (readers []lockmgr.Caller) {
	for _, r := range d.readers {
		readers = append(readers, r.caller)
	}
	work := Work{Readers: d.work.Readers}
	*d = Detector{cluster: d.cluster, timing: d.timing, stats: d.stats, inlineEntries: d.inlineEntries, lastID: d.lastID, work: work, triggered: true}
	return readers
}

// AbandonRound tells that the view has ended.
func (d *Detector) AbandonRound() {
	if d.round.analysis != nil {
		d.graph = nil // the analysis may still be running, and owns it
	}
	d.round = round{proposing: d.round.proposing}
}

// Trigger asks for a round as soon as the pace allows.
func (d *Detector) Trigger() { d.triggered = true }

// Deadline returns when Advance next has something to begin.
func (d *Detector) Deadline() wire.Instant {
	r := &d.round
	ordering := r.proposing || r.orders != nil                //plant:false round-before-the-last-is-done
	active := d.cluster.Standing.Leading && d.cluster.Serving //plant:false no-round-begins
	switch {
	case !active || r.cut != snapshot.ID{} || r.analysis != nil || ordering:
		return lockmgr.Never
	case d.hasOrders():
		return d.retryAt
	case d.triggered:
		return max(d.retryAt, d.paidUntil.Add(-paceBurst))
	}
	return max(d.retryAt, d.paidUntil.Add(-paceBurst), d.lastRound.Add(cmp.Or(d.recheck, d.timing.Round)))
}

func (d *Detector) hasOrders() bool {
	return len(d.verdicts.Open) > 0 || len(d.round.moves) > 0 || len(d.round.confirm) > 0
}

// Advance begins what has come due. A new round's cut will have the id nextCut.
func (d *Detector) Advance(nextCut snapshot.ID) {
	switch now := d.cluster.Now; {
	case d.Deadline() > now:
	case d.hasOrders():
		d.sendOrders()
	default:
		d.triggered, d.lastRound = false, now
		d.round, d.work.Cut = round{cut: nextCut, lastVerdict: d.verdicts.Last}, true
	}
}

// Work returns what has gathered since it was last called, and reports whether
// there is any.
func (d *Detector) Work() (Work, bool) {
	w := d.work
	d.work = Work{}
	return w, w.Cut || w.Analysis != nil || w.Command != nil || len(w.Queries) > 0 || len(w.Readers) > 0
}

// Describe returns the sessions that a cut should describe.
func (d *Detector) Describe() []wire.SessionID { return d.describe }

// Analysis is the search of one cut for deadlocks.
type Analysis struct {
	Cut   *waitgraph.Cut
	graph *waitgraph.Detector
}

// Run does the search. It touches nothing that the node does meanwhile.
func (a *Analysis) Run() waitgraph.Plan { return a.graph.Plan(a.Cut) }

// OnCut takes a complete cut.
func (d *Detector) OnCut(cut Cut) {
	if cut.ID != d.round.cut {
		return // of an earlier term
	}
	if d.graph == nil {
		d.graph = waitgraph.NewDetector(d.timing.StuckAfter)
	}
	analysis := &Analysis{cut.Graph, d.graph}
	d.round.cut, d.round.analysis = snapshot.ID{}, analysis
	if entries(cut.Graph) <= d.inlineEntries {
		d.Analysed(analysis, analysis.Run())
	} else {
		d.work.Analysis = analysis
	}
}

func entries(cut *waitgraph.Cut) int {
	count := 0
	for i := range cut.Reports {
		report := &cut.Reports[i]
		count += len(report.Holdings) + len(report.Deferred) + len(report.Parties) + len(report.Awaits)
		for j := range report.Waits {
			count += len(report.Waits[j].Claims)
		}
		for _, source := range report.Sources {
			count += len(source.Waits) + len(source.Aliases)
		}
	}
	return count
}

// Analysed takes the plan that an analysis came to.
func (d *Detector) Analysed(analysis *Analysis, plan waitgraph.Plan) {
	if analysis != d.round.analysis {
		return
	}
	verdicts := slices.DeleteFunc(plan.Verdicts, func(v waitgraph.Verdict) bool {
		return ledger.Unbreakable(&v) && slices.Contains(d.verdicts.Unbroken, v.Fingerprint) // already on record
	})
	d.pace(analysis.Cut, len(verdicts) > 0 || len(plan.Confirm) > 0, &plan)
	d.triggered, d.describe = d.triggered || plan.Again, plan.Describe
	d.round.analysis, d.round.moves, d.round.confirm = nil, plan.Moves, plan.Confirm
	if len(verdicts) > 0 || len(plan.Stuck) > 0 {
		d.round.judged = d.round.lastVerdict + uint64(len(verdicts))
		d.propose(ledger.Command{Judge: &ledger.Judge{View: analysis.Cut.View, IfLast: d.round.lastVerdict, Verdicts: verdicts, Stuck: plan.Stuck}})
	}
}

// pace sets how soon the next round may follow one that has been analysed.
func (d *Detector) pace(cut *waitgraph.Cut, useful bool, plan *waitgraph.Plan) {
	cost := costPerMember*wire.Duration(len(cut.Reports)) + costPerEntry*wire.Duration(entries(cut))
	switch {
	case useful:
		d.paidUntil = d.cluster.Now.Add(paceUseful * cost)
	case len(plan.Moves) > 0:
		// A move is in vain while a release in its way is not yet acknowledged, which
		// a cut does not show. Such rounds follow each other, so their cost adds up.
		d.paidUntil = max(d.paidUntil, d.cluster.Now).Add(paceUseful * cost)
	default:
		d.paidUntil = max(d.paidUntil, d.cluster.Now).Add(paceIdle * cost)
	}
	if plan.Tangled { //plant:false tangle-not-looked-at-again
		d.recheck = min(max(2*d.recheck, minRecheck), maxRecheck)
	} else {
		d.recheck = 0
	}
}

func (d *Detector) propose(command ledger.Command) {
	d.round.proposing, d.work.Command = true, &command
}

// Concluded tells that its command has been committed, or may not have been. Update
// comes first.
func (d *Detector) Concluded() {
	d.round.proposing = false
	settling := d.round.judged == 0
	if settling && len(d.verdicts.Open) > 0 || !settling && d.verdicts.Last != d.round.judged {
		d.round.moves, d.round.confirm = nil, nil
		d.tryAgainSoon()
	}
}

func (d *Detector) tryAgainSoon() { d.triggered, d.retryAt = true, d.cluster.Now.Add(proposalRetry) }

// Update takes the verdicts as this leader's ledger has them.
func (d *Detector) Update(verdicts ledger.Verdicts) {
	if verdicts.Last+verdicts.Settled() < d.verdicts.Last+d.verdicts.Settled() || verdicts.Events < d.verdicts.Events {
		return // two proposals concluded in the other order
	}
	d.verdicts = verdicts
	d.answerReaders()
}
