package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/internal/teams"
)

// A source can report any wait, true or not. So a cycle that needs its word costs only
// a session that it is entitled to: one of its own token's name, or of a name that the
// token lists. A cycle with no such session is reported, and has no victim.

// mayAbort reports whether the source is entitled to p. A party that is no session is
// only ever ended by its own source.
func (s *Source) mayAbort(p *party) bool {
	return s.mayAbortAnyone() || p.outside || p.home != nil && (p.Owner == s.Owner || slices.Contains(s.Victims, p.Owner))
}

func (s *Source) mayAbortAnyone() bool {
	return s.Owner == "" || slices.Contains(s.Victims, teams.Everyone)
}

func (s *Source) whyNoVictim(p *party) string {
	return "There is no victim, because the source " + quote(s.Name) + " may not abort sessions of " + quote(p.Owner) +
		". End one of these waits by hand, and if you trust the source, give its token " + quote("victims="+p.Owner) + "."
}

// sourceOf returns the source that reported a need, or nil.
func (n *needGraph) sourceOf(x need) *source {
	if !isOutside(x) {
		return nil
	}
	return n.want(x.want).resource.source
}

func (n *needGraph) outsideBlocker(x need) *party {
	return &n.parties[n.outside[n.wants[x.want].index].blocker]
}

// unentitledSource returns a source that a cycle needs and that may not abort its first
// party, or nil. A cycle through a pool needs whatever keeps the other holders stuck.
func (n *needGraph) unentitledSource(cycle []cycleEdge) *source {
	victim := n.party(cycle[0].need.party)
	for _, l := range cycle {
		if from := n.sourceOf(*l.need); from != nil && !from.mayAbort(victim) {
			return from
		}
		if l.need.partial && victim.sparedBy != nil {
			return victim.sparedBy
		}
	}
	return nil
}

// putSparedFirst reorders a deadlock's members, so that victims are sought among those
// that all its sources are entitled to.
func (n *needGraph) putSparedFirst(members []int32) {
	if len(n.outside) == 0 {
		return
	}
	var limited []*source // one for each name
	for _, member := range members {
		for _, x := range n.needs.at(member) {
			from := n.sourceOf(x)
			if from != nil && !from.mayAbortAnyone() && !slices.ContainsFunc(limited, func(other *source) bool { return other.Owner == from.Owner }) {
				limited = append(limited, from)
			}
		}
	}
	var spared, others []int32
	for _, member := range members {
		p := n.party(member)
		if i := slices.IndexFunc(limited, func(from *source) bool { return !from.mayAbort(p) }); i >= 0 {
			p.sparedBy, spared = limited[i], append(spared, member)
		} else {
			p.sparedBy, others = nil, append(others, member)
		}
	}
	copy(members, append(spared, others...))
}

// chooseVictimsOfHearsay is chooseVictims for a confirmed deadlock. It first goes without
// what sources say of other names' sessions, so that no report can keep a deadlock of
// theirs from being broken.
func (r *round) chooseVictimsOfHearsay(n *needGraph) (complete bool) {
	isOfOthers := func(x need) bool {
		from := n.sourceOf(x)
		return from != nil && (!from.mayAbort(n.party(x.party)) || !from.mayAbort(n.outsideBlocker(x)))
	}
	if slices.ContainsFunc(n.needs.items, isOfOthers) {
		complete = r.chooseVictims(n.filter(func(x need) bool { return !isQueued(x) && !isOfOthers(x) }))
		if !complete {
			return false
		}
	}
	return r.chooseVictims(n.filter(func(x need) bool { return !isQueued(x) }))
}
