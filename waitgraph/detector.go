package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Bounds of one round. What a round leaves undone, the next one takes up.
const (
	maxVerdicts   = 1000
	maxRoundBytes = 6 << 20 // of all its incidents, which are one entry of the Raft log
	maxCycleSteps = 10_000  // in one incident
	maxCycleText  = 1 << 20 // bytes of keys and names in one incident
)

// Budgets for the steps spent on the victims after each knot's first. A large
// cut gets fewer, since reading it has taken most of the time that a round
// should. Once a round has run out, more victims per reading matter more.
const (
	maxSearchWork = 2_000_000
	minSearchWork = 300_000
	workPerAsk    = 8
	catchUpWork   = 10_000_000
)

// Detector plans one round after another. It must be given the cuts in order,
// each begun after the one before was complete.
type Detector struct {
	suspicions suspicions
	stuck      stuckRoots
	behind     bool // the last round broke deadlocks until its budget ran out
}

// NewDetector returns a detector that reports a holder once it has kept others
// waiting for stuckAfter, or never if that is 0.
func NewDetector(stuckAfter wire.Duration) *Detector {
	return &Detector{stuck: stuckRoots{after: stuckAfter}}
}

// Plan returns what must be done about cut.
func (d *Detector) Plan(cut *Cut) Plan {
	r := newRound(cut)
	if d.behind {
		r.budget = catchUpWork
	}
	r.plan(d.suspicions.review)
	d.behind = r.budget < 0 && r.Again
	r.Stuck = d.stuck.review(r.scene)
	return r.Plan
}

// Analyze returns what a detector would do about cut if every outside wait in
// it were confirmed. It accepts any cut, however it was made.
func Analyze(cut *Cut) Plan {
	r := newRound(cut)
	r.plan(func(_ *scene, suspects []*net) (confirmed []*net, fresh bool) { return suspects, false })
	return r.Plan
}

// round is the making of one plan.
type round struct {
	*scene
	Plan
	budget int // of search steps
	// Deadlocks that nobody can break come up in every round, so they have a
	// quota of their own and cannot crowd out the others.
	broken, unbroken quota
}

type quota struct{ verdicts, bytes int }

func (q quota) spent() bool { return q.verdicts >= maxVerdicts || q.bytes >= maxRoundBytes }

// confirmer is given the knots that use an outside wait. It returns what is
// confirmed of them, and whether it has seen any wait for the first time.
type confirmer func(s *scene, suspects []*net) (confirmed []*net, fresh bool)

func newRound(cut *Cut) *round {
	s := newScene(cut)
	return &round{scene: s, budget: max(minSearchWork, maxSearchWork-workPerAsk*len(s.asks))}
}

// plan deals first with what the cut alone proves, so that no report of a
// source can delay or change that.
func (r *round) plan(confirm confirmer) {
	var suspects []*net
	if r.holderWaits() {
		holds := r.holdNet()
		if !r.chooseVictims(holds) {
			return
		}
		queues := r.queueNeeds()
		if len(queues) > 0 {
			r.Tangled = !r.chooseMoves(holds.plus(queues))
		}
		if len(r.outside) > 0 {
			suspects = r.suspects(holds.plus(queues, r.outsideNeeds()))
		}
	}
	confirmed, fresh := confirm(r.scene, suspects)
	r.Again = r.Again || fresh
	for _, n := range confirmed {
		if r.chooseVictims(n.only(func(x need) bool { return !isQueued(x) })) {
			r.chooseMoves(n.only(func(need) bool { return true }))
		}
	}
}

// suspects returns the knots that use an outside wait, and notes the strangers in them.
func (r *round) suspects(n *net) (suspects []*net) {
	for _, members := range n.knots() {
		knot := n.part(members)
		if !slices.ContainsFunc(knot.needs.items, isOutside) {
			continue
		}
		suspects = append(suspects, knot)
		for member := range knot.size() {
			// Only a wait in lockd is sure to describe a session in the next cut too.
			if p := knot.party(member); !p.outside && p.wait == nil {
				r.Describe = append(r.Describe, p.Session)
			}
		}
	}
	return suspects
}

// chooseVictims reports whether it has dealt with every cycle of a net of hard edges.
func (r *round) chooseVictims(n *net) (complete bool) {
	complete = true
	for _, members := range n.knots() {
		if r.broken.spent() {
			return false
		}
		n.sortByValue(members)
		knot := n.part(members)
		complete = knot.untie(&r.budget, func(cycle []link) bool { return r.condemn(knot, cycle) }) && complete
	}
	return complete
}

// condemn adds the verdict on a cycle, and reports whether there is room for more.
func (r *round) condemn(knot *net, cycle []link) bool {
	q := &r.unbroken
	if cycle[0].need.demand == endable {
		q, r.Again = &r.broken, true
	}
	if !q.spent() {
		verdict := knot.verdict(cycle)
		r.Verdicts = append(r.Verdicts, verdict)
		q.verdicts++
		q.bytes += verdict.Incident.Msgsize()
	}
	return !r.broken.spent()
}

// chooseMoves reports whether it found a move for every knot.
func (r *round) chooseMoves(n *net) (complete bool) {
	complete = true
	for _, members := range n.knots() {
		if p := n.part(members).mover(); p != nil {
			p.moved, r.Again = true, true
			r.Moves = append(r.Moves, WaitRef{p.Session, p.wait.ID})
		} else {
			complete = false
		}
	}
	return complete
}
