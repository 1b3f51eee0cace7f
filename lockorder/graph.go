package lockorder

import "slices"

// graph joins the notes by their kinds.
type graph struct {
	vertices map[string]*vertex
	edges    map[order]*edge
	trends   map[string]trend // by kind
	bytes    int
	crowded  bool // some edge has far more notes than it may keep
}

// vertex is a kind, or for notes within one kind a key.
type vertex struct {
	out     []*edge
	entered bool // some edge leads here
}

// order names an edge by its vertices.
type order struct{ from, to string }

// edge is all the notes on one order.
type edge struct {
	from, to *vertex
	notes    []*entry
}

// trend sums up the notes within one kind.
type trend struct {
	broken Sorting // the ways of sorting that some note goes against
	rising int     // how many more of them rise than fall
}

// entry is a note with what has been worked out about it.
type entry struct {
	Note
	code           Code
	heldKind, kind string
	edge           *edge // nil unless it is in the graph
}

// classify sets the kinds of e, and reports whether that changed them.
func (e *entry) classify(kinds *Kinds) bool {
	if string(kinds.of(e.Held.Site, e.Held.Key)) == e.heldKind && string(kinds.of(e.Asked.Site, e.Asked.Key)) == e.kind {
		return false
	}
	e.heldKind, e.kind = kinds.Of(e.Held.Site, e.Held.Key), kinds.Of(e.Asked.Site, e.Asked.Key)
	return true
}

// exact reports whether e is about its very keys, because they are of one kind.
func (e *entry) exact() bool { return e.heldKind == e.kind }

func (e *entry) order() order {
	if e.exact() {
		return order{e.Held.Key, e.Asked.Key}
	}
	return order{e.heldKind, e.kind}
}

// habit is what one part of the code does with two kinds, whatever its lines and keys.
type habit struct{ heldKind, kind, place string }

func (e *entry) habit() habit { return habit{e.heldKind, e.kind, e.code.Place} }

// direction is 1 if the keys of e are in rising order, and otherwise -1.
func (e *entry) direction() int {
	if sortingOf(e.Held.Key, e.Asked.Key)&risingNaturally != 0 {
		return 1
	}
	return -1
}

// twin returns the note in the graph that has the order, sites and modes of e, or nil.
func (g *graph) twin(e *entry) *entry {
	notes := g.notesOn(e.order())
	i := slices.IndexFunc(notes, func(n *entry) bool {
		return n.Held.Site == e.Held.Site && n.Asked.Site == e.Asked.Site && n.Held.Mode == e.Held.Mode && n.Asked.Mode == e.Asked.Mode
	})
	if i < 0 {
		return nil
	}
	return notes[i]
}

func (g *graph) notesOn(o order) []*entry {
	if edge := g.edges[o]; edge != nil {
		return edge.notes
	}
	return nil
}

// add puts e in the graph, or merges it into its twin. It returns the one that is kept,
// and reports whether that may close a new cycle.
func (g *graph) add(e *entry) (kept *entry, changed bool) {
	if twin := g.twin(e); twin != nil {
		twin.Count, twin.First, twin.Last = twin.Count+e.Count, min(twin.First, e.First), max(twin.Last, e.Last)
		g.bytes -= twin.Msgsize()
		changed = twin.narrow(e.Gates, e.Sorted)
		g.bytes += twin.Msgsize()
		return twin, changed
	}
	e.edge = g.edge(e.order())
	e.edge.notes = append(e.edge.notes, e)
	g.bytes += e.Msgsize()
	g.crowded = g.crowded || len(e.edge.notes) > 2*maxVariants
	if e.exact() {
		t := g.trends[e.kind]
		g.trends[e.kind] = trend{t.broken | anySorting&^sortingOf(e.Held.Key, e.Asked.Key), t.rising + e.direction()}
	}
	return e, true
}

func (g *graph) edge(o order) *edge {
	if g.edges == nil {
		g.vertices, g.edges, g.trends = map[string]*vertex{}, map[order]*edge{}, map[string]trend{}
	}
	if g.edges[o] == nil {
		e := &edge{from: g.vertex(o.from), to: g.vertex(o.to)}
		e.from.out, e.to.entered = append(e.from.out, e), true
		g.edges[o] = e
	}
	return g.edges[o]
}

func (g *graph) vertex(name string) *vertex {
	if g.vertices[name] == nil {
		g.vertices[name] = new(vertex)
	}
	return g.vertices[name]
}
