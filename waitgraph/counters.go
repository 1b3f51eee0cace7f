package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// counterKind is what a counter of a key counts. A key has only the counters
// that some claim needs.
type counterKind uint8

const (
	againstExclusive counterKind = iota // the holders that conflict with that mode
	againstShared
	againstPermit
	permitsHeld
	counterKinds
)

var modeAgainst = [...]wire.Mode{againstExclusive: wire.Exclusive, againstShared: wire.Shared, againstPermit: wire.Permit}

// countersOf returns the counters that can be in the way of a claim in a mode.
func countersOf(mode wire.Mode) []counterKind {
	switch mode {
	case wire.Shared:
		return []counterKind{againstShared}
	case wire.Permit:
		return []counterKind{againstPermit, permitsHeld}
	}
	return []counterKind{againstExclusive}
}

// amount returns what h, which may be nil, adds to a counter of this kind.
func (c counterKind) amount(h *wire.Hold) int32 {
	switch {
	case h == nil:
	case c == permitsHeld && h.Mode == wire.Permit:
		return permitCount(h.Count)
	case c != permitsHeld && h.Mode.ConflictsWith(modeAgainst[c]):
		return 1
	}
	return 0
}

func permitCount(count uint32) int32 { return int32(min(max(count, 1), wire.MaxPoolLimit)) }

// keyCounters are a key's counters by kind, each as its number plus 1, or 0.
type keyCounters [counterKinds]int32

// holdGraph returns the graph of all parties, with the hard edges that the cut
// proves: those to holders of keys, and to children.
func (s *indexedCut) holdGraph() *needGraph {
	n := &needGraph{indexedCut: s, members: make([]int32, len(s.parties))}
	for i := range n.members {
		n.members[i] = int32(i)
	}
	counters, count := make([]keyCounters, len(s.resources)), int32(len(s.callees.spans))
	for _, a := range s.wants[:len(s.wants)-len(s.outside)] {
		for _, kind := range countersOf(a.mode) {
			if counter := &counters[a.resource][kind]; *counter == 0 {
				count++
				*counter = count
			}
		}
	}
	n.totals = make([]int64, count)
	n.contributions = emptyLists[contribution](len(s.parties), len(s.holdings.items))
	for p := range n.size() {
		n.addContributions(p, counters)
	}
	n.needs = emptyLists[need](len(s.parties), len(s.wants))
	var lent *lending
	if s.layered {
		lent = newLending(n)
	}
	for p := range n.size() {
		n.addHoldNeeds(p, counters, lent)
	}
	if s.layered {
		s.poolNeeds = lent.connectionNeeds(counters)
		n.addLinks(lent.added)
	}
	return n
}

// addLinks adds the links' counters and the needs for children, and more contributions.
func (n *needGraph) addLinks(more []contribution) {
	callees := n.linkContributions()
	for _, s := range callees {
		n.totals[s.counter]++
	}
	n.contributions = sortInto(slices.Concat(n.contributions.items, more, callees), len(n.members), func(s *contribution) int32 { return s.party })
	n.needs = sortInto(append(n.needs.items, n.linkNeeds(childNeed)...), len(n.members), partyOfNeed) //plant:skip parents-wait-for-nobody
}

func (n *needGraph) addContributions(p int32, counters []keyCounters) {
	for i, h := range n.holdings.at(p) {
		for kind, counter := range counters[h.resource] {
			if amount := counterKind(kind).amount(h.hold); counter != 0 && amount > 0 {
				n.totals[counter-1] += int64(amount)
				n.contributions.items = append(n.contributions.items, contribution{p, counter - 1, amount, n.holdings.spans[p].from + int32(i)})
			}
		}
	}
	n.contributions.endList()
}

func (n *needGraph) addHoldNeeds(p int32, counters []keyCounters, lent *lending) {
	waiter := &n.parties[p]
	for i := waiter.claims.from; i < waiter.claims.to; i++ {
		a := &n.wants[i]
		for _, kind := range countersOf(a.mode) {
			done := lent != nil && lent.addNeeds(i, kind)
			if done {
				continue
			}
			var slack int32 // how much the others may keep
			if kind == permitsHeld {
				claim := &waiter.wait.Claims[a.index]
				slack = max(0, permitCount(claim.Limit)-permitCount(claim.Count))
			}
			n.addHoldNeed(i, counters[a.resource][kind]-1, kind.amount(n.hold(a.own))+slack, slack > 0)
		}
	}
	n.needs.endList()
}

// addHoldNeed adds a need of a claim, unless it is met.
func (n *needGraph) addHoldNeed(want, counter, allowance int32, partial bool) {
	if a := &n.wants[want]; n.totals[counter] > int64(allowance) {
		a.blockedByHold, n.parties[a.party].blockedByHold = true, true
		n.needs.items = append(n.needs.items, need{a.party, counter, allowance, want, holdNeed, endable, partial})
	}
}

// withExtraNeeds returns the graph of all parties with more needs, less those that a
// verdict has ended. Each new soft or outside need waits for one party, and gives its
// number as its counter. So every party gets a counter of its own here, which is 1
// until it finishes.
func (n *needGraph) withExtraNeeds(more ...[]need) *needGraph {
	needs, first := slices.Concat(append([][]need{n.needs.items}, more...)...), int32(len(n.totals))
	for i := len(n.needs.items); i < len(needs); i++ {
		if isQueued(needs[i]) || isOutside(needs[i]) {
			needs[i].counter += first
		}
	}
	needs = slices.DeleteFunc(needs, func(x need) bool { return n.parties[x.party].isEnded(x) })
	whole := n.withNeeds(sortInto(needs, len(n.members), partyOfNeed))
	whole.totals = slices.Concat(n.totals, slices.Repeat([]int64{1}, len(n.members)))
	whole.contributions = emptyLists[contribution](len(n.members), len(n.contributions.items)+len(n.members))
	for p := range n.size() {
		whole.contributions.items = append(append(whole.contributions.items, n.contributions.at(p)...), contribution{p, first + p, 1, none})
		whole.contributions.endList()
	}
	return whole
}
