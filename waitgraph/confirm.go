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
// last wait of a deadlock came under suspicion.
//
// Say that the next cut shows a source's report number s. Report s+1 may have been
// observed before the instant, and been slow to arrive. But a source observes only
// after its last report was answered, so report s+2 was observed after it.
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
	// observedSince is a round such that the source's latest observation began after
	// every earlier round had ended.
	observedSince int
	serials       []seenSerial // the serials that are not yet two behind, oldest first
}

// seenSerial is a serial, with the last round that showed it.
type seenSerial struct {
	serial uint64
	round  int
}

func (m seenSerial) isTwoBehind(latest uint64) bool {
	return latest-m.serial >= 2
}

// review is the detector's confirmer.
func (s *suspicions) review(indexed *indexedCut, suspects []*needGraph) (confirmed []*needGraph, fresh bool) {
	if len(suspects) == 0 || s.view != indexed.cut.View {
		*s = suspicions{view: indexed.cut.View}
	}
	if len(suspects) == 0 {
		return nil, false
	}
	s.round++
	s.follow(indexed.sources)
	earlier := s.waits
	s.waits = make(map[waitName]suspicion, len(earlier))
	for _, deadlock := range suspects {
		fresh = s.suspect(deadlock, earlier) || fresh
		deadlock = s.confirmedOf(deadlock) //plant:skip sources-believed-at-once
		if deadlock != nil {
			confirmed = append(confirmed, deadlock)
		}
	}
	return confirmed, fresh
}

func (s *suspicions) follow(sources []*source) {
	earlier := s.sources
	s.sources = make(map[sourceName]*progress, len(sources))
	for _, from := range sources {
		p := earlier[from.name()]
		if p == nil || from.Serial < p.serials[len(p.serials)-1].serial {
			p = &progress{}
		}
		for len(p.serials) > 0 && p.serials[0].isTwoBehind(from.Serial) {
			p.observedSince, p.serials = p.serials[0].round, p.serials[1:]
		}
		if last := len(p.serials) - 1; last >= 0 && p.serials[last].serial == from.Serial {
			p.serials = p.serials[:last]
		}
		p.serials = append(p.serials, seenSerial{from.Serial, s.round})
		s.sources[from.name()] = p
	}
}

// suspect notes the waits of a deadlock, and reports whether any is new.
func (s *suspicions) suspect(deadlock *needGraph, earlier map[waitName]suspicion) (fresh bool) {
	for member, p := range deadlock.members {
		fence := newestFence(deadlock.holdings.at(p))
		for _, x := range deadlock.needs.at(int32(member)) {
			name := deadlock.want(x.want).name()
			known, ok := earlier[name]
			if !ok || fence > known.fence {
				known, fresh = suspicion{s.round, fence}, true
			}
			s.waits[name] = known
		}
	}
	return fresh
}

// confirmedOf returns the waits of a deadlock that all existed at one instant, or
// nil if no outside wait is among them. So a cycle can be confirmed while
// newcomers keep joining its deadlock, or while a source that has no part in it is silent.
func (s *suspicions) confirmedOf(deadlock *needGraph) *needGraph {
	seenAgain := func(name waitName) bool { return s.waits[name].since < s.sources[name.source].observedSince }
	observedSince := math.MaxInt
	for _, x := range deadlock.needs.items {
		if name := deadlock.want(x.want).name(); isOutside(x) && seenAgain(name) {
			observedSince = min(observedSince, s.sources[name.source].observedSince)
		}
	}
	if observedSince == math.MaxInt {
		return nil
	}
	return deadlock.filter(func(x need) bool {
		name := deadlock.want(x.want).name()
		return s.waits[name].since < observedSince && (!isOutside(x) || seenAgain(name))
	})
}

func (from *source) name() sourceName { return sourceName{from.node.Node, from.Name} }

func (a want) name() waitName {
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
