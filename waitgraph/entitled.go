package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/internal/teams"
)

// A source can report any wait, true or not. So a cycle that needs its word costs only
// a name that it is entitled to: its own token's, or one that the token lists. A cycle
// with no party of such a name is reported, and has no victim.

func (s *Source) isEntitledTo(owner string) bool {
	return s.Owner == "" || s.Owner == owner || slices.Contains(s.Victims, owner) || slices.Contains(s.Victims, teams.Everyone)
}

func (s *Source) whyNoVictim(owner string) string {
	return "There is no victim, because the source " + quote(s.Name) + " may not abort the work of " + quote(owner) +
		". End one of these waits by hand, and if you trust the source, give its token " + quote("victims="+owner) + "."
}

// sourceOf returns the source that reported a need, or nil.
func (n *needGraph) sourceOf(x need) *source {
	if !isOutside(x) {
		return nil
	}
	return n.want(x.want).resource.source
}

// ownerOf returns the name whose work is lost if a need is ended. For a party that no
// home has described, that is the name of the source that would cancel its wait.
func (n *needGraph) ownerOf(x need) string {
	p := n.party(x.party)
	if from := n.sourceOf(x); from != nil && p.home == nil {
		return from.Owner
	}
	return p.Owner
}

// unentitledSource returns a source that a cycle needs and that is not entitled to a
// name, or nil. A cycle through a pool needs whatever keeps the other holders stuck.
func (n *needGraph) unentitledSource(cycle []cycleEdge, owner string) *source {
	victim := n.party(cycle[0].need.party)
	for _, l := range cycle {
		if from := n.sourceOf(*l.need); from != nil && !from.isEntitledTo(owner) {
			return from
		}
		if l.need.partial && victim.sparedBy != nil {
			return victim.sparedBy
		}
	}
	return nil
}

// addReporters adds the sources of some needs to a list that has one for each name.
func (n *needGraph) addReporters(reporters []*source, needs []need) []*source {
	for _, x := range needs {
		from := n.sourceOf(x)
		if from != nil && !slices.ContainsFunc(reporters, func(other *source) bool { return other.Owner == from.Owner }) {
			reporters = append(reporters, from)
		}
	}
	return reporters
}

// putSparedFirst reorders a deadlock's members, so that victims are sought among those
// that all its sources are entitled to.
func (n *needGraph) putSparedFirst(members []int32) {
	if len(n.outside) == 0 {
		return
	}
	var reporters []*source
	for _, member := range members {
		reporters = n.addReporters(reporters, n.needs.at(member))
	}
	var spared, others []int32
	for _, member := range members {
		spares := func(from *source) bool {
			return slices.ContainsFunc(n.needs.at(member), func(x need) bool { return !from.isEntitledTo(n.ownerOf(x)) })
		}
		p := n.party(member)
		if i := slices.IndexFunc(reporters, spares); i >= 0 {
			p.sparedBy, spared = reporters[i], append(spared, member)
		} else {
			p.sparedBy, others = nil, append(others, member)
		}
	}
	copy(members, append(spared, others...))
}

// isOfOthers reports whether a need is a source's word on a session that it is not entitled to.
func (n *needGraph) isOfOthers(x need) bool {
	from := n.sourceOf(x)
	if from == nil {
		return false
	}
	isOthers := func(p *party) bool { return !p.outside && !from.isEntitledTo(p.Owner) }
	return isOthers(n.party(x.party)) || isOthers(&n.parties[n.outside[n.wants[x.want].index].blocker])
}

// chooseVictimsOfHearsay is chooseVictims for a confirmed deadlock. It first goes without
// what sources say of other names' work, so that no report can keep a deadlock of theirs
// from being broken.
func (r *round) chooseVictimsOfHearsay(n *needGraph) (complete bool) {
	chooseWithout := func(leftOut func(need) bool) bool {
		return r.chooseVictims(n.filter(func(x need) bool { return !isQueued(x) && !leftOut(x) }))
	}
	for _, own := range n.addReporters(nil, n.needs.items) {
		isForeign := func(x need) bool { return isOutside(x) && !n.sourceOf(x).isEntitledTo(own.Owner) }
		if slices.ContainsFunc(n.needs.items, isForeign) {
			complete = chooseWithout(func(x need) bool { return isForeign(x) || n.isOfOthers(x) })
			if !complete {
				return false
			}
		}
	}
	if slices.ContainsFunc(n.needs.items, n.isOfOthers) {
		complete = chooseWithout(n.isOfOthers)
		if !complete {
			return false
		}
	}
	return chooseWithout(func(need) bool { return false })
}
