package waitgraph

import "slices"

// maxPoolWork bounds the holders that one analysis weighs for claims on pools in
// which families hold permits. The claims beyond it count as not blocked.
const maxPoolWork = 2_000_000

// poolPlace is how a waiter is related to the holders of a pool.
type poolPlace struct {
	resource int32
	parent   *party // if that holds the pool
	waiter   *party // if it or a descendant does
}

// poolView is the pool as the waiters in one place see it.
type poolView struct {
	counters []int32
	// floor is the least limit that counts. A claim that shares permits needs no
	// room while it adds nothing to those in use.
	floor int64
}

// addPoolNeeds is addNeeds for the permits of a pool.
func (l *lending) addPoolNeeds(want int32) (done bool) {
	a := &l.wants[want]
	waiter, holders := &l.parties[a.party], l.holders.at(a.resource)
	place := poolPlace{resource: a.resource}
	if parent := waiter.kin.parent; parent != nil {
		if at := l.nearest(holders, parent); at != none && l.owner(holders[at]) == parent {
			place.parent = parent
		}
	}
	below := l.before(holders, waiter.kin.subtree.to) - l.before(holders, waiter.kin.subtree.from+1)
	if below > 0 || a.own != none {
		place.waiter = waiter
	}
	if !l.nested[a.resource] && place.parent == nil && below == 0 && (a.own == none || !waiter.isCallee()) {
		return false
	}
	view, known := l.pools[place]
	if !known && l.poolWork < maxPoolWork {
		l.poolWork += len(holders)
		view = l.view(place)
		l.pools[place] = view
	}
	claim := &waiter.wait.Claims[a.index]
	limit := max(int64(permitCount(claim.Limit)), min(view.floor, 1<<30))
	slack := int32(max(0, limit-int64(permitCount(claim.Count))))
	for _, counter := range view.counters {
		l.addHoldNeed(want, counter, slack, slack > 0)
	}
	return true
}

// view makes the counters of a pool for the waiters in one place.
//
// A session shares permits with its parent and its children. The permits in use
// are therefore those of the heaviest set of holders in which none is another's
// parent. Which set that is changes as holders finish, so no counter can follow
// it. But any such set bounds the use from below, and so makes up no deadlock.
// Two are counted, both without those that the waiter shares with. The heaviest
// is exact until someone finishes, so no deadlock is missed. The outermost makes
// a lender the victim when aborting its borrowers would free too few.
func (l *lending) view(place poolPlace) (view poolView) {
	holders := l.holders.at(place.resource)
	permits, parents := make([]int64, len(holders)), make([]int32, len(holders))
	for i, h := range holders {
		permits[i], parents[i] = int64(permitsHeld.amount(l.holding(h).hold)), none
		if h.above != none && l.owner(holders[h.above]) == l.owner(h).kin.parent {
			parents[i] = h.above
		}
	}
	var inUse int64
	for _, amount := range heaviest(permits, parents) {
		inUse += amount
	}
	for i, h := range holders {
		p := l.owner(h)
		shares := p == place.parent || place.waiter != nil && p.kin.parent == place.waiter
		if shares && permits[i] > 0 {
			view.floor = inUse
		}
		if shares || p == place.waiter {
			permits[i] = 0
		}
	}
	for _, set := range slices.CompactFunc([][]int64{heaviest(permits, parents), outermost(permits, parents)}, slices.Equal) {
		counter := l.newCounter()
		for i, amount := range set {
			l.contribute(holders[i], counter, int32(amount))
		}
		view.counters = append(view.counters, counter)
	}
	return view
}

// heaviest returns permits with 0 for all but the heaviest set in which none is
// another's parent. Parents come before their children, and win a tie.
func heaviest(permits []int64, parents []int32) []int64 {
	gain, set := slices.Clone(permits), slices.Clone(permits) // gain is of taking one and not its children
	for i := len(permits) - 1; i >= 0; i-- {
		if gain[i] < 0 {
			set[i] = 0
		} else if parents[i] != none {
			gain[parents[i]] -= gain[i]
		}
	}
	return outermost(set, parents)
}

// outermost returns permits with 0 for each whose parent keeps some.
func outermost(permits []int64, parents []int32) []int64 {
	set := slices.Clone(permits)
	for i, parent := range parents {
		if parent != none && set[parent] > 0 {
			set[i] = 0
		}
	}
	return set
}
