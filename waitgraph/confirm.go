package waitgraph

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// suspicions confirms the deadlocks that use hearsay: an outside or a declared wait.
//
// Each source or client looks at its own moment, so waits that never existed together can
// meet in one cut. But a wait that was seen both before and after some instant
// existed at that instant. The instant used is the end of the round in which the
// last wait of a deadlock came under suspicion.
//
// The answers to a source are numbered. Say that the next cut shows answer s as the
// latest. Every later answer was given after the instant, so a report that was
// observed after one of those was too, however slowly or often it arrives.
//
// A client is asked instead. A round's Confirmation goes out after its cut is
// complete, so the poll that meets it was sent after that instant.
//
// A checkout is hearsay too. Its party's waits count only once it is confirmed with
// them. Until then the party can finish, and so is in nobody's way.
type suspicions struct {
	view  uint64
	round int
	// stamps is what a round's number is added to, to make its stamp. It keeps
	// this detector from taking another's stamps for its own.
	stamps  uint64
	waits   map[waitName]suspicion
	sources map[sourceName]*progress
}

// waitName names an outside wait, or a session's by its id. Its wait for its children has none.
type waitName struct {
	session             wire.SessionID
	holder              wire.SessionID // that has declared the connection in an outside wait's way
	source              sourceName
	id, waiter, blocker string
	number              uint64 // Wait.ID, Await.ID or OutsideWait.First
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
	serials       []seenSerial // those that no observation has come after yet, oldest first
}

// seenSerial is a serial, with the last round that showed it.
type seenSerial struct {
	serial uint64
	round  int
}

// review is the detector's confirmer.
func (s *suspicions) review(r *round, suspects []*needGraph) (confirmed []*needGraph) {
	if len(suspects) == 0 || s.view != r.cut.View {
		s.view, s.waits, s.sources = r.cut.View, nil, nil
	}
	if len(suspects) == 0 {
		return nil
	}
	if s.round == 0 {
		s.stamps = digest{}.text(r.cut.ID).number(uint64(r.cut.Time)).sum() >> 1
	}
	s.round++
	s.follow(r.sources)
	earlier := s.waits
	s.waits = make(map[waitName]suspicion, len(earlier))
	for _, deadlock := range suspects {
		newest := s.suspect(deadlock, earlier)
		r.Again = r.Again || newest == s.round
		r.Confirm = append(r.Confirm, s.questions(deadlock, newest)...)
		deadlock = s.confirmedOf(deadlock) //plant:skip sources-believed-at-once
		if deadlock != nil {
			confirmed = append(confirmed, deadlock)
		}
	}
	return confirmed
}

func (s *suspicions) follow(sources []*source) {
	earlier := s.sources
	s.sources = make(map[sourceName]*progress, len(sources))
	for _, from := range sources {
		p := earlier[from.name()]
		if p == nil || from.Serial < p.serials[len(p.serials)-1].serial {
			p = &progress{}
		}
		for len(p.serials) > 0 && p.serials[0].serial < from.After {
			p.observedSince, p.serials = p.serials[0].round, p.serials[1:]
		}
		if last := len(p.serials) - 1; last >= 0 && p.serials[last].serial == from.Serial {
			p.serials = p.serials[:last]
		}
		p.serials = append(p.serials, seenSerial{from.Serial, s.round})
		s.sources[from.name()] = p
	}
}

// suspect notes the waits of a deadlock, and returns the round in which the last of
// them came under suspicion.
func (s *suspicions) suspect(deadlock *needGraph, earlier map[waitName]suspicion) (newest int) {
	for member, p := range deadlock.members {
		fence := newestFence(deadlock.holdings.at(p))
		note := func(name waitName) {
			known, ok := earlier[name]
			if !ok || fence > known.fence {
				known = suspicion{s.round, fence}
			}
			s.waits[name], newest = known, max(newest, known.since)
		}
		for _, x := range deadlock.needs.at(int32(member)) {
			note(deadlock.want(x.want).name())
		}
		for _, checkout := range deadlock.checkouts[p] {
			note(checkout.name())
		}
	}
	return newest
}

// questions asks about a deadlock's declared waits that have not been affirmed since a round.
func (s *suspicions) questions(deadlock *needGraph, round int) (questions []Confirmation) {
	for _, declared := range deadlock.declarations() {
		if s.affirmedSince(declared) <= round {
			questions = append(questions, Confirmation{declared.Party.Session, declared.ID, s.stamps + uint64(s.round)})
		}
	}
	return questions
}

