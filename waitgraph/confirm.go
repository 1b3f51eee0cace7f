package waitgraph

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// suspicions confirms the deadlocks that use an outside wait.
//
// Each source looks at its own moment, so waits that never existed together can
// meet in one cut. But a wait that was seen both before and after some instant
// existed at that instant. The instant used is the end of the round in which the
// last wait of a deadlock came under suspicion. The next cut begins after it,
// and shows a source's report s. Report s+1 may have been observed earlier, but
// a source observes only after its last report was answered, so s+2 was not.
type suspicions struct {
	view    uint64
	round   int
	waits   map[waitName]suspicion
	sources map[sourceName]*progress
}

// waitName names a lockd wait by session and id, or an outside wait.
type waitName struct {
	session             wire.SessionID
	source              sourceName
	id, waiter, blocker string
	number              uint64 // Wait.ID, or OutsideWait.First
}

type sourceName struct {
	node wire.NodeID
	name string
}

type suspicion struct {
	since int // a round
	// fence is the newest that the waiter was seen to hold. A newer hold may close
	// a cycle that was open before, so it starts the suspicion again.
	fence wire.Fence
}

// progress follows one source's reports.
type progress struct {
	// horizon is the latest round before which the source's latest observation
	// cannot have begun.
	horizon int
	marks   []mark // the serials that are not yet two behind, oldest first
}

// mark is a serial, with the last round that showed it.
type mark struct {
	serial uint64
	round  int
}

// review is the detector's confirmer.
func (s *suspicions) review(scene *scene, suspects []*net) (confirmed []*net, fresh bool) {
	if len(suspects) == 0 || s.view != scene.cut.View {
		*s = suspicions{view: scene.cut.View}
	}
	if len(suspects) == 0 {
		return nil, false
	}
	s.round++
	s.follow(scene.sources)
	earlier := s.waits
	s.waits = make(map[waitName]suspicion, len(earlier))
	for _, knot := range suspects {
		fresh = s.suspect(knot, earlier) || fresh
		if n := s.confirmedOf(knot); n != nil {
			confirmed = append(confirmed, n)
		}
	}
	return confirmed, fresh
}

func (s *suspicions) follow(sources []*source) {
	earlier := s.sources
	s.sources = make(map[sourceName]*progress, len(sources))
	for _, from := range sources {
		p := earlier[from.name()]
		if p == nil || from.Serial < p.marks[len(p.marks)-1].serial {
			p = &progress{}
		}
		for len(p.marks) > 0 && from.Serial-p.marks[0].serial >= 2 {
			p.horizon, p.marks = p.marks[0].round, p.marks[1:]
		}
		if last := len(p.marks) - 1; last >= 0 && p.marks[last].serial == from.Serial {
			p.marks = p.marks[:last]
		}
		p.marks = append(p.marks, mark{from.Serial, s.round})
		s.sources[from.name()] = p
	}
}

// suspect notes the waits of a knot, and reports whether any is new.
func (s *suspicions) suspect(knot *net, earlier map[waitName]suspicion) (fresh bool) {
	for member, p := range knot.members {
		fence := newestFence(knot.holdings.at(p))
		for _, x := range knot.needs.at(int32(member)) {
			name := knot.ask(x.ask).name()
			known, ok := earlier[name]
			if !ok || fence > known.fence {
				known, fresh = suspicion{s.round, fence}, true
			}
			s.waits[name] = known
		}
	}
	return fresh
}

// confirmedOf returns the waits of a knot that all existed at one instant, or
// nil if no outside wait is among them. So a cycle can be confirmed while
// newcomers keep joining its knot, or while a source that has no part in it is silent.
func (s *suspicions) confirmedOf(knot *net) *net {
	seenAgain := func(name waitName) bool { return s.waits[name].since < s.sources[name.source].horizon }
	horizon := math.MaxInt
	for _, x := range knot.needs.items {
		if name := knot.ask(x.ask).name(); isOutside(x) && seenAgain(name) {
			horizon = min(horizon, s.sources[name.source].horizon)
		}
	}
	if horizon == math.MaxInt {
		return nil
	}
	return knot.only(func(x need) bool {
		name := knot.ask(x.ask).name()
		return s.waits[name].since < horizon && (!isOutside(x) || seenAgain(name))
	})
}

func (from *source) name() sourceName { return sourceName{from.node.Node, from.Name} }

func (a ask) name() waitName {
	if a.claim != nil {
		return waitName{session: a.party.Session, number: a.party.wait.ID}
	}
	wait := &a.outside.Wait
	return waitName{source: a.resource.source.name(), id: wait.ID, waiter: wait.Waiter, blocker: wait.Blocker, number: a.outside.First}
}

func newestFence(holdings []holding) (fence wire.Fence) {
	for _, h := range holdings {
		if h.hold != nil {
			fence = max(fence, h.hold.Fence)
		}
	}
	return fence
}
