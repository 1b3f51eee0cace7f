package waitgraph

// maxFanOut bounds a counter's edges, per waiter and holder.
const maxFanOut = 16

// Merge returns the wait-for graph of a cut.
//
// A waiter has an edge to every holder in its way. Where many wait for many,
// only one of them does, and each of the others has an edge to one holder. A
// waiter that no holder of a key blocks has edges to the requests just ahead.
func Merge(cut *Cut) *Graph {
	holds := indexCut(cut).holdGraph()
	n, deadlocks := holds.wholeGraph(), holds.deadlockNumbers()
	m := merger{
		needGraph: n, holders: sortInto(n.contributions.items, len(n.totals), counterOfContribution), hasAllEdges: make([]bool, len(n.totals)),
		Graph: &Graph{Snapshot: cut.ID, Time: cut.Time, Sessions: make([]Vertex, len(n.parties)), Edges: make([]Edge, 0, len(n.wants))},
	}
	for i := range n.parties {
		p := &n.parties[i]
		m.Sessions[i] = Vertex{
			ID: p.id(), Name: p.Name, Node: p.nodeName(), Priority: p.Priority,
			Waiting: p.waiting, Deadlocked: deadlocks[i] != 0, Outside: p.outside,
		}
	}
	for _, x := range n.needs.items {
		switch {
		case x.kind == holdNeed:
			m.addHolders(x)
		case x.kind == outsideNeed:
			m.addEdge(x, m.holders.at(x.counter)[0], EdgeOutside)
		case !n.wants[x.want].blockedByHold:
			m.addEdge(x, m.holders.at(x.counter)[0], EdgeQueue)
		}
	}
	return m.Graph
}

// deadlockNumbers returns, for each party, the number of its deadlock of hard edges, or 0.
func (n *needGraph) deadlockNumbers() []int {
	if len(n.outside) > 0 {
		n = n.withExtraNeeds(n.outsideNeeds())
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

func (m *merger) addHolders(x need) {
	holders := m.holders.at(x.counter)
	h, w := int64(len(holders)), int64(len(m.needsByCounter().at(x.counter)))
	if m.hasAllEdges[x.counter] && h*w > maxFanOut*(h+w) {
		if holders[0].party == x.party {
			holders = holders[1:]
		}
		m.addEdge(x, holders[0], EdgeHold)
		return
	}
	m.hasAllEdges[x.counter] = true
	for i, s := range holders {
		if s.party != x.party {
			m.addEdge(x, s, EdgeHold)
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
	if held := m.hold(s.holding); held != nil {
		edge.HeldMode = held.Mode.String()
	}
	m.Edges = append(m.Edges, edge)
}