// declarations returns the declared waits and the checkouts that a deadlock needs.
func (n *needGraph) declarations() (all []*Await) {
	for _, x := range n.needs.items {
		if isHearsay(x) && !isOutside(x) {
			all = append(all, n.want(x.want).declared())
		}
	}
	for _, p := range n.members {
		all = append(all, n.checkouts[p]...)
	}
	return all
}

// observedSince returns a round such that the latest observation of some hearsay
// began after every earlier round had ended.
func (s *suspicions) observedSince(a want) int {
	if a.outside == nil {
		return s.affirmedSince(a.declared())
	}
	since := s.sources[a.resource.source.name()].observedSince
	for _, used := range a.aliases {
		since = min(since, s.sources[used.source.name()].observedSince)
	}
	return since
}

// affirmedSince is observedSince for a declaration.
func (s *suspicions) affirmedSince(declared *Await) int {
	asked := min(declared.Affirmed-s.stamps, uint64(s.round))
	if asked == uint64(s.round) { //plant:false declared-wait-believed-at-once
		return 0 // the stamp is none of ours
	}
	return int(asked) + 1
}

// confirmedOf returns the waits of a deadlock that all existed at one instant, or
// nil if no hearsay is among them. So a cycle can be confirmed while
// newcomers keep joining its deadlock, or while a source that has no part in it is silent.
func (s *suspicions) confirmedOf(deadlock *needGraph) *needGraph {
	seenAgain := func(a want) bool { return s.waits[a.name()].since < s.observedSince(a) }
	observedSince := math.MaxInt
	for _, x := range deadlock.needs.items {
		if a := deadlock.want(x.want); isHearsay(x) && seenAgain(a) {
			observedSince = min(observedSince, s.observedSince(a))
		}
	}
	if observedSince == math.MaxInt {
		return nil
	}
	observedSince, doubted := s.confirmCheckouts(deadlock, observedSince)
	// A party may only have borrowed what the cycle needs. With its lender left out it
	// would be a victim that frees nothing, so it is not judged before its ancestors.
	leftOut := func(p *party) bool { return doubted[p] || s.waits[waitName{session: p.Session}].since >= observedSince }
	return deadlock.filter(func(x need) bool {
		a := deadlock.want(x.want)
		if doubted[a.party] { //plant:false checkout-believed-at-once
			return false
		}
		waitsForAncestor := a.party.hasAncestor(leftOut) //plant:false borrower-confirmed-before-its-lender
		return s.waits[a.name()].since < observedSince && (!isHearsay(x) || seenAgain(a)) && !waitsForAncestor
	})
}

// confirmCheckouts lowers observedSince to suit the checkouts that were seen again. It
// returns the parties that have any other.
func (s *suspicions) confirmCheckouts(deadlock *needGraph, observedSince int) (_ int, doubted map[*party]bool) {
	seenAgain := func(checkout *Await) bool { return s.waits[checkout.name()].since < s.affirmedSince(checkout) }
	for _, p := range deadlock.members {
		for _, checkout := range deadlock.checkouts[p] {
			if seenAgain(checkout) {
				observedSince = min(observedSince, s.affirmedSince(checkout))
			}
		}
	}
	doubted = map[*party]bool{}
	for _, p := range deadlock.members {
		for _, checkout := range deadlock.checkouts[p] {
			if !seenAgain(checkout) || s.waits[checkout.name()].since >= observedSince {
				doubted[&deadlock.parties[p]] = true
			}
		}
	}
	return observedSince, doubted
}

func (from *source) name() sourceName { return sourceName{from.node.Node, from.Name} }

func (a want) name() waitName {
	switch {
	case a.declared() != nil:
		return a.declared().name()
	case a.claim != nil:
		return waitName{session: a.party.Session, number: a.party.wait.ID}
	case a.link != nil:
		return waitName{session: a.party.Session}
	}
	wait := &a.outside.Wait
	name := waitName{session: a.party.Session, source: a.resource.source.name(), id: wait.ID, waiter: wait.Waiter, blocker: wait.Blocker, number: a.outside.First}
	if a.checkout != nil {
		name.holder = a.checkout.Party.Session
	}
	for _, used := range a.aliases {
		name.number += used.First // so an alias that has changed makes it another wait
	}
	return name
}

func (a *Await) name() waitName { return waitName{session: a.Party.Session, number: a.ID} }

func newestFence(holdings []holding) (fence wire.Fence) {
	for _, h := range holdings {
		if h.hold != nil {
			fence = max(fence, h.hold.Fence)
		}
	}
	return fence
}
