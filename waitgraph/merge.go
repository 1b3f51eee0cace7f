package waitgraph

// maxFanOut bounds a gate's edges, per waiter and holder.
const maxFanOut = 16

// Merge returns the wait-for graph of a cut.
//
// A waiter has an edge to every holder in its way. Where many wait for many,
// only one of them does, and each of the others has an edge to one holder. A
// waiter that no holder of a key blocks has edges to the requests just ahead.
func Merge(cut *Cut) *Graph {
	n := newNet(cut)
	n.markDeadlocked()
	n.addQueues()
	m := merger{
		net:   n,
		Graph: &Graph{Snapshot: cut.ID, Time: cut.Time, Sessions: make([]Vertex, 0, len(n.parties)), Edges: make([]Edge, 0, len(n.demands))},
		fans:  map[*gate]fan{},
	}
	for i, p := range n.parties {
		p.vertex = int32(i)
		m.Sessions = append(m.Sessions, Vertex{
			ID: p.id(), Name: p.Name, Node: p.nodeName(), Priority: p.Priority,
			Waiting: p.asks != nil, Deadlocked: p.knot != 0, Outside: p.outside,
		})
	}
	for _, d := range n.demands {
		m.addDemand(d)
	}
	return m.Graph
}

// markDeadlocked leaves a knot's stamp on exactly the parties in a knot of hard edges.
func (n *net) markDeadlocked() { n.knots(n.demands, holdNeed|outsideNeed) }

type merger struct {
	*net
	*Graph
	fans map[*gate]fan
}

// fan tells how to draw the edges of a gate with several holders.
type fan struct {
	full bool
	// The holders to show: a deadlocked one if there is any, and another for
	// when that is the waiter itself.
	first, second *stake
}

func (m *merger) addDemand(d *demand) {
	for x := d.needs; x != nil; x = x.next {
		switch {
		case x.kind == holdNeed:
			m.addHolders(x)
		case x.kind == outsideNeed:
			m.addEdge(x, x.gate.stakes, EdgeOutside)
		case !x.ask.heldUp:
			m.addEdge(x, x.gate.stakes, EdgeQueue)
		}
	}
}

func (m *merger) addHolders(x *need) {
	g, waiter := x.gate, x.demand.party
	switch f := m.fanOf(g); {
	case f.full || x == g.needs:
		for s := g.stakes; s != nil; s = s.nextOfGate {
			if s.party != waiter {
				m.addEdge(x, s, EdgeHold)
			}
		}
	case f.first.party != waiter:
		m.addEdge(x, f.first, EdgeHold)
	default:
		m.addEdge(x, f.second, EdgeHold)
	}
}

func (m *merger) fanOf(g *gate) fan {
	if g.stakes.nextOfGate == nil {
		return fan{full: true}
	}
	f, known := m.fans[g]
	if known {
		return f
	}
	f = fan{first: g.stakes, second: g.stakes.nextOfGate}
	var holders, waiters int64
	for s := g.stakes; s != nil; s = s.nextOfGate {
		if holders++; s.party.knot != 0 && s != f.first {
			f.first, f.second = s, f.first
		}
	}
	for x := g.needs; x != nil; x = x.nextOfGate {
		waiters++
	}
	f.full = holders*waiters <= maxFanOut*(holders+waiters)
	m.fans[g] = f
	return f
}

func (m *merger) addEdge(x *need, s *stake, kind string) {
	a := x.ask
	edge := Edge{
		Waiter: m.Sessions[a.party.vertex].ID, Blocker: m.Sessions[s.party.vertex].ID,
		Key: a.resource.name, Kind: kind, Mode: a.mode(), Waited: a.waited(), Source: a.resource.sourceName(),
	}
	if a.claim != nil {
		edge.Limit, edge.Count = a.claim.Limit, a.claim.Count
	}
	if s.holding != nil {
		edge.HeldMode = s.holding.mode()
	}
	m.Edges = append(m.Edges, edge)
}
