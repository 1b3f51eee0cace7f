package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Bounds of one round. What a round leaves undone, the next one takes up.
const (
	maxVerdicts   = 1000
	maxRoundBytes = 8 << 20 // of all its incidents, which are one entry of the Raft log
	maxCycleSteps = 10_000  // in one incident
	maxCycleText  = 1 << 20 // bytes of keys, names, sites and labels in one incident
)

// Budgets for the search steps spent on each deadlock's victims after its first.
// A large cut gets fewer steps, since reading it has used most of the round's time.
// After a round has run out of steps, the next gets many more, so that the cut is
// read fewer times in all.
const (
	maxSearchWork = 2_000_000
	minSearchWork = 300_000
	workPerWant   = 8
	catchUpWork   = 10_000_000
)

// Detector plans one round after another. It must be given the cuts in order,
// each begun after the one before was complete.
type Detector struct {
	suspicions suspicions
	stuck      stuckReports
	behind     bool // the last round broke deadlocks until its budget ran out
}

// NewDetector returns a detector that reports a holder once it has kept others
// waiting for stuckAfter, or never if that is 0.
func NewDetector(stuckAfter wire.Duration) *Detector {
	return &Detector{stuck: stuckReports{after: stuckAfter}}
}

// Plan returns what must be done about cut.
func (d *Detector) Plan(cut *Cut) Plan {
	r := newRound(cut)
	if d.behind {
		r.budget = catchUpWork
	}
	r.plan(d.suspicions.review)
	d.behind = r.budget < 0 && r.Again
	r.Stuck = d.stuck.review(r.indexedCut)
	return r.Plan
}

// Analyze returns what a detector would do about cut if every outside wait and
// every certain declared wait in it were confirmed. It accepts any cut, however it was made.
func Analyze(cut *Cut) Plan {
	r := newRound(cut)
	r.plan(believe)
	return r.Plan
}

func believe(_ *round, suspects []*needGraph) (confirmed []*needGraph) { return suspects }

// round is the making of one plan.
type round struct {
	*indexedCut
	Plan
	budget int // of search steps
	// Deadlocks that nobody can break come up in every round, so they have a
	// quota of their own and cannot use up that of the others.
	broken, unbroken quota
}

type quota struct{ verdicts, bytes int }

func (q quota) spent() bool { return q.verdicts >= maxVerdicts || q.bytes >= maxRoundBytes }

// confirmer is given the deadlocks that use hearsay, and returns what is confirmed
// of them. It adds to the round's plan what it needs to confirm the rest.
type confirmer func(r *round, suspects []*needGraph) (confirmed []*needGraph)

func newRound(cut *Cut) *round {
	s := indexCut(cut)
	return &round{indexedCut: s, budget: max(minSearchWork, maxSearchWork-workPerWant*len(s.wants))}
}

// plan deals first with what the cut alone proves, so that no source and no
// client can delay or change that.
func (r *round) plan(confirm confirmer) {
	r.describe()
	var suspects []*needGraph
	if r.holderWaits() {
		holds := r.holdGraph()
		complete := r.chooseVictims(holds)
		if !complete {
			return
		}
		queues := r.queueNeeds()
		if len(queues) > 0 {
			r.Tangled = !r.chooseMoves(holds.withExtraNeeds(queues))
		}
		if hearsay := r.hearsayNeeds(); len(hearsay) > 0 {
			suspects = r.suspects(holds.withExtraNeeds(queues, hearsay))
		}
	}
	for _, n := range confirm(r, suspects) {
		complete := r.chooseVictimsOfHearsay(n)
		if !complete {
			continue
		}
		left := n.filter(func(need) bool { return true })
		mended := r.chooseMoves(left)
		// A source's next report starts a round anyway.
		r.Tangled = r.Tangled || !mended && slices.ContainsFunc(left.needs.items, isQueued) && !slices.ContainsFunc(left.needs.items, isOutside)
	}
}

// hearsayNeeds returns the hard edges that lie outside the cut. It follows holdGraph.
func (s *indexedCut) hearsayNeeds() []need {
	return slices.Concat(s.outsideNeeds(), s.poolNeeds, s.linkNeeds(callNeed))
}

// describe notes the sessions that wait in a source and not in lockd. Only a wait in
// lockd is sure to put a session's value, its parent and its call into the next cut.
func (r *round) describe() {
	noted := map[int32]bool{}
	for _, a := range r.wants[len(r.wants)-len(r.outside):] {
		if p := &r.parties[a.party]; !p.outside && p.wait == nil && !noted[a.party] {
			noted[a.party] = true
			r.Describe = append(r.Describe, p.Session)
		}
	}
}

// suspects returns the deadlocks that use hearsay.
func (r *round) suspects(n *needGraph) (suspects []*needGraph) {
	for _, members := range n.deadlocks() {
		deadlock := n.subgraph(members)
		if slices.ContainsFunc(deadlock.needs.items, isHearsay) {
			suspects = append(suspects, deadlock)
		}
	}
	return suspects
}

// chooseVictims reports whether it has dealt with every cycle of a graph of hard edges.
func (r *round) chooseVictims(n *needGraph) (complete bool) {
	complete = true
	for _, members := range n.deadlocks() {
		if r.broken.spent() {
			return false
		}
		n.sortByValue(members)
		n.putSparedFirst(members)
		deadlock := n.subgraph(members)
		deadlock = deadlock.withRelays() //plant:skip victim-frees-nothing
		complete = deadlock.findVictims(&r.budget, func(cycle []cycleEdge) bool { return r.addVerdict(deadlock, cycle) }) && complete
	}
	return complete
}

// addVerdict adds the verdict on a cycle, and reports whether there is room for more.
func (r *round) addVerdict(deadlock *needGraph, cycle []cycleEdge) bool {
	q := &r.unbroken
	if cycle[0].need.class == endable && deadlock.unentitledSource(cycle, deadlock.ownerOf(*cycle[0].need)) == nil {
		q, r.Again = &r.broken, true
	}
	if !q.spent() {
		verdict := deadlock.verdict(cycle)
		r.Verdicts = append(r.Verdicts, verdict)
		q.verdicts++
		q.bytes += verdict.Incident.Msgsize()
	}
	return !r.broken.spent()
}

// chooseMoves reports whether it found a move for every deadlock.
func (r *round) chooseMoves(n *needGraph) (complete bool) {
	complete = true
	for _, members := range n.deadlocks() {
		if p := n.subgraph(members).partyToMove(); p != nil {
			p.moved, r.Again = true, true
			r.Moves = append(r.Moves, WaitRef{p.Session, p.wait.ID})
		} else {
			complete = false
		}
	}
	return complete
}
