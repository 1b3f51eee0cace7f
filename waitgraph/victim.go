package waitgraph

import "slices"

// candidate is one demand of a member of a knot.
type candidate struct {
	member int32
	demand demand
}

// untie chooses the victims of a knot of hard edges, whose members are in order
// of value. It keeps demands from the most to the least valuable, and one that
// would be stuck among those kept is a victim. So the first is never one, and no
// victim could be spared. Demands that cannot be ended come first of all.
//
// It passes each victim's cycle to found, and stops if that returns false, or
// once it has used up budget. It always finds the first victim, in linear time,
// and reports whether it found them all.
func (n *net) untie(budget *int, found func(cycle []link) bool) (complete bool) {
	candidates := n.candidates()
	first := n.firstVictim(candidates)
	s := newSearch(n)
	defer func() { *budget -= s.work }()
	for i, c := range candidates {
		if i > first && s.work > *budget {
			return false
		}
		var cycle []link
		if i >= first {
			cycle = s.closes(c)
		}
		if cycle == nil {
			s.keep(c)
			continue
		}
		if n.party(c.member).ended |= c.demand; !found(cycle) {
			return false
		}
	}
	return true
}

func (n *net) candidates() []candidate {
	candidates := make([]candidate, 0, len(n.members))
	for _, d := range [...]demand{firm, endable} {
		for member := range n.size() {
			if slices.ContainsFunc(n.needs.at(member), func(x need) bool { return x.demand == d }) {
				candidates = append(candidates, candidate{member, d})
			}
		}
	}
	return candidates
}

// firstVictim returns the least i for which candidates[:i+1] are stuck. Adding
// them one by one would cost a search each, but a reduction can be carried on as
// they are taken away, so it works from the other end.
func (n *net) firstVictim(candidates []candidate) int {
	r, first := n.reduce(nil), len(candidates)
	for i, c := range slices.Backward(candidates) {
		if r.withdraw(c.member, c.demand) {
			first = i
		}
	}
	return first
}

// closes returns the cycle in which c would be stuck among those kept, if it would be.
func (s *search) closes(c candidate) []link {
	cycle := s.findCycle(c, nil)
	if !slices.ContainsFunc(cycle, func(l link) bool { return l.need.counted }) {
		return cycle
	}
	// A cycle through a pool is no deadlock while other holders can finish.
	counts := slices.Clone(s.kept)
	counts[c.member] |= c.demand
	s.work += len(s.members)
	r := s.reduce(counts)
	if !r.stuck(c.member) {
		return nil
	}
	return s.findCycle(c, r)
}
