package pgwatch

import "slices"

// reportableWaits returns the waits that lockd should hear of, each with the blockers
// that are really in its way. It keeps the order, and one wait per connection.
func reportableWaits(waits []lockWait) []lockWait {
	byPID := make(map[int32]*lockWait, len(waits))
	var distinct []*lockWait
	for _, w := range waits {
		if byPID[w.PID] == nil {
			w.Blockers = sortedSet(w.Blockers)
			byPID[w.PID], distinct = &w, append(distinct, &w)
		}
	}
	kept := map[int32]bool{}
	for _, w := range blockersFirst(distinct, byPID) {
		w.skipQueue(byPID)
		kept[w.PID] = true
	}
	var result []lockWait
	for _, w := range distinct {
		if kept[w.PID] {
			result = append(result, *w)
		}
	}
	return result
}

// blockersFirst orders waits so that each comes after those of its blockers.
// That leaves out a cycle inside the server, and whoever waits for it. The
// server breaks such a cycle itself, and a second victim would be needless.
func blockersFirst(waits []*lockWait, byPID map[int32]*lockWait) (order []*lockWait) {
	pending, behind := map[int32]int{}, map[int32][]*lockWait{}
	for _, w := range waits {
		for _, blocker := range w.Blockers {
			if byPID[blocker] != nil {
				pending[w.PID]++
				behind[blocker] = append(behind[blocker], w)
			}
		}
		if pending[w.PID] == 0 {
			order = append(order, w)
		}
	}
	for i := 0; i < len(order); i++ {
		for _, w := range behind[order[i].PID] {
			pending[w.PID]--
			if pending[w.PID] == 0 {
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
func (w *lockWait) skipQueue(byPID map[int32]*lockWait) {
	var holders []int32
	for _, pid := range w.Blockers {
		switch ahead := byPID[pid]; {
		case ahead != nil && w.InRowQueue:
			// The first in a row's queue holds the tuple lock and waits for the row.
			holders = append(holders, ahead.Blockers...)
		case ahead == nil || ahead.Object != w.Object:
			holders = append(holders, pid)
		}
	}
	// With no holder in its way, it is the queue that blocks.
	if len(holders) > 0 {
		w.Blockers = sortedSet(holders)
	}
}

func sortedSet(pids []int32) []int32 { return slices.Compact(slices.Sorted(slices.Values(pids))) }
