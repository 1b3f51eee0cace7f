package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// Draft returns the best view that could be made now, or why there is none. Nodes
// that are on probation, or that hold others up, are used only as a last resort.
func (f *Facts) Draft() (view *ledger.View, obstacle string) {
	if f.Statuses[f.Self].Unfit {
		return nil, "this node is unfit to be in one"
	}
	for _, unwanted := range []func(wire.NodeID) bool{
		func(id wire.NodeID) bool {
			return f.holdsOthersUp(id) || !f.established(id) && slices.Contains(f.OnProbation, id)
		},
		f.holdsOthersUp,
		func(wire.NodeID) bool { return false },
	} {
		view, obstacle = f.viewOf(f.chooseMembers(unwanted))
		if view != nil {
			break
		}
	}
	return view, obstacle
}

// Running returns the voters that this node hears from, most senior first: the
// members of the latest view in their order, then the others.
func (f *Facts) Running() []wire.NodeID {
	var ids []wire.NodeID
	for _, m := range f.Config.Latest().Members {
		if f.Statuses.Reaches(&m) && slices.Contains(f.Voters, m.ID) {
			ids = append(ids, m.ID)
		}
	}
	for _, id := range f.Voters {
		if f.Statuses[id] != nil && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// established reports whether a node counts as a member rather than a newcomer.
//
// A member that only a failed view left out still does. When a node dies, the first
// peer to lose its link looks no better than the dead one, and may be dropped in
// its place.
func (f *Facts) established(id wire.NodeID) bool {
	latest, boot := f.Config.Latest(), f.Statuses[id].Boot
	leftOutByFailedView := f.Config.Active.Has(id, boot) && !f.Statuses.Whole(latest) //plant:false failed-view-evicts
	return latest.Has(id, boot) || leftOutByFailedView
}

// holdsOthersUp reports whether a view would be better off without a running node.
func (f *Facts) holdsOthersUp(id wire.NodeID) bool {
	return f.Statuses[id].Leaving || f.Statuses[id].Stalled || slices.Contains(f.slowMembers(), id)
}

// slowMembers returns the members that the latest view is waiting for.
func (f *Facts) slowMembers() []wire.NodeID {
	latest := f.Config.Latest()
	var slow, unready []wire.NodeID
	for _, m := range latest.Members {
		switch s := f.Statuses[m.ID]; {
		case !f.Statuses.Reaches(&m):
		case s.Broken == latest.Number:
			slow = append(slow, s.Slow...)
		case f.ReadyOverdue && s.Entered != latest.Number:
			slow = append(slow, m.ID)
		case f.ReadyOverdue && !f.isReady(&m):
			unready = append(unready, m.ID)
		}
	}
	if len(slow) > 0 {
		return slow // the others may only be waiting for their fills
	}
	return unready
}

// chooseMembers picks nodes that can all talk to each other, this one first. Of
// two that cannot, a member beats a newcomer, then the better connected wins,
// then the senior.
func (f *Facts) chooseMembers(unwanted func(wire.NodeID) bool) []wire.NodeID {
	running := f.Running()
	rank := map[wire.NodeID]int{}
	for _, id := range running {
		for _, other := range running {
			if f.Statuses.Linked(id, other) {
				rank[id]++
			}
		}
		if f.established(id) {
			rank[id] += len(running)
		}
	}
	chosen := []wire.NodeID{f.Self}
	for _, id := range slices.SortedStableFunc(slices.Values(running), func(a, b wire.NodeID) int { return cmp.Compare(rank[b], rank[a]) }) {
		fits := id != f.Self && !f.Statuses[id].Unfit && !unwanted(id) && len(chosen) <= lockmgr.MaxPeers
		if fits && !slices.ContainsFunc(chosen, func(other wire.NodeID) bool { return !f.Statuses.Linked(id, other) }) {
			chosen = append(chosen, id)
		}
	}
	return slices.DeleteFunc(running, func(id wire.NodeID) bool { return !slices.Contains(chosen, id) })
}

// viewOf gives the chosen nodes their backups and the base view's sessions.
//
// A home and its backups are more than the voters left out of any majority, so
// one of them is in the view. A member gets ready only after it has stopped
// acknowledging the base view. So no home of the base view can answer once this
// one is active, whether or not it has heard.
func (f *Facts) viewOf(ids []wire.NodeID) (view *ledger.View, obstacle string) {
	voters := len(f.Voters)
	if len(ids) <= voters/2 || !slices.Contains(ids, f.Self) {
		return nil, fmt.Sprintf("only %d of the %d voters can work together, and a view needs %d", len(ids), voters, voters/2+1)
	}
	view = &ledger.View{}
	for i, id := range ids {
		m := ledger.Member{ID: id, Boot: f.Statuses[id].Boot, Name: f.Statuses[id].Name}
		for next := 1; next <= voters/2; next++ {
			m.Backups = append(m.Backups, ids[(i+next)%len(ids)])
		}
		view.Members = append(view.Members, m)
	}
	if f.Config.Active.Number == 0 {
		view.FoundingGrace = f.StartGrace
	}
	for _, home := range f.Config.Active.Members {
		if obstacle := f.adopt(&home, view); obstacle != "" {
			return nil, obstacle
		}
	}
	return view, ""
}
