package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Bounds of one round. What a round leaves undone, the next one takes up.
const (
	maxVerdicts   = 1000
	maxSteps      = 20_000 // in all its incidents
	maxCycleSteps = 10_000 // in one incident
	// maxSearchWork bounds the steps spent on the victims after each knot's first.
	maxSearchWork = 1_000_000
)

// Detector plans one round after another. It must be given the cuts in order,
// each begun after the one before was complete.
type Detector struct {
	suspicions suspicions
	stuck      stuckRoots
}

// NewDetector returns a detector that reports a holder once it has kept others
// waiting for stuckAfter, or never if that is 0.
func NewDetector(stuckAfter wire.Duration) *Detector {
	return &Detector{stuck: stuckRoots{after: stuckAfter}}
}

// Plan returns what must be done about cut.
func (d *Detector) Plan(cut *Cut) Plan {
	r := round{net: newNet(cut)}
	r.plan(d.suspicions.review)
	r.Stuck = d.stuck.review(r.net)
	return r.Plan
}

// Analyze returns what a detector would do about cut if every outside wait in
// it were confirmed. It accepts any cut, however it was made.
func Analyze(cut *Cut) Plan {
	r := round{net: newNet(cut)}
	r.plan(func(_ *net, suspects []knot) (confirmed []*demand, fresh bool) {
		for _, k := range suspects {
			confirmed = append(confirmed, k.demands...)
		}
		return confirmed, false
	})
	return r.Plan
}

// round is the making of one plan.
type round struct {
	*net
	Plan
	// Deadlocks that nobody can break come up in every round, so they have a
	// quota of their own and cannot crowd out the others.
	broken, unbroken quota
	moved            map[*party]bool
}

type quota struct{ verdicts, steps int }

func (q quota) spent() bool { return q.verdicts >= maxVerdicts || q.steps >= maxSteps }

// confirmer is given the knots that use an outside wait. It returns their
// demands with the needs marked that it still doubts, and whether it has seen
// any for the first time.
type confirmer func(n *net, suspects []knot) (confirmed []*demand, fresh bool)

// plan deals first with what the cut alone proves, so that no report of a
// source can delay or change that.
func (r *round) plan(confirm confirmer) {
	var suspects []knot
	if r.holderWaits() {
		if !r.chooseVictims(r.knots(r.demands, holdNeed)) {
			return
		}
		if r.addQueues(); r.hasQueues {
			r.chooseMoves(r.knots(r.live(), holdNeed|queueNeed))
		}
		suspects = r.suspects()
	}
	confirmed, fresh := confirm(r.net, suspects)
	r.Again = r.Again || fresh
	if len(confirmed) > 0 && r.chooseVictims(r.knots(confirmed, holdNeed|outsideNeed)) && r.hasQueues {
		confirmed = slices.DeleteFunc(confirmed, func(d *demand) bool { return d.ended })
		r.chooseMoves(r.knots(confirmed, holdNeed|queueNeed|outsideNeed))
	}
}

// suspects returns the knots that use an outside wait, and notes the strangers in them.
func (r *round) suspects() []knot {
	if len(r.outside) == 0 {
		return nil
	}
	knots := r.knots(r.live(), holdNeed|queueNeed|outsideNeed)
	knots = slices.DeleteFunc(knots, func(k knot) bool { return !k.has(isOutside) })
	seen := r.nextStamp()
	for _, k := range knots {
		for _, d := range k.demands {
			// Only a wait in lockd is sure to describe a session in the next cut too.
			if p := d.party; !p.outside && p.wait == nil && p.seen != seen {
				p.seen = seen
				r.Strangers = append(r.Strangers, p.Session)
			}
		}
	}
	return knots
}

// chooseVictims reports whether it has dealt with every cycle of the knots.
func (r *round) chooseVictims(knots []knot) (complete bool) {
	complete = true
	budget := r.work + maxSearchWork
	for _, k := range knots {
		if r.broken.spent() {
			return false
		}
		complete = r.untie(k, budget, r.condemn) && complete
	}
	return complete
}

// condemn adds the verdict on a cycle, and reports whether there is room for more.
func (r *round) condemn(cycle []link) bool {
	q := &r.unbroken
	if !cycle[0].need.demand.isFirm() {
		q, r.Again = &r.broken, true
	}
	if !q.spent() {
		verdict := r.verdict(cycle)
		r.Verdicts = append(r.Verdicts, verdict)
		q.verdicts++
		q.steps += len(verdict.Incident.Cycle)
	}
	return !r.broken.spent()
}

func (r *round) chooseMoves(knots []knot) {
	for _, k := range knots {
		if slices.ContainsFunc(k.demands, func(d *demand) bool { return r.moved[d.party] }) {
			continue
		}
		if p := k.mover(); p != nil {
			if r.moved == nil {
				r.moved = map[*party]bool{}
			}
			r.moved[p], r.Again = true, true
			r.Moves = append(r.Moves, WaitRef{p.Session, p.wait.ID})
		}
	}
}
