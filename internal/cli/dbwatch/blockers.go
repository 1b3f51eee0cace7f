package dbwatch

import "slices"

// reportableWaits returns the waits that lockd should hear of, each with the blockers
// that are really in its way. It keeps the order, and one wait per connection.
func reportableWaits(waits []lockWait) []lockWait {
	byWaiter := make(map[connID]*lockWait, len(waits))
	var distinct []*lockWait
	for _, w := range waits {
		if byWaiter[w.waiter] == nil {
			w.blockers = sortedSet(w.blockers)
			byWaiter[w.waiter], distinct = &w, append(distinct, &w)
		}
	}
	kept := map[connID]bool{}
	for _, w := range blockersFirst(distinct, byWaiter) {
		w.skipQueue(byWaiter)
		kept[w.waiter] = true
	}
	var result []lockWait
	for _, w := range distinct {
		if kept[w.waiter] {
			result = append(result, *w)
		}
	}
	return result
}

// blockersFirst orders waits so that each comes after those of its blockers.
// That leaves out a cycle that one of the server's detectors sees, and whoever waits
// for it. The server breaks such a cycle itself, and a second victim would be needless.
func blockersFirst(waits []*lockWait, byWaiter map[connID]*lockWait) (order []*lockWait) {
	pending, behind := map[connID]int{}, map[connID][]*lockWait{}
	for _, w := range waits {
		for _, blocker := range w.blockers {
			if ahead := byWaiter[blocker]; ahead != nil && w.detector != noDetector && ahead.detector == w.detector {
				pending[w.waiter]++
				behind[blocker] = append(behind[blocker], w)
			}
		}
		if pending[w.waiter] == 0 {
			order = append(order, w)
		}
	}
	for i := 0; i < len(order); i++ {
		for _, w := range behind[order[i].waiter] {
			pending[w.waiter]--
			if pending[w.waiter] == 0 {
				order = append(order, w)
			}
		}
	}
	return order
}

// skipQueue replaces the blockers that only queue ahead of w with the holders that
// they wait for. Otherwise a bystander would be on the cycle, and cancelling it
// would cure nothing. It also keeps a long queue's report linear. It must be
// called for w's blockers before w.
func (w *lockWait) skipQueue(byWaiter map[connID]*lockWait) {
	var holders []connID
	for _, id := range w.blockers {
		switch ahead := byWaiter[id]; {
		case ahead != nil && w.inRowQueue && ahead.detector == w.detector:
			// The first in a row's queue holds the tuple lock and waits for the row.
			holders = append(holders, ahead.blockers...)
		case ahead == nil || ahead.object != w.object:
			holders = append(holders, id)
		}
	}
	// With no holder in its way, it is the queue that blocks.
	if len(holders) > 0 {
		w.blockers = sortedSet(holders)
	}
}

func sortedSet(ids []connID) []connID { return slices.Compact(slices.Sorted(slices.Values(ids))) }
