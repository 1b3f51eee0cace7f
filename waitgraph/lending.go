package waitgraph

import (
	"math/bits"
	"sort"
)

// lending makes the needs of claims that cannot use their key's common counters.
//
// An ancestor's hold is in no descendant's way, and a relay must not wait for its
// own party's hold. Such a claim waits for the runs of holders between those. Each
// run is covered by aligned blocks whose lengths are powers of two, and claims
// share the blocks' counters. So n claims cost n log n, not n squared.
type lending struct {
	*needGraph
	holders lists[holder] // by resource, in the order of the lineage
	nested  []bool        // by resource: a holder has an ancestor among the others
	added   []contribution
	blocks  map[block]int32   // their counters
	runs    map[block][]int32 // by the nearest lender: the counters of all other holders
	pools   map[poolPlace]poolView
	// poolWork is how many holders have been weighed for pools.
	poolWork int
}

// holder is a holding, in the forest that a key's holders form.
type holder struct {
	holding int32
	above   int32 // the place in the key's list of its nearest ancestor, or none
}

// block is some neighbours in a key's list of holders, as one kind of counter sees them.
type block struct {
	resource int32
	kind     counterKind
	span
}

func newLending(n *needGraph) *lending {
	l := &lending{
		needGraph: n, nested: make([]bool, len(n.resources)),
		holders: roomFor[holder](n.holdings.items, len(n.resources), func(h *holding) int32 { return h.resource }),
		blocks:  map[block]int32{}, runs: map[block][]int32{}, pools: map[poolPlace]poolView{},
	}
	for _, p := range n.lineage {
		for i := n.holdings.spans[p].from; i < n.holdings.spans[p].to; i++ {
			r := n.holdings.items[i].resource
			above := l.nearest(l.holders.at(r), &n.parties[p])
			l.nested[r] = l.nested[r] || above != none
			l.holders.push(r, holder{i, above})
		}
	}
	return l
}

func (l *lending) holding(h holder) *holding { return &l.holdings.items[h.holding] }
func (l *lending) owner(h holder) *party     { return &l.parties[l.holding(h).party] }

// before returns how many of holders come before a place in the lineage.
func (l *lending) before(holders []holder, place int32) int32 {
	return int32(sort.Search(len(holders), func(i int) bool { return l.owner(holders[i]).kin.subtree.from >= place }))
}

// nearest returns the place among holders of p, or else of its nearest ancestor, or none.
func (l *lending) nearest(holders []holder, p *party) int32 {
	at := l.before(holders, p.kin.subtree.from+1) - 1
	for at != none && !l.owner(holders[at]).covers(p) {
		at = holders[at].above
	}
	return at
}

// addNeeds adds the needs of a claim for one kind of counter, unless the key's
// common counter will do. It reports whether it has dealt with the claim.
func (l *lending) addNeeds(want int32, kind counterKind) (done bool) {
	a := &l.wants[want]
	if kind == permitsHeld {
		return l.addPoolNeeds(want)
	}
	waiter := &l.parties[a.party]
	if !waiter.isCallee() {
		return false
	}
	lender := l.nearest(l.holders.at(a.resource), waiter)
	if lender == none { //plant:true ancestor-counts-as-a-blocker
		return false
	}
	for _, counter := range l.allBut(a.resource, kind, lender) {
		l.addHoldNeed(want, counter, 0, false)
	}
	return true
}

// allBut returns counters that cover a key's holders, but for one and its ancestors.
func (l *lending) allBut(resource int32, kind counterKind, lender int32) []int32 {
	name := block{resource, kind, span{lender, lender}}
	counters, known := l.runs[name]
	if known {
		return counters
	}
	holders := l.holders.at(resource)
	for to := int32(len(holders)); ; to, lender = lender, holders[lender].above {
		for from := lender + 1; from < to; {
			length := int32(1) << min(bits.TrailingZeros32(uint32(from)), bits.Len32(uint32(to-from))-1)
			if counter := l.counterOf(block{resource, kind, span{from, from + length}}); l.totals[counter] > 0 {
				counters = append(counters, counter)
			}
			from += length
		}
		if lender == none {
			break
		}
	}
	l.runs[name] = counters
	return counters
}

func (l *lending) counterOf(b block) int32 {
	counter, known := l.blocks[b]
	if !known {
		counter = l.newCounter()
		l.blocks[b] = counter
		for _, h := range l.holders.at(b.resource)[b.from:b.to] {
			l.contribute(h, counter, b.kind.amount(l.holding(h).hold))
		}
	}
	return counter
}

func (l *lending) newCounter() int32 {
	l.totals = append(l.totals, 0)
	return int32(len(l.totals) - 1)
}

func (l *lending) contribute(h holder, counter, amount int32) {
	if amount > 0 {
		l.totals[counter] += int64(amount)
		l.added = append(l.added, contribution{l.holding(h).party, counter, amount, h.holding})
	}
}
