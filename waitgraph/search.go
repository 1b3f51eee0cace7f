package waitgraph

import "slices"

// link is one edge of a cycle: a need, and the stake that is in its way.
type link struct {
	need  *need
	stake *stake
}

// search looks for cycles from a candidate through the demands kept so far. It
// goes both ways at once, and always advances the side that has cost less. So
// it ends as soon as either side runs out, and in a tangle the two sides meet
// long before one alone would have come round.
type search struct {
	*net
	kept             []demand   // by member
	holders, waiters lists[hop] // by gate: the kept stakes and needs
	work             int        // steps taken

	// The rest belongs to one call of findCycle.
	origin        int32
	within        *reduction // if not nil, the search keeps to what this left stuck
	ahead, behind side
	reached       []visit // by member
	passed        []passage
	meeting       via // from a member ahead to one behind, or to the origin
}

// hop is a member's stake or need, by its place among the net's.
type hop struct{ party, index int32 }

// via is a link, by the places of its need and its stake.
type via struct{ need, stake int32 }

type side struct {
	stamp int32 // new for each call, so that old marks need no clearing
	queue []int32
}

// visit tells which side reached a member first, and how.
type visit struct {
	stamp int32
	via   via
}

// passage holds the stamps of the sides that have passed a gate.
type passage struct {
	ahead, behind int32
	goal          hop // a stake in the gate, of the last origin that had one
}

// headStart is for the forward side, which settles most searches at once.
const headStart = 8 // steps

func newSearch(n *net) *search {
	s := &search{
		net: n, kept: make([]demand, len(n.members)), reached: make([]visit, len(n.members)),
		holders: roomFor[hop](n.stakes.items, len(n.totals), stakeGate),
		waiters: roomFor[hop](n.needs.items, len(n.totals), needGate),
		passed:  slices.Repeat([]passage{{goal: hop{party: none}}}, len(n.totals)),
	}
	s.ahead.stamp = -1
	return s
}

func (s *search) keep(c candidate) {
	for at := s.needs.spans[c.member]; at.from < at.to; at.from++ {
		if x := &s.needs.items[at.from]; x.demand == c.demand {
			s.waiters.push(x.gate, hop{c.member, at.from})
		}
	}
	for at := s.stakes.spans[c.member]; at.from < at.to && s.kept[c.member] == 0; at.from++ {
		s.holders.push(s.stakes.items[at.from].gate, hop{c.member, at.from})
	}
	s.kept[c.member] |= c.demand
}

// findCycle returns a cycle that starts with a need of c, or nil.
func (s *search) findCycle(c candidate, within *reduction) []link {
	s.origin, s.within, s.meeting = c.member, within, via{none, none}
	s.ahead = side{s.ahead.stamp + 2, s.ahead.queue[:0]}
	s.behind = side{s.behind.stamp + 2, append(s.behind.queue[:0], s.origin)}
	// With its gates marked, the forward side knows the origin when it gets there.
	for at := s.stakes.spans[s.origin]; at.from < at.to; at.from++ {
		s.passed[s.stakes.items[at.from].gate].goal = hop{s.origin, at.from}
	}
	s.forward(s.origin, c.demand)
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

// forward reaches the kept members in the way of a member's demands.
func (s *search) forward(member int32, demands demand) {
	for at := s.needs.spans[member]; at.from < at.to; at.from++ {
		x := &s.needs.items[at.from]
		if s.work++; x.demand&demands == 0 || s.within != nil && !s.within.unmet(*x) {
			continue
		}
		gate := &s.passed[x.gate]
		if gate.goal.party == s.origin && member != s.origin {
			s.meeting = via{at.from, gate.goal.index}
			return
		}
		if gate.ahead == s.ahead.stamp {
			continue
		}
		gate.ahead = s.ahead.stamp
		for _, holder := range s.holders.at(x.gate) {
			if s.reach(&s.ahead, &s.behind, holder.party, via{at.from, holder.index}) {
				return
			}
		}
	}
}

// backward reaches the kept members that a member is in the way of.
func (s *search) backward(member int32) {
	for at := s.stakes.spans[member]; at.from < at.to; at.from++ {
		gate := s.stakes.items[at.from].gate
		if s.work++; s.passed[gate].behind == s.behind.stamp {
			continue
		}
		s.passed[gate].behind = s.behind.stamp
		for _, waiter := range s.waiters.at(gate) {
			if s.within != nil && !s.within.unmet(s.needs.items[waiter.index]) {
				continue
			}
			if s.reach(&s.behind, &s.ahead, waiter.party, via{waiter.index, at.from}) {
				return
			}
		}
	}
}

// reach takes one side to a member, and reports whether it met the other there.
func (s *search) reach(own, other *side, member int32, way via) (met bool) {
	s.work++
	switch v := &s.reached[member]; {
	case v.stamp == own.stamp, member == s.origin, s.within != nil && !s.within.stuck(member):
	case v.stamp == other.stamp:
		s.meeting = way
		return true
	default:
		*v = visit{own.stamp, way}
		own.queue = append(own.queue, member)
	}
	return false
}

func (s *search) trace() []link {
	lookUp := func(way via) link { return link{&s.needs.items[way.need], &s.stakes.items[way.stake]} }
	meeting := lookUp(s.meeting)
	cycle := append(make([]link, 0, len(s.ahead.queue)+len(s.behind.queue)), meeting)
	for l := meeting; l.need.party != s.origin; cycle = append(cycle, l) {
		l = lookUp(s.reached[l.need.party].via)
	}
	slices.Reverse(cycle)
	for l := meeting; l.stake.party != s.origin; cycle = append(cycle, l) {
		l = lookUp(s.reached[l.stake.party].via)
	}
	return cycle
}
