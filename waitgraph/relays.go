package waitgraph

import "slices"

// withRelays returns a deadlock in the form in which its victims are chosen.
//
// Aborting a session takes away its holds. It does not take away a caller's wait
// for it, because the caller would only start it again. So each callee is split in
// two. The member keeps its holds, and may become a victim. A relay has the same
// waits, stands for it where callers wait, and is never a candidate. Thus a victim
// is always entered by a hold.
//
// Where some waits cannot be ended, a callee has a relay for each class, so that a
// parent's wait is of the class of the wait below it. A declared wait can be ended
// whatever lies behind it.
func (n *needGraph) withRelays() *needGraph {
	if len(n.links) == 0 || !slices.ContainsFunc(n.needs.items, isLink) {
		return n
	}
	classes := []waitClass{endable}
	if slices.ContainsFunc(n.needs.items, func(x need) bool { return x.class == unendable }) {
		classes = append(classes, unendable)
	}
	counters := int32(len(n.totals))
	split := &needGraph{
		indexedCut: n.indexedCut, members: make([]int32, 0, 2*n.size()), totals: make([]int64, len(classes)*len(n.totals)),
		needs:         emptyLists[need](2*len(n.members), 2*len(n.needs.items)),
		contributions: emptyLists[contribution](2*len(n.members), len(n.contributions.items)),
	}
	// The children's counter for the second class comes after all the others.
	add := func(member int32, kept waitClass, relay bool) {
		for i, class := range classes {
			for _, x := range n.needs.at(member) {
				if x.kind == childNeed {
					x.class, x.counter = class, x.counter+int32(i)*counters
				}
				if x.class == class && class&kept != 0 {
					x.party = split.size()
					split.needs.items = append(split.needs.items, x)
				}
			}
		}
		for _, s := range n.contributions.at(member) {
			if s.holding == asChild && kept == unendable {
				s.counter += counters
			}
			if isCalleeRole(s) == relay {
				s.party = split.size()
				split.totals[s.counter] += int64(s.amount)
				split.contributions.items = append(split.contributions.items, s)
			}
		}
		split.needs.endList()
		split.contributions.endList()
		split.members = append(split.members, n.members[member])
	}
	for member := range n.size() {
		add(member, endable|unendable, false)
	}
	for member := range n.size() {
		if !slices.ContainsFunc(n.contributions.at(member), isCalleeRole) {
			continue
		}
		for _, class := range classes {
			add(member, class, true)
			split.relays = append(split.relays, class)
		}
	}
	return split
}

// firstRelay returns the number of the members that are no relays. They come first.
func (n *needGraph) firstRelay() int32 { return n.size() - int32(len(n.relays)) }

// isEndedRelay reports whether a member is a relay for waits that a verdict has ended.
func (n *needGraph) isEndedRelay(member int32) bool {
	return member >= n.firstRelay() && n.party(member).ended&n.relays[member-n.firstRelay()] != 0
}

// isFinal reports whether a cycle that starts at a holder leads through links alone
// to a wait that this one hold is enough to block. A retry would close it again.
func isFinal(cycle []cycleEdge) bool {
	last := cycle[len(cycle)-1]
	return last.contribution.blocks(last.need) &&
		!slices.ContainsFunc(cycle[:len(cycle)-1], func(l cycleEdge) bool { return !isLink(*l.need) })
}
