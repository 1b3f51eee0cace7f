package waitgraph

import "slices"

// candidate is one class of the waits of a deadlock's member.
type candidate struct {
	member int32
	class  waitClass
}

// findVictims chooses the victims of a deadlock of hard edges, whose members are in order
// of value. It goes through the candidates from the most to the least valuable.
// One that would be stuck among those kept so far is a victim, and any other is
// kept. So the first is never a victim, and no victim could be spared. Waits that
// cannot be ended come first of all.
//
// It passes each victim's cycle to found, and stops if that returns false, or
// once it has used up budget. It always finds the first victim, in linear time,
// and reports whether it found them all. It also stops at a victim whose abort would
// make an earlier verdict needless, and leaves that one to the next round.
func (n *needGraph) findVictims(budget *int, found func(cycle []cycleEdge) bool) (complete bool) {
	candidates := n.candidates()
	first := n.firstVictim(candidates)
	s := newSearch(n)
	defer func() { *budget -= s.work }()
	var relaysOnly *search
	if len(n.relays) > 0 {
		relaysOnly = newSearch(n)
	}
	for i, c := range candidates {
		if i > first && s.work > *budget {
			return false
		}
		p := n.party(c.member)
		if n.layered && p.ended&c.class != 0 {
			continue // an ancestor is a victim
		}
		var cycle []cycleEdge
		if i >= first {
			cycle = s.cycleClosedBy(c)
		}
		isVictim := cycle != nil
		if !isVictim { //plant:true victim-stays-in-the-graph
			s.keep(c)
		}
		if !isVictim {
			continue
		}
		if n.layered && c.class == endable && p.kin.cited {
			return false
		}
		if relaysOnly != nil {
			cycle = relaysOnly.preferFinal(c, cycle)
			s.work, relaysOnly.work = s.work+relaysOnly.work, 0
		}
		n.convict(c, cycle, s.within)
		wantsMore := found(cycle)
		if !wantsMore {
			return false
		}
	}
	return true
}

// preferFinal returns a final cycle of c if it finds one, and otherwise the one given.
func (s *search) preferFinal(c candidate, cycle []cycleEdge) []cycleEdge {
	if own := s.findCycle(c, nil); own != nil && isFinal(own) {
		return own
	}
	return cycle
}

// convict notes what a verdict on c ends, and whose waits it rests on. A cycle through
// a pool also rests on whatever keeps the pool's other holders stuck, which is in pool.
func (n *needGraph) convict(c candidate, cycle []cycleEdge, pool *reduction) {
	n.end(n.party(c.member), c.class)
	if !n.layered || c.class != endable {
		return
	}
	for _, l := range cycle {
		n.party(l.need.party).cite()
	}
	for member := int32(0); pool != nil && member < n.size(); member++ { //plant:false pools-other-holders-not-cited
		if pool.stuck(member) {
			n.party(member).cite()
		}
	}
}

func (n *needGraph) candidates() []candidate {
	candidates := make([]candidate, 0, len(n.members))
	for _, d := range [...]waitClass{unendable, endable} {
		for member := range n.firstRelay() {
			if slices.ContainsFunc(n.needs.at(member), func(x need) bool { return x.class&d != 0 }) {
				candidates = append(candidates, candidate{member, d})
			}
		}
	}
	return candidates
}

// firstVictim returns the least i for which candidates[:i+1] are stuck. Adding
// them one by one would cost a search each, but a reduction can be carried on as
// they are taken away, so it works from the other end.
func (n *needGraph) firstVictim(candidates []candidate) int {
	r, first := n.reduce(nil), len(candidates)
	for i, c := range slices.Backward(candidates) {
		wasStuck := r.withdraw(c.member, c.class)
		if wasStuck {
			first = i
		}
	}
	return first
}

// cycleClosedBy returns the cycle in which c would be stuck among those kept, if it would be.
func (s *search) cycleClosedBy(c candidate) []cycleEdge {
	cycle := s.findCycle(c, nil)
	if !slices.ContainsFunc(cycle, func(l cycleEdge) bool { return l.need.partial }) {
		return cycle
	}
	// A cycle through a pool is no deadlock while other holders can finish.
	inForce := slices.Clone(s.kept)
	inForce[c.member] |= c.class
	for relay := s.firstRelay(); relay < s.size(); relay++ {
		inForce[relay] &^= s.party(relay).ended
	}
	s.work += len(s.members)
	r := s.reduce(inForce)
	if !r.stuck(c.member) {
		return nil
	}
	return s.findCycle(c, r)
}
