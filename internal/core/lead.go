package core

import (
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/waitgraph"
)

// Elected tells of a change in what the election says. state is this node's copy of
// the ledger, which counts only when it is leading.
func (n *Node) Elected(standing cluster.Standing, state ledger.State) {
	if standing.Leading != n.cluster.Standing.Leading {
		n.plannerProposal, n.detectorProposal, n.obstacle = 0, 0, ""
		n.planner.NewTerm()
		for _, reader := range n.detector.NewTerm() {
			n.router.Refuse(reader)
		}
	}
	n.cluster.Standing = standing
	n.checkFitness()
	n.local.cuts.Elected()
	n.planner.Changed()
	n.router.Changed()
	n.Concluded(0, state)
}

// Concluded tells that a proposal is over: committed, refused, or with its fate
// unknown. state is this node's copy of the ledger afterwards. Proposal 0 is a
// command of the driver's own.
func (n *Node) Concluded(proposal uint64, state ledger.State) {
	if !n.cluster.Standing.Leading {
		return
	}
	n.views.learn(&state.Config, 0)
	n.detector.Update(state.Verdicts)
	switch proposal {
	case 0:
	case n.plannerProposal:
		n.planner.Concluded()
	case n.detectorProposal:
		n.detector.Concluded()
	}
}

// Analysed takes the plan that an analysis came to.
func (n *Node) Analysed(analysis *detector.Analysis, plan waitgraph.Plan) {
	n.detector.Analysed(analysis, plan)
}

func (n *Node) propose(command *ledger.Command) uint64 {
	n.lastProposal++
	n.world.Propose(n.lastProposal, *command)
	return n.lastProposal
}

// plan does what the planner wants done.
func (n *Node) plan() {
	c := n.cluster
	if c.Links.Announced() {
		n.planner.Changed()
	}
	step, planned := n.planner.Next()
	if step.Command != nil {
		n.plannerProposal = n.propose(step.Command)
	}
	if step.StepDown != 0 {
		n.world.StepDown(step.StepDown)
	}
	if planned && step.Obstacle != n.obstacle && (step.Obstacle == "" || c.DownFor(n.options.Timing.GiveUp)) {
		n.obstacle = step.Obstacle
		if n.obstacle != "" {
			logf(n.world, slog.LevelError, "no view can be made: %s", n.obstacle)
		}
	}
	n.views.prefill()
}

// detect passes on this node's suspicions, and does what the detector wants done.
func (n *Node) detect() {
	c, cuts := n.cluster, n.local.cuts
	suspicious := c.Serving && n.local.home.TakeSuspicion()
	switch {
	case suspicious && c.Standing.Leader == c.ID:
		n.detector.Trigger()
	case suspicious:
		cuts.Trigger() //plant:skip no-trigger-is-sent
	}
	n.detector.Advance(cuts.NextID())
	for work, more := n.detector.Work(); more; work, more = n.detector.Work() {
		if work.Cut {
			cuts.Begin(nil, n.detector.Describe())
		}
		if work.Analysis != nil {
			n.world.Analyse(work.Analysis)
		}
		if work.Command != nil {
			n.detectorProposal = n.propose(work.Command)
		}
		for _, q := range work.Queries {
			n.router.Ask(detectorConn, q.ID, &q.Query)
		}
		for _, r := range work.Readers {
			n.router.Deliver(r.Caller, &wire.Answer{}, &protocol.Result{Events: r.Events})
		}
	}
}
