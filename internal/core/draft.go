package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// draftView returns the best view that could be made now, or why there is none.
// Nodes that are leaving, slow or on probation are used only as a last resort.
func (n *Node) draftView() (*ledger.View, string) {
	if n.status.Sick {
		return nil, "this node cannot write its journal"
	}
	slow := n.slowMembers()
	var obstacle string
	for _, unwanted := range []func(wire.NodeID) bool{
		func(id wire.NodeID) bool {
			return n.statusOf(id).Leaving || slices.Contains(slow, id) || !n.hasSeat(id) && n.planner.onProbation(n, id)
		},
		func(id wire.NodeID) bool { return n.statusOf(id).Leaving || slices.Contains(slow, id) },
		func(wire.NodeID) bool { return false },
	} {
		var view *ledger.View
		if view, obstacle = n.viewOf(n.chooseMembers(unwanted)); view != nil {
			return view, ""
		}
	}
	return nil, obstacle
}

func (n *Node) incumbent(id wire.NodeID) bool { return n.config.Latest().Has(id, n.statusOf(id).Boot) }

// hasSeat reports whether a node counts as a member rather than a newcomer. One
// that only a failed view left out does. When a node dies, the first peer to lose
// its link looks no better than the dead one, and may be dropped in its place.
func (n *Node) hasSeat(id wire.NodeID) bool {
	return n.incumbent(id) || n.config.Active.Has(id, n.statusOf(id).Boot) && !n.whole(n.config.Latest())
}

// linked reports whether both of two nodes say that they have a link to the other.
func (n *Node) linked(a, b wire.NodeID) bool {
	sa, sb := n.statusOf(a), n.statusOf(b)
	return sa != nil && sb != nil && slices.Contains(sa.Links, b) && slices.Contains(sb.Links, a)
}

