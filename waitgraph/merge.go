package waitgraph

// maxFanOut bounds a gate's edges, per waiter and holder.
const maxFanOut = 16

// Merge returns the wait-for graph of a cut.
//
// A waiter has an edge to every holder in its way. Where many wait for many,
// only one of them does, and each of the others has an edge to one holder. A
// waiter that no holder of a key blocks has edges to the requests just ahead.
func Merge(cut *Cut) *Graph {
	holds := newScene(cut).holdNet()
	n, knots := holds.wholeNet(), holds.knotNumbers()
	m := merger{
		net: n, holders: sortInto(n.stakes.items, len(n.totals), stakeGate), fanned: make([]bool, len(n.totals)),
		Graph: &Graph{Snapshot: cut.ID, Time: cut.Time, Sessions: make([]Vertex, len(n.parties)), Edges: make([]Edge, 0, len(n.asks))},
	}
	for i := range n.parties {
		p := &n.parties[i]
		m.Sessions[i] = Vertex{
			ID: p.id(), Name: p.Name, Node: p.nodeName(), Priority: p.Priority,
			Waiting: p.waiting, Deadlocked: knots[i] != 0, Outside: p.outside,
		}
	}
	for _, x := range n.needs.items {
		switch {
		case x.kind == holdNeed:
			m.addHolders(x)
		case x.kind == outsideNeed:
			m.addEdge(x, m.holders.at(x.gate)[0], EdgeOutside)
		case !n.asks[x.ask].heldUp:
			m.addEdge(x, m.holders.at(x.gate)[0], EdgeQueue)
		}
	}
	return m.Graph
}

// knotNumbers returns, for each party, the number of its knot of hard edges, or 0.
func (n *net) knotNumbers() []int {
	if len(n.outside) > 0 {
		n = n.plus(n.outsideNeeds())
	}
	numbers := make([]int, len(n.members))
	for i, members := range n.knots() {
		for _, member := range members {
			numbers[member] = i + 1
		}
	}
	return numbers
}

type merger struct {
	*net
	*Graph
	holders lists[stake] // by gate
	fanned  []bool       // by gate: one waiter has its edges to all holders
}

func (m *merger) addHolders(x need) {
	holders := m.holders.at(x.gate)
	h, w := int64(len(holders)), int64(len(m.needsByGate().at(x.gate)))
	if m.fanned[x.gate] && h*w > maxFanOut*(h+w) {
		if holders[0].party == x.party {
			holders = holders[1:]
		}
		m.addEdge(x, holders[0], EdgeHold)
		return
	}
	m.fanned[x.gate] = true
	for i, s := range holders {
		if s.party != x.party {
			m.addEdge(x, s, EdgeHold)
		}
		if m.Sessions[s.party].Deadlocked && !m.Sessions[holders[0].party].Deadlocked {
			holders[0], holders[i] = s, holders[0] // the one that the other waiters show
		}
	}
}

func (m *merger) addEdge(x need, s stake, kind string) {
	a := m.ask(x.ask)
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
