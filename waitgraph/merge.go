package waitgraph

import "slices"

// maxFanOut bounds a counter's edges, per waiter and holder.
const maxFanOut = 16

// Merge returns the wait-for graph of a cut.
//
// A waiter has an edge to every holder in its way. Where many wait for many,
// only one of them does, and each of the others has an edge to one holder. A
// waiter that no holder of a key blocks has edges to the requests just ahead.
func Merge(cut *Cut) *Graph {
	holds := indexCut(cut).holdGraph()
	n, deadlocks := holds.withExtraNeeds(holds.queueNeeds(), holds.hearsayNeeds(), holds.linkNeeds(uncertainNeed)), holds.deadlockNumbers()
	m := merger{
		needGraph: n, holders: sortInto(n.contributions.items, len(n.totals), counterOfContribution), hasAllEdges: make([]bool, len(n.totals)),
		Graph: &Graph{Snapshot: cut.ID, Time: cut.Time, Sessions: make([]Vertex, len(n.parties)), Edges: make([]Edge, 0, len(n.wants))},
	}
	for i := range n.parties {
		p := &n.parties[i]
		m.Sessions[i] = Vertex{
			ID: p.id(), Name: p.Name, Owner: p.Owner, Node: p.nodeName(), Priority: p.Priority,
			Waiting: p.waiting, Deadlocked: deadlocks[i] != 0, Outside: p.outside,
		}
		if p.kin != nil && p.kin.parent != nil {
			m.Sessions[i].Parent = p.kin.parent.id()
		}
	}
	for _, x := range n.needs.items {
		switch {
		case x.kind == holdNeed, x.kind == poolNeed:
			m.addHolders(x, EdgeHold)
		case isLink(x):
			m.addHolders(x, string(n.want(x.want).link.via()))
		case x.kind == outsideNeed:
			m.addEdge(x, m.holders.at(x.counter)[0], EdgeOutside)
		case !n.wants[x.want].blockedByHold:
			m.addEdge(x, m.holders.at(x.counter)[0], EdgeQueue)
		}
	}
	if n.layered { // a pool's two counters can have a holder in common
		seen := make(map[Edge]bool, len(m.Edges))
		m.Edges = slices.DeleteFunc(m.Edges, func(e Edge) bool {
			repeated := seen[e]
			seen[e] = true
			return repeated
		})
	}
	return m.Graph
}

// deadlockNumbers returns, for each party, the number of its deadlock of hard edges, or 0.
func (n *needGraph) deadlockNumbers() []int {
	if hearsay := n.hearsayNeeds(); len(hearsay) > 0 {
		n = n.withExtraNeeds(hearsay)
	}
	numbers := make([]int, len(n.members))
	for i, members := range n.deadlocks() {
		for _, member := range members {
			numbers[member] = i + 1
		}
	}
	return numbers
}

type merger struct {
	*needGraph
	*Graph
	holders     lists[contribution] // by counter
	hasAllEdges []bool              // by counter: one waiter has its edges to all holders
}

func (m *merger) addHolders(x need, kind string) {
	holders := m.holders.at(x.counter)
	h, w := int64(len(holders)), int64(len(m.needsByCounter().at(x.counter)))
	if m.hasAllEdges[x.counter] && h*w > maxFanOut*(h+w) {
		if holders[0].party == x.party {
			holders = holders[1:]
		}
		m.addEdge(x, holders[0], kind)
		return
	}
	m.hasAllEdges[x.counter] = true
	for i, s := range holders {
		if s.party != x.party {
			m.addEdge(x, s, kind)
		}
		if m.Sessions[s.party].Deadlocked && !m.Sessions[holders[0].party].Deadlocked {
			holders[0], holders[i] = s, holders[0] // the one that the other waiters show
		}
	}
}

func (m *merger) addEdge(x need, s contribution, kind string) {
	a := m.want(x.want)
	edge := Edge{
		Waiter: m.Sessions[x.party].ID, Blocker: m.Sessions[s.party].ID,
		Key: a.resource.name, Kind: kind, Mode: a.mode(), Waited: a.waited(), Source: a.resource.sourceName(),
	}
	if a.claim != nil {
		edge.Limit, edge.Count = a.claim.Limit, a.claim.Count
	}
	if a.link != nil {
		edge.What, edge.Uncertain = a.link.what(), a.link.uncertain()
	}
	if held := m.hold(s.holding); held != nil {
		edge.HeldMode, edge.Borrowed = a.heldMode(held), held.Borrowed
	}
	m.Edges = append(m.Edges, edge)
}