// bySeniority returns the voters that this node hears from: the members of the
// latest view in their order, then the others.
func (n *Node) bySeniority() []wire.NodeID {
	var ids []wire.NodeID
	for _, m := range n.config.Latest().Members {
		if n.reaches(&m) && slices.Contains(n.standing.Voters, m.ID) {
			ids = append(ids, m.ID)
		}
	}
	for _, id := range n.standing.Voters {
		if n.statusOf(id) != nil && !n.incumbent(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// chooseMembers picks nodes that can all talk to each other, this one first. Of
// two that cannot, a member beats a newcomer, then the better connected wins,
// then the senior.
func (n *Node) chooseMembers(unwanted func(wire.NodeID) bool) []wire.NodeID {
	seniority := n.bySeniority()
	rank := map[wire.NodeID]int{}
	for _, id := range seniority {
		for _, other := range seniority {
			if n.linked(id, other) {
				rank[id]++
			}
		}
		if n.hasSeat(id) {
			rank[id] += len(seniority)
		}
	}
	chosen := []wire.NodeID{n.ID}
	for _, id := range slices.SortedStableFunc(slices.Values(seniority), func(a, b wire.NodeID) int { return cmp.Compare(rank[b], rank[a]) }) {
		fits := id != n.ID && !n.statusOf(id).Sick && !unwanted(id) && len(chosen) <= lockmgr.MaxPeers
		if fits && !slices.ContainsFunc(chosen, func(other wire.NodeID) bool { return !n.linked(id, other) }) {
			chosen = append(chosen, id)
		}
	}
	return slices.DeleteFunc(seniority, func(id wire.NodeID) bool { return !slices.Contains(chosen, id) })
}

// slowMembers returns the members that are holding up the latest view.
func (n *Node) slowMembers() []wire.NodeID {
	latest := n.config.Latest()
	var slow, unready []wire.NodeID
	patience := n.Timing.ticks(n.Timing.SlowReady) << min(n.planner.slowRounds, maxDoublings)
	overdue := n.config.Next != nil && n.ticks-n.planner.viewAt > patience
	for _, m := range latest.Members {
		switch s := n.statusOf(m.ID); {
		case !n.reaches(&m):
		case s.Broken == latest.Number:
			slow = append(slow, s.Slow...)
		case overdue && s.Entered != latest.Number:
			slow = append(slow, m.ID)
		case overdue && !n.isReady(&m):
			unready = append(unready, m.ID)
		}
	}
	if len(slow) > 0 {
		return slow // the others may only be waiting for their fills
	}
	return unready
}

// viewOf gives the chosen nodes their backups and the base view's sessions.
//
// A home and its backups are more than the voters left out of any majority, so
// one of them is in the view; and a member gets ready only after it has stopped
// acknowledging the base view. So no home of the base view can answer once this
// one is active, whether or not it has heard.
func (n *Node) viewOf(ids []wire.NodeID) (*ledger.View, string) {
	voters := len(n.standing.Voters)
	if len(ids) <= voters/2 || !slices.Contains(ids, n.ID) {
		return nil, fmt.Sprintf("only %d of the %d voters can work together, and a view needs %d", len(ids), voters, voters/2+1)
	}
	view := &ledger.View{}
	for i, id := range ids {
		s := n.statusOf(id)
		m := ledger.Member{ID: id, Boot: s.Boot, Name: s.Name}
		for next := 1; next <= voters/2; next++ {
			m.Backups = append(m.Backups, ids[(i+next)%len(ids)])
		}
		view.Members = append(view.Members, m)
	}
	for _, home := range n.config.Active.Members {
		if obstacle := n.place(&home, view); obstacle != "" {
			return nil, obstacle
		}
	}
	return view, ""
}

// place finds the member of view that adopts a home of the base view: the first
// that has a copy, so the home itself if it can.
func (n *Node) place(home *ledger.Member, view *ledger.View) (obstacle string) {
	base := &n.config.Active
	var awaited []string
	for _, id := range home.Holders() {
		s := n.statusOf(id)
		has := s != nil && (base.Has(id, s.Boot) || slices.Contains(s.Copies, journal.CopyID{View: base.Number, Home: home.ID}))
		if adopter := view.Member(id); has && adopter != nil {
			adopter.Adopts = append(adopter.Adopts, home.ID)
			if id == home.ID && adopter.Boot == home.Boot {
				adopter.Origin = home.Origin
			}
			return ""
		}
		// Unreachable is not gone. Nor does a status from before the base view
		// say anything of its copies.
		gone := !slices.Contains(n.standing.Voters, id) || s != nil && !has && s.Base == base.Number
		if !gone {
			awaited = append(awaited, base.Member(id).Name)
		}
	}
	if len(awaited) > 0 {
		return fmt.Sprintf("the sessions of %s are only on %s; start that, or give them up with lockd cluster remove",
			home.Name, strings.Join(awaited, " and "))
	}
	view.Lost = append(view.Lost, home.ID)
	return ""
}

func (n *Node) improvesOnLatest(view *ledger.View) bool {
	latest := n.config.Latest()
	return !n.whole(latest) || !slices.EqualFunc(view.Members, latest.Members, func(a, b ledger.Member) bool {
		return a.ID == b.ID && a.Boot == b.Boot && len(a.Backups) == len(b.Backups)
	})
}

// explain fills in why view is to replace the latest, and whom it evicts.
func (n *Node) explain(view *ledger.View) {
	latest := n.config.Latest()
	slow := n.slowMembers()
	if n.config.Next != nil && len(slow) > 0 {
		n.planner.slowRounds++
	}
	var reasons []string
	if n.config.Next != nil && len(latest.Reason) < maxCarriedReason {
		reasons = append(reasons, latest.Reason)
	}
	for _, m := range latest.Members {
		if view.Member(m.ID) != nil {
			continue
		}
		why, evicted := n.whyOut(&m, slow)
		reasons = append(reasons, m.Name+" "+why)
		if evicted {
			view.Evicted = append(view.Evicted, m.ID)
		}
	}
	for _, m := range view.Members {
		if latest.Member(m.ID) == nil {
			reasons = append(reasons, m.Name+" joined")
		} else if !latest.Has(m.ID, m.Boot) {
			reasons = append(reasons, m.Name+" restarted")
		}
	}
	switch {
	case len(reasons) > 0:
	case n.whole(latest):
		reasons = append(reasons, "the number of voters changed")
	default:
		reasons = append(reasons, "a channel between two members broke or stalled")
	}
	view.Reason = strings.Join(reasons, "; ")
}

// maxCarriedReason bounds how much a view repeats of those that never became active.
const maxCarriedReason = 256

func (n *Node) whyOut(m *ledger.Member, slow []wire.NodeID) (why string, evicted bool) {
	switch s := n.statusOf(m.ID); {
	case !slices.Contains(n.standing.Voters, m.ID):
		return "was removed", false
	case s == nil:
		return "cannot be reached", true
	case s.Leaving:
		return "is leaving", false
	case s.Sick:
		return "cannot write its journal", true
	case s.Boot != m.Boot:
		return "restarted", true
	case slices.Contains(slow, m.ID):
		return "is too slow", true
	}
	return "cannot reach every other member", true
}
