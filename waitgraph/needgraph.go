package waitgraph

import (
	"cmp"
	"slices"
)

// needGraph is who waits for what, in the one form that the algorithms know.
//
// Say that three readers hold a key and a writer waits for it. The key has a
// counter of the holders that conflict with writing. Each reader makes a
// contribution of 1 to it, and the writer has a need for it to fall to 0.
//
// A member can finish once all its needs are met, and then its contributions are
// taken back. Many needs and contributions share a counter, which keeps this
// graph linear where the wait-for graph is quadratic.
//
// Invariant: while no member has finished, no need is met.
type needGraph struct {
	*indexedCut
	members       []int32             // the parties, which needs and contributions name by their place here
	needs         lists[need]         // by member
	contributions lists[contribution] // by member
	totals        []int64             // by counter: the sum of all contributions
	relays        []waitClass         // of the last members; see withRelays

	waiters lists[need] // see needsByCounter
	// renumbered is scratch space for subgraph: by counter, its number there plus 1, or 0.
	renumbered []int32
}

// need is one counter that must fall before a want can be granted.
type need struct {
	party, counter int32
	// allowance is what the counter must fall to. It includes the party's own
	// contribution, as a party never blocks itself, unless it has drained a pool of connections.
	allowance int32
	want      int32
	kind      needKind
	class     waitClass
	partial   bool // it can be met while another party still holds permits
}

type needKind uint8

const (
	holdNeed      needKind = iota // a hard edge, to the holders of a key
	queueNeed                     // a soft edge, to an earlier request
	outsideNeed                   // a hard edge that a source reported
	poolNeed                      // a hard edge that a party declared, to the holders of connections
	childNeed                     // a link to a party's children
	callNeed                      // a link that a party declared as certain
	uncertainNeed                 // one that it declared as uncertain
)

// waitClass tells apart the waits of a party that a verdict can end, all together,
// from those that it cannot. The values are bits.
type waitClass uint8

const (
	endable   waitClass = 1 << iota // its request and declared waits, and those that sources can cancel
	unendable                       // the rest
)

// contribution is what one party adds to a counter.
type contribution struct {
	party, counter int32
	amount         int32
	holding        int32 // none on a party's own counter, or its role on a link's
}

// The roles of a callee.
const (
	asChild  = -2
	asServer = -3
)

func isCalleeRole(s contribution) bool { return s.holding < none }

func partyOfNeed(x *need) int32                   { return x.party }
func counterOfNeed(x *need) int32                 { return x.counter }
func counterOfContribution(s *contribution) int32 { return s.counter }

func isPartial(x need) bool { return x.partial }
func isOutside(x need) bool { return x.kind == outsideNeed }
func isQueued(x need) bool  { return x.kind == queueNeed }
func isLink(x need) bool    { return x.kind >= childNeed }

// isHearsay reports whether a need lies outside the cut, and so must be confirmed.
func isHearsay(x need) bool { return x.kind == outsideNeed || x.kind == callNeed || x.kind == poolNeed }

// blocks reports whether s alone keeps x from being met.
func (s *contribution) blocks(x *need) bool { return s.counter == x.counter && s.amount > x.allowance }

// isEnded reports whether verdicts have ended all that a need of p stands for.
func (p *party) isEnded(x need) bool { return x.class&^p.ended == 0 }

func (n *needGraph) party(member int32) *party { return &n.parties[n.members[member]] }
func (n *needGraph) size() int32               { return int32(len(n.members)) }

// needsByCounter returns each counter's needs, in the order in which they are met as it falls.
func (n *needGraph) needsByCounter() lists[need] {
	if n.waiters.spans != nil {
		return n.waiters
	}
	n.waiters = sortInto(n.needs.items, len(n.totals), counterOfNeed)
	if slices.ContainsFunc(n.needs.items, func(x need) bool { return x.allowance > 0 }) {
		for counter := range int32(len(n.totals)) {
			slices.SortFunc(n.waiters.at(counter), func(a, b need) int { return cmp.Compare(b.allowance, a.allowance) })
		}
	}
	return n.waiters
}

// withNeeds returns the graph with other needs.
func (n *needGraph) withNeeds(needs lists[need]) *needGraph {
	return &needGraph{indexedCut: n.indexedCut, members: n.members, needs: needs, contributions: n.contributions, totals: n.totals}
}

// filter returns the graph with just the needs that pass keep, and that no verdict has ended.
func (n *needGraph) filter(keep func(need) bool) *needGraph {
	needs := emptyLists[need](len(n.members), len(n.needs.items))
	for member := range n.size() {
		for _, x := range n.needs.at(member) {
			if !n.party(member).isEnded(x) && keep(x) {
				needs.items = append(needs.items, x)
			}
		}
		needs.endList()
	}
	return n.withNeeds(needs)
}

// subgraph returns the graph of some members, in the order given, as if all others
// had finished. Its cost is that of the subgraph, however large the whole is.
func (n *needGraph) subgraph(members []int32) *needGraph {
	subgraph := &needGraph{indexedCut: n.indexedCut, members: make([]int32, len(members)), needs: n.needs.pick(members), contributions: n.contributions.pick(members)}
	for i, member := range members {
		subgraph.members[i] = n.members[member]
	}
	if n.renumbered == nil {
		n.renumbered = make([]int32, len(n.totals))
	}
	counters := subgraph.renumberContributions(n.renumbered)
	subgraph.renumberNeeds(n.renumbered)
	for _, counter := range counters {
		n.renumbered[counter] = 0
	}
	return subgraph
}

// renumberContributions numbers the counters of a subgraph, and returns what they
// were in the whole.
func (n *needGraph) renumberContributions(renumbered []int32) (counters []int32) {
	counters, n.totals = make([]int32, 0, len(n.contributions.items)), make([]int64, 0, len(n.contributions.items))
	for member := range n.size() {
		for i := range n.contributions.at(member) {
			s := &n.contributions.at(member)[i]
			if renumbered[s.counter] == 0 {
				counters, n.totals = append(counters, s.counter), append(n.totals, 0)
				renumbered[s.counter] = int32(len(counters))
			}
			s.party, s.counter = member, renumbered[s.counter]-1
			n.totals[s.counter] += int64(s.amount)
		}
	}
	return counters
}

// renumberNeeds keeps those needs of a subgraph that are still unmet.
func (n *needGraph) renumberNeeds(renumbered []int32) {
	var kept int32
	for member := range n.size() {
		from := kept
		for _, x := range n.needs.at(member) {
			if counter := renumbered[x.counter] - 1; counter != none && n.totals[counter] > int64(x.allowance) {
				n.needs.items[kept] = x
				n.needs.items[kept].party, n.needs.items[kept].counter = member, counter
				kept++
			}
		}
		n.needs.spans[member] = span{from, kept}
	}
	n.needs.items = n.needs.items[:kept]
}
