package waitgraph

import "slices"

// cycleEdge is one edge of a cycle: a need, and the contribution that is in its way.
type cycleEdge struct {
	need         *need
	contribution *contribution
}

// search looks for cycles from a candidate through the waits kept so far. It goes
// forward along the edges and backward against them at once, and always advances
// the side that has cost less. So it ends as soon as either side runs out. In a
// dense graph the two sides meet long before one alone would have come round.
type search struct {
	*needGraph
	kept             []waitClass    // by member
	holders, waiters lists[itemRef] // by counter: the kept contributions and needs
	work             int            // steps taken

	// The rest belongs to one call of findCycle.
	origin        int32
	within        *reduction // if not nil, the search keeps to what this left stuck
	ahead, behind side
	reached       []visit // by member
	passed        []counterVisit
	meeting       edgeRef // from a member ahead to one behind, or to the origin
}

// itemRef is a member's contribution or need, by its index in the graph.
type itemRef struct{ party, index int32 }

// edgeRef is an edge, by the indexes of its need and its contribution.
type edgeRef struct{ need, contribution int32 }

type side struct {
	stamp int32 // new for each call, so that old marks need no clearing
	queue []int32
}

// visit tells which side reached a member first, and how.
type visit struct {
	stamp int32
	by    edgeRef
}

// counterVisit holds the stamps of the sides that have passed a counter.
type counterVisit struct {
	ahead, behind int32
	goal          itemRef // the contribution in it of the latest origin that had one
}

// headStart is for the forward side, which decides most searches at once.
const headStart = 8 // steps

func newSearch(n *needGraph) *search {
	s := &search{
		needGraph: n, kept: make([]waitClass, len(n.members)), reached: make([]visit, len(n.members)),
		holders: roomFor[itemRef](n.contributions.items, len(n.totals), counterOfContribution),
		waiters: roomFor[itemRef](n.needs.items, len(n.totals), counterOfNeed),
		passed:  slices.Repeat([]counterVisit{{goal: itemRef{party: none}}}, len(n.totals)),
	}
	s.ahead.stamp = -1
	for i, class := range n.relays {
		s.keep(candidate{n.firstRelay() + int32(i), class})
	}
	return s
}

func (s *search) keep(c candidate) {
	for at := s.needs.spans[c.member]; at.from < at.to; at.from++ {
		if x := &s.needs.items[at.from]; x.class&c.class != 0 && x.class&s.kept[c.member] == 0 {
			s.waiters.push(x.counter, itemRef{c.member, at.from})
		}
	}
	for at := s.contributions.spans[c.member]; at.from < at.to && s.kept[c.member] == 0; at.from++ {
		s.holders.push(s.contributions.items[at.from].counter, itemRef{c.member, at.from})
	}
	s.kept[c.member] |= c.class
}

// findCycle returns a cycle that starts with a need of c, or nil.
func (s *search) findCycle(c candidate, within *reduction) []cycleEdge {
	s.origin, s.within, s.meeting = c.member, within, edgeRef{none, none}
	s.ahead = side{s.ahead.stamp + 2, s.ahead.queue[:0]}
	s.behind = side{s.behind.stamp + 2, append(s.behind.queue[:0], s.origin)}
	// With its counters marked, the forward side knows the origin when it gets there.
	for at := s.contributions.spans[s.origin]; at.from < at.to; at.from++ {
		s.passed[s.contributions.items[at.from].counter].goal = itemRef{s.origin, at.from}
	}
	s.forward(s.origin, c.class)
	for balance, next, back := -headStart, 0, 0; s.meeting.need == none; {
		if next == len(s.ahead.queue) || back == len(s.behind.queue) {
			return nil
		}
		before := s.work
		if balance <= 0 {
			member := s.ahead.queue[next]
			s.forward(member, s.kept[member])
			next, balance = next+1, balance+1+s.work-before
		} else {
			s.backward(s.behind.queue[back])
			back, balance = back+1, balance-1-(s.work-before)
		}
	}
	return s.trace()
}

// forward reaches the kept members in the way of these classes of a member's waits.
func (s *search) forward(member int32, classes waitClass) {
	for at := s.needs.spans[member]; at.from < at.to; at.from++ {
		x := &s.needs.items[at.from]
		s.work++
		if x.class&classes == 0 || s.within != nil && !s.within.unmet(*x) {
			continue
		}
		counter := &s.passed[x.counter]
		if counter.goal.party == s.origin && (member != s.origin || !isLink(*x) && s.contributions.items[counter.goal.index].blocks(x)) {
			s.meeting = edgeRef{at.from, counter.goal.index}
			return
		}
		if counter.ahead == s.ahead.stamp {
			continue
		}
		counter.ahead = s.ahead.stamp
		for _, holder := range s.holders.at(x.counter) {
			met := s.reach(&s.ahead, &s.behind, holder.party, edgeRef{at.from, holder.index})
			if met {
				return
			}
		}
	}
}

// backward reaches the kept members that a member is in the way of.
func (s *search) backward(member int32) {
	for at := s.contributions.spans[member]; at.from < at.to; at.from++ {
		counter := s.contributions.items[at.from].counter
		s.work++
		if s.passed[counter].behind == s.behind.stamp {
			continue
		}
		s.passed[counter].behind = s.behind.stamp
		for _, waiter := range s.waiters.at(counter) {
			if s.within != nil && !s.within.unmet(s.needs.items[waiter.index]) {
				continue
			}
			met := s.reach(&s.behind, &s.ahead, waiter.party, edgeRef{waiter.index, at.from})
			if met {
				return
			}
		}
	}
}

// reach takes one side to a member, and reports whether it met the other there.
func (s *search) reach(own, other *side, member int32, way edgeRef) (met bool) {
	s.work++
	switch v := &s.reached[member]; {
	case v.stamp == own.stamp, member == s.origin, s.within != nil && !s.within.stuck(member), s.isEndedRelay(member):
	case v.stamp == other.stamp:
		s.meeting = way
		return true
	default:
		*v = visit{own.stamp, way}
		own.queue = append(own.queue, member)
	}
	return false
}

func (s *search) trace() []cycleEdge {
	lookUp := func(way edgeRef) cycleEdge {
		return cycleEdge{&s.needs.items[way.need], &s.contributions.items[way.contribution]}
	}
	meeting := lookUp(s.meeting)
	cycle := append(make([]cycleEdge, 0, len(s.ahead.queue)+len(s.behind.queue)), meeting)
	for l := meeting; l.need.party != s.origin; cycle = append(cycle, l) {
		l = lookUp(s.reached[l.need.party].by)
	}
	slices.Reverse(cycle)
	for l := meeting; l.contribution.party != s.origin; cycle = append(cycle, l) {
		l = lookUp(s.reached[l.contribution.party].by)
	}
	return cycle
}
