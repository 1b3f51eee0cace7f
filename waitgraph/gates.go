package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// gateClass is one of the ways in which a key's holders can be in the way. A key
// has a gate for each class that some claim cares about.
type gateClass uint8

const (
	anyHolder gateClass = iota
	unsharedHolder
	lockHolder
	permitsHeld
	gateClasses
)

// gatesOf returns the gates that a claim in a mode must pass.
func gatesOf(mode wire.Mode) []gateClass {
	switch mode {
	case wire.Shared:
		return []gateClass{unsharedHolder}
	case wire.Permit:
		return []gateClass{lockHolder, permitsHeld}
	}
	return []gateClass{anyHolder}
}

func (c gateClass) weight(h *wire.Hold) int32 {
	switch {
	case h == nil,
		c == unsharedHolder && h.Mode == wire.Shared,
		c == lockHolder && h.Mode == wire.Permit,
		c == permitsHeld && h.Mode != wire.Permit:
		return 0
	case c == permitsHeld:
		return permitCount(h.Count)
	}
	return 1
}

func permitCount(count uint32) int32 { return int32(min(max(count, 1), wire.MaxPoolLimit)) }

// keyGates are a key's gates by class, each as its number plus 1, or 0.
type keyGates [gateClasses]int32

// holdNet returns the net of all parties, with the edges to holders of keys.
func (s *scene) holdNet() *net {
	n := &net{scene: s, members: make([]int32, len(s.parties))}
	for i := range n.members {
		n.members[i] = int32(i)
	}
	gates, count := make([]keyGates, len(s.resources)), int32(0)
	for _, a := range s.asks[:len(s.asks)-len(s.outside)] {
		for _, class := range gatesOf(a.mode) {
			if gate := &gates[a.resource][class]; *gate == 0 {
				count++
				*gate = count
			}
		}
	}
	n.totals = make([]int64, count)
	n.stakes = emptyLists[stake](len(s.parties), len(s.holdings.items))
	for p := range n.size() {
		n.addStakes(p, gates)
	}
	n.needs = emptyLists[need](len(s.parties), len(s.asks))
	for p := range n.size() {
		n.addHoldNeeds(p, gates)
	}
	return n
}

func (n *net) addStakes(p int32, gates []keyGates) {
	for i, h := range n.holdings.at(p) {
		for class, gate := range gates[h.resource] {
			if weight := gateClass(class).weight(h.hold); gate != 0 && weight > 0 {
				n.totals[gate-1] += int64(weight)
				n.stakes.items = append(n.stakes.items, stake{p, gate - 1, weight, n.holdings.spans[p].from + int32(i)})
			}
		}
	}
	n.stakes.endList()
}

func (n *net) addHoldNeeds(p int32, gates []keyGates) {
	waiter := &n.parties[p]
	for i := waiter.claims.from; i < waiter.claims.to; i++ {
		a := &n.asks[i]
		for _, class := range gatesOf(a.mode) {
			var slack int32 // how much the others may keep
			if class == permitsHeld {
				claim := &waiter.wait.Claims[a.index]
				slack = max(0, permitCount(claim.Limit)-permitCount(claim.Count))
			}
			gate, allowance := gates[a.resource][class]-1, class.weight(n.hold(a.own))+slack
			if n.totals[gate] > int64(allowance) {
				a.heldUp, waiter.heldUp = true, true
				n.needs.items = append(n.needs.items, need{p, gate, allowance, i, holdNeed, endable, slack > 0})
			}
		}
	}
	n.needs.endList()
}

// plus returns the net of all parties with more needs, less those that a verdict
// has ended. The new ones wait for one party each, and give its number as their
// gate: here every party gets a gate of its own, on which it alone weighs.
func (n *net) plus(more ...[]need) *net {
	needs, first := slices.Concat(append([][]need{n.needs.items}, more...)...), int32(len(n.totals))
	for i := len(n.needs.items); i < len(needs); i++ {
		needs[i].gate += first
	}
	needs = slices.DeleteFunc(needs, func(x need) bool { return n.parties[x.party].ended&x.demand != 0 })
	whole := n.with(sortInto(needs, len(n.members), func(x *need) int32 { return x.party }))
	whole.totals = slices.Concat(n.totals, slices.Repeat([]int64{1}, len(n.members)))
	whole.stakes = emptyLists[stake](len(n.members), len(n.stakes.items)+len(n.members))
	for p := range n.size() {
		whole.stakes.items = append(append(whole.stakes.items, n.stakes.at(p)...), stake{p, first + p, 1, none})
		whole.stakes.endList()
	}
	return whole
}
