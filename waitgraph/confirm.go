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
func (s *suspicions) review(n *net, suspects []knot) (confirmed []*demand, fresh bool) {
	if len(suspects) == 0 || s.view != n.cut.View {
		*s = suspicions{view: n.cut.View}
	}
	if len(suspects) == 0 {
		return nil, false
	}
	s.round++
	s.follow(n.sources)
	earlier := s.waits
	s.waits = make(map[waitName]suspicion, len(earlier))
	for _, k := range suspects {
		fresh = s.suspect(k, earlier) || fresh
		if s.doubt(k) {
			confirmed = append(confirmed, k.demands...)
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
func (s *suspicions) suspect(k knot, earlier map[waitName]suspicion) (fresh bool) {
	for _, d := range k.demands {
		fence := d.party.newestFence()
		for x := d.needs; x != nil; x = x.next {
			if x.gate.knot != k.stamp {
				continue
			}
			name := x.ask.name()
			known, ok := earlier[name]
			if !ok || fence > known.fence {
				known, fresh = suspicion{s.round, fence}, true
			}
			s.waits[name] = known
		}
	}
	return fresh
}

// doubt marks the needs of a knot that are not confirmed, and reports whether
// an outside one is. The rest of a knot can be confirmed while newcomers keep
// joining it, or while a source that adds nothing confirmed is silent.
func (s *suspicions) doubt(k knot) (confirmed bool) {
	horizon := math.MaxInt
	for _, d := range k.demands {
		for x := d.needs; x != nil; x = x.next {
			if x.doubted = x.gate.knot != k.stamp; x.doubted || !isOutside(x) {
				continue
			}
			own := s.sources[x.ask.resource.source.name()].horizon
			if x.doubted = s.waits[x.ask.name()].since >= own; !x.doubted {
				horizon, confirmed = min(horizon, own), true
			}
		}
	}
	for _, d := range k.demands {
		for x := d.needs; x != nil; x = x.next {
			x.doubted = x.doubted || s.waits[x.ask.name()].since >= horizon
		}
	}
	return confirmed
}

func (from *source) name() sourceName { return sourceName{from.node.Node, from.Name} }

func (a *ask) name() waitName {
	if a.claim != nil {
		return waitName{session: a.party.Session, number: a.party.wait.ID}
	}
	wait := &a.outside.Wait
	return waitName{source: a.resource.source.name(), id: wait.ID, waiter: wait.Waiter, blocker: wait.Blocker, number: a.outside.First}
}

func (p *party) newestFence() (fence wire.Fence) {
	for h := p.holdings; h != nil; h = h.nextOfParty {
		if h.hold != nil {
			fence = max(fence, h.hold.Fence)
		}
	}
	return fence
}
