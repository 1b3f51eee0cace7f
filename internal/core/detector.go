package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

// detector runs rounds while this node leads. A round takes a cut, has it
// analysed, commits its verdicts, sends out the orders, and commits what came of
// them. Whoever leads finishes the verdicts that are open before anything else.
//
// No round begins until the orders of the last are answered. A cut taken sooner
// would show the same deadlock again, and might pick a second victim for it.
type detector struct {
	graph  *waitgraph.Detector
	docket ledger.Docket
	round  round
	// strangers are the sessions whose value the last plan asked for.
	strangers []wire.SessionID

	triggered bool
	lastRound wire.Instant
	recheck   wire.Duration // unless 0, stands in for Timing.Round while plans are tangled
	// paidUntil paces the rounds: each pushes it on by a multiple of its cost,
	// and the next may begin once it is less than paceBurst ahead.
	paidUntil wire.Instant
	retryAt   wire.Instant // after a proposal that failed

	historians []historian
}

// round is the state of one round. At most one of its first four is set.
type round struct {
	cut      snapshot.ID // being taken
	analysis *Analysis
	proposal uint64
	orders   *pendingOrders

	docketLast uint64 // when it began
	moves      []waitgraph.WaitRef
	judged     uint64 // what Docket.Last becomes if its proposal is committed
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

func (n *Node) newDetector() {
	for _, h := range n.detector.historians {
		n.refuse(h.caller)
	}
	n.detector = detector{graph: waitgraph.NewDetector(n.Timing.StuckAfter), triggered: true}
}

func (d *detector) abandonRound() {
	if d.round.analysis != nil {
		// It may still be running, and owns the old one.
		d.graph = nil
	}
	d.round = round{proposal: d.round.proposal}
}

func (d *detector) idle(n *Node) bool {
	r := &d.round
	return n.standing.Leading && n.view.serving &&
		r.cut == snapshot.ID{} && r.analysis == nil && r.proposal == 0 && r.orders == nil
}

// deadline returns when the detector next has something to begin.
func (d *detector) deadline(n *Node) wire.Instant {
	switch {
	case !d.idle(n):
		return lockmgr.Never
	case len(d.docket.Open) > 0 || len(d.round.moves) > 0:
		return d.retryAt
	case d.triggered:
		return max(d.retryAt, d.paidUntil.Add(-paceBurst))
	}
	return max(d.retryAt, d.paidUntil.Add(-paceBurst), d.lastRound.Add(cmp.Or(d.recheck, n.Timing.Round)))
}

func (n *Node) detect() {
	n.passOnSuspicion()
	d := &n.detector
	switch {
	case d.deadline(n) > n.now:
	case len(d.docket.Open) > 0 || len(d.round.moves) > 0:
		d.sendOrders(n)
	default:
		d.triggered, d.lastRound = false, n.now
		d.round = round{cut: n.nextCutID(), docketLast: d.docket.Last}
		n.startCut(nil)
	}
}

func (d *detector) onCut(n *Node, id snapshot.ID, cut *waitgraph.Cut) {
	if id != d.round.cut {
		return // of an earlier term
	}
	if d.graph == nil {
		d.graph = waitgraph.NewDetector(n.Timing.StuckAfter)
	}
	d.round.cut, d.round.analysis = snapshot.ID{}, &Analysis{cut, d.graph}
	// A small cut takes less time to analyse than to hand to another goroutine.
	if entries(cut) <= n.InlineEntries {
		n.Analysed(d.round.analysis, d.round.analysis.Run())
	} else {
		n.out.Analysis = d.round.analysis
	}
}

func entries(cut *waitgraph.Cut) int {
	count := 0
	for i := range cut.Reports {
		report := &cut.Reports[i]
		count += len(report.Holdings) + len(report.Deferred)
		for j := range report.Waits {
			count += len(report.Waits[j].Claims)
		}
		for _, source := range report.Sources {
			count += len(source.Waits)
		}
	}
	return count
}

// Analysed takes the plan that an analysis came to.
func (n *Node) Analysed(analysis *Analysis, plan waitgraph.Plan) {
	d := &n.detector
	if analysis != d.round.analysis {
		return
	}
	verdicts := d.unreported(plan.Verdicts)
	cost := costPerMember*wire.Duration(len(analysis.Cut.Reports)) + costPerEntry*wire.Duration(entries(analysis.Cut))
	if len(verdicts) > 0 || len(plan.Moves) > 0 {
		d.paidUntil = n.now.Add(paceUseful * cost)
	} else {
		d.paidUntil = max(d.paidUntil, n.now).Add(paceIdle * cost)
	}
	d.triggered, d.strangers = d.triggered || plan.Again, plan.Describe
	if d.recheck = min(max(2*d.recheck, minRecheck), maxRecheck); !plan.Tangled {
		d.recheck = 0
	}
	d.round.analysis, d.round.moves = nil, plan.Moves
	if len(verdicts) > 0 || len(plan.Stuck) > 0 {
		d.round.judged = d.round.docketLast + uint64(len(verdicts))
		d.round.proposal = n.propose(ledger.Command{Judge: &ledger.Judge{
			View: analysis.Cut.View, IfLast: d.round.docketLast, Verdicts: verdicts, Stuck: plan.Stuck,
		}})
	}
}

// unreported drops the deadlocks that nobody can break and that are on record.
func (d *detector) unreported(verdicts []waitgraph.Verdict) []waitgraph.Verdict {
	return slices.DeleteFunc(verdicts, func(v waitgraph.Verdict) bool {
		return ledger.Unbreakable(&v) && slices.Contains(d.docket.Standing, v.Fingerprint)
	})
}

func (d *detector) concluded(n *Node, proposal uint64) {
	if proposal != d.round.proposal {
		return
	}
	d.round.proposal = 0
	if settling := d.round.judged == 0; settling && len(d.docket.Open) > 0 || !settling && d.docket.Last != d.round.judged {
		d.round.moves, d.triggered, d.retryAt = nil, true, n.now.Add(proposalRetry)
	}
}

// update takes the docket as this leader's ledger has it.
func (d *detector) update(n *Node, docket ledger.Docket) {
	if docket.Last+docket.Settled() < d.docket.Last+d.docket.Settled() || docket.Events < d.docket.Events {
		return // two proposals concluded in the other order
	}
	d.docket = docket
	d.historians = slices.DeleteFunc(d.historians, func(h historian) bool {
		if h.verdict > docket.Settled() {
			return false
		}
		n.deliver(h.caller, &wire.Answer{}, &Result{Events: docket.Events})
		return true
	})
}
