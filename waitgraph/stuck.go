package waitgraph

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// Bounds of the stuck events of one round.
const (
	// MaxStuck is how many of each kind one round reports, or StuckNow lists.
	MaxStuck      = 100
	maxStuckSteps = 100 // in one event
)

// StuckNow lists what is stuck in a cut: deadlocks without a victim, suspected
// deadlocks, and the holders that have kept others waiting for stuckAfter, or none
// of those if that is 0. It lists at most 100 of each kind.
func StuckNow(cut *Cut, stuckAfter wire.Duration) []wire.Stuck {
	return SelectStuck(cut, stuckAfter, func(*wire.Stuck) bool { return true })
}

// SelectStuck is StuckNow for only what is wanted, so that the rest takes none of its room.
func SelectStuck(cut *Cut, stuckAfter wire.Duration, wanted func(*wire.Stuck) bool) []wire.Stuck {
	r, list := newRound(cut), []wire.Stuck{}
	r.plan(believe)
	for _, v := range r.Verdicts {
		if !v.Unbreakable() || len(list) == MaxStuck {
			continue
		}
		e := stuckCycle(wire.StuckDeadlock, cut.Time, v.Incident.Cycle)
		e.Summary, e.Cure = v.Incident.Summary+" "+v.Incident.Reason, v.Incident.Cure
		if wanted(&e) {
			list = append(list, e)
		}
	}
	reports := stuckReports{after: stuckAfter, wanted: wanted}
	return append(list, reports.review(r.indexedCut)...)
}

// stuckCycle returns what a cycle's steps tell of its event.
func stuckCycle(kind wire.StuckKind, now wire.Instant, cycle []wire.Step) wire.Stuck {
	e := wire.Stuck{Time: now, Kind: kind, Session: cycle[0].Session, Name: cycle[0].Name, Node: cycle[0].Node, Cycle: cycle[:min(len(cycle), maxStuckSteps)]}
	e.Labels, e.Owner = cycle[0].Labels, cycle[0].Owner
	listed := map[string]bool{"": true}
	for i, s := range cycle {
		if s.Via != "" {
			continue
		}
		e.Waiters, e.Waited = e.Waiters+1, max(e.Waited, s.Waited)
		if !listed[s.Key] && i < maxStuckSteps {
			listed[s.Key], e.Keys = true, append(e.Keys, s.Key)
		}
	}
	if len(e.Keys) > 0 {
		e.Key = e.Keys[0]
	}
	return e
}

// stuckReports reports each suspected deadlock, and each holder that keeps others
// waiting for long, once.
type stuckReports struct {
	after  wire.Duration
	wanted func(*wire.Stuck) bool // nil wants all
	// reported tells when each was last seen stuck. It is remembered a while
	// longer, as a waiter that polls is missing from some cuts.
	reported map[stuckName]wire.Instant
}

type stuckName struct {
	kind  wire.StuckKind
	party string
}

func (s *stuckReports) review(indexed *indexedCut) (events []wire.Stuck) {
	now := indexed.cut.Time
	maps.DeleteFunc(s.reported, func(_ stuckName, seen wire.Instant) bool { return now.Sub(seen) > s.rememberFor() })
	room := MaxStuck
	report := func(name stuckName, event func() wire.Stuck) {
		if _, known := s.reported[name]; !known {
			if room == 0 {
				return
			}
			if e := event(); s.wanted == nil || s.wanted(&e) {
				events, room = append(events, e), room-1
			}
		}
		if s.reported == nil {
			s.reported = map[stuckName]wire.Instant{}
		}
		s.reported[name] = now
	}
	indexed.suspected(func(starter *party, cycle []cycleEdge, deadlock *needGraph) {
		report(stuckName{wire.StuckSuspected, starter.id()}, func() wire.Stuck { return deadlock.suspicionOf(starter, cycle) })
	})
	if s.after <= 0 || !s.anyLongWait(indexed) {
		return events
	}
	room = MaxStuck
	n := indexed.holdGraph().wholeGraph()
	tally := newWaiterTally(n)
	for _, r := range n.roots() {
		// A long queue that moves has a long wait, but no holder to blame.
		if r.age < s.after {
			break
		}
		tally.count(&r)
		suspected := s.reported[stuckName{wire.StuckSuspected, r.party.id()}] == now && indexed.layered
		if r.waited >= s.after && !suspected && !r.holder.Lingers {
			// It goes by the holder, whose helpers may come and go.
			report(stuckName{wire.StuckHolder, r.holder.id()}, func() wire.Stuck { return indexed.stuckHolder(&r) })
		}
	}
	return events
}

// rememberFor is how long an event is remembered. It must span the gap between two
// rounds, however short the threshold is.
func (s *stuckReports) rememberFor() wire.Duration { return max(s.after, wire.DefaultWait) }

func (s *stuckReports) anyLongWait(indexed *indexedCut) bool {
	for i := int32(0); int(i) < len(indexed.wants); i++ {
		a := indexed.want(i)
		if a.waited() >= s.after {
			return true
		}
		if a.claim != nil && a.pooled == nil {
			i = a.party.claims.to - 1 // its other claims have waited as long
		}
	}
	return false
}

func (s *indexedCut) stuckHolder(r *root) wire.Stuck {
	doing := "It waits for nothing that lockd can see"
	if k := r.party.kin; k != nil && k.await != nil {
		doing = "It waits for " + quote(k.await.What) + ", behind which lockd sees no wait"
	}
	if r.party != r.holder {
		role := "its helper "
		if !r.holder.covers(r.party) {
			role = "its callee "
		}
		doing = "It waits for " + role + r.party.title() + ". That one" + doing[len("It"):]
	}
	owner := r.party.Owner
	if r.party.outside && r.resource.source != nil {
		owner = r.resource.source.Owner
	}
	return wire.Stuck{
		Time:    s.cut.Time,
		Kind:    wire.StuckHolder,
		Session: r.party.id(),
		Name:    r.party.Name,
		Owner:   owner,
		Node:    r.party.nodeName(),
		Key:     r.resource.name,
		Keys:    []string{r.resource.name},
		Waiters: r.waiters,
		Waited:  r.waited,
		Site:    r.site,
		Labels:  r.party.labels(),
		Summary: fmt.Sprintf("%s holds %s and has kept %s waiting for up to %v.%s %s: it may be slow, hung, or in a deadlock through a wait that lockd is not told of. %s",
			capital(s.introduce(r.holder)), resourcePhrase(r.resource.name, r.resource.sourceName()), printable.Count(r.waiters, "other"), rounded(r.waited),
			r.holder.whereabouts(r.resource.heldNoun(), r.site, ""), doing, r.party.adviceIfStuck()),
	}
}

func (p *party) adviceIfStuck() string {
	switch {
	case p.outside:
		return cmp.Or(p.note, "If it has hung, end it there.")
	case p.Aborted:
		return "It has been aborted, and keeps its locks until it closes or its lease ends. A forced abort frees them now."
	}
	return "If it has hung, abort it."
}
