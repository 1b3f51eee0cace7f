package waitgraph

import (
	"fmt"
	"maps"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// maxStuck bounds the stuck events of one round.
const maxStuck = 100

// StuckNow lists what is stuck in a cut: deadlocks without a victim, suspected
// deadlocks, and the holders that have kept others waiting for stuckAfter, or none
// of those if that is 0. It lists at most 100 of each kind.
func StuckNow(cut *Cut, stuckAfter wire.Duration) []wire.Stuck {
	roots := stuckRoots{after: stuckAfter}
	return roots.review(indexCut(cut))
}

// stuckRoots reports each holder that keeps others waiting for long, once.
type stuckRoots struct {
	after wire.Duration
	// reported tells when each was last seen stuck. It is remembered a while
	// longer, as a waiter that polls is missing from some cuts.
	reported map[string]wire.Instant
}

func (s *stuckRoots) review(indexed *indexedCut) (events []wire.Stuck) {
	now := indexed.cut.Time
	maps.DeleteFunc(s.reported, func(_ string, seen wire.Instant) bool { return now.Sub(seen) > s.rememberFor() })
	if s.after <= 0 || !s.anyLongWait(indexed) {
		return nil
	}
	if s.reported == nil {
		s.reported = map[string]wire.Instant{}
	}
	n := indexed.holdGraph().wholeGraph()
	tally := newWaiterTally(n)
	for _, r := range n.roots() {
		// A long queue that moves has a long wait, but no holder to blame.
		if r.age < s.after {
			break
		}
		tally.count(&r)
		if r.waited < s.after {
			continue
		}
		id := r.party.id()
		if _, known := s.reported[id]; !known {
			if len(events) == maxStuck {
				continue
			}
			events = append(events, r.event(now))
		}
		s.reported[id] = now
	}
	return events
}

// rememberFor is how long a root is remembered. It must span the gap between two
// rounds, however short the threshold is.
func (s *stuckRoots) rememberFor() wire.Duration { return max(s.after, wire.DefaultWait) }

func (s *stuckRoots) anyLongWait(indexed *indexedCut) bool {
	for i := int32(0); int(i) < len(indexed.wants); i++ {
		a := indexed.want(i)
		if a.waited() >= s.after {
			return true
		}
		if a.claim != nil {
			i = a.party.claims.to - 1 // its other claims have waited as long
		}
	}
	return false
}

func (r *root) event(now wire.Instant) wire.Stuck {
	advice := "If it has hung, abort it."
	if r.party.outside {
		advice = "If it has hung, end it there."
	}
	return wire.Stuck{
		Time:    now,
		Session: r.party.id(),
		Name:    r.party.Name,
		Node:    r.party.nodeName(),
		Key:     r.resource.name,
		Waiters: r.waiters,
		Waited:  r.waited,
		Summary: fmt.Sprintf("%s holds %s and has kept %s waiting for up to %v. It waits for nothing that lockd can see, so this is no deadlock. %s",
			capital(r.party.title()), resourcePhrase(r.resource.name, r.resource.sourceName()), printable.Count(r.waiters, "other"), rounded(r.waited), advice),
	}
}
