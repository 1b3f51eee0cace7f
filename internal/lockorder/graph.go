package lockorder

import "slices"

// graph joins the notes by their kinds.
type graph struct {
	vertices map[string]*vertex
	edges    map[order]*edge
	// uses has notes by their guessed kinds: the first ones, and then one from each other place.
	uses    map[order][]*entry
	broken  map[string]Sorting // by kind, the ways of sorting that some pair goes against
	rising  map[string]int     // by guessed kind, how many more pairs rise than fall
	bytes   int
	crowded bool // some edge has far more notes than it may keep
}

// vertex is a kind, or a key: one that is bare, or noted with another of its kind.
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

// entry is a note with what has been worked out about it.
type entry struct {
	Note
	code           Code
	heldKind, kind string // as far as they are proven
	guess          order  // the kinds that they seem to be of
	edge           *edge  // nil unless it is in the graph
}

// classify sets the kinds of e, and reports whether that changed the proven ones.
func (e *entry) classify(kinds, guesses *Kinds) bool {
	e.guess = order{guesses.Beside(e.Held, e.Asked), guesses.Beside(e.Asked, e.Held)}
	if string(kinds.of(e.Held.Site, e.Held.Key)) == e.heldKind && string(kinds.of(e.Asked.Site, e.Asked.Key)) == e.kind {
		return false
	}
	e.heldKind, e.kind = kinds.Of(e.Held.Site, e.Held.Key), kinds.Of(e.Asked.Site, e.Asked.Key)
	return true
}

// exact reports whether e is about its very keys, because they are of one kind.
func (e *entry) exact() bool { return e.heldKind == e.kind }

// isPair reports whether e is about at least one very key.
func (e *entry) isPair() bool { return e.exact() || e.heldKind == bare || e.kind == bare }

func (e *entry) seemsOneKind() bool { return e.exact() || e.guess.from == e.guess.to }

func (e *entry) order() order {
	o := order{e.heldKind, e.kind}
	if e.exact() || e.heldKind == bare {
		o.from = e.Held.Key
	}
	if e.exact() || e.kind == bare {
		o.to = e.Asked.Key
	}
	return o
}

// habit is what one part of the code seems to do with two kinds, whatever its lines and keys.
type habit struct {
	guess order
	place string
}

func (e *entry) habit() habit { return habit{e.guess, e.code.Place} }

// sameCode reports whether two notes are from one part of the code. A function is one
// part, wherever its lines have moved.
func (e *entry) sameCode(other *entry) bool {
	return e.code.Place == other.code.Place && (e.code.named || e.code.Line == other.code.Line)
}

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
	switch {
	case e.exact():
		g.broken[e.kind] |= anySorting &^ sortingOf(e.Held.Key, e.Asked.Key)
	case e.isPair(): // a cycle among bare keys can leave them here
		g.broken[bare] = anySorting
	}
	g.addUse(e)
	return e, true
}

func (g *graph) addUse(e *entry) {
	switch uses := g.uses[e.guess]; {
	case e.seemsOneKind():
		g.rising[e.guess.to] += e.direction()
	case len(uses) < 2*maxVariants, len(uses) < 3*maxVariants && !slices.ContainsFunc(uses, e.sameCode):
		g.uses[e.guess] = append(uses, e)
	}
}

// notesLike returns the notes that seem to be on the order of e.
func (g *graph) notesLike(e *entry) []*entry {
	if e.seemsOneKind() {
		return g.notesOn(e.order())
	}
	return g.uses[e.guess]
}

func (g *graph) edge(o order) *edge {
	if g.edges == nil {
		g.vertices, g.edges, g.uses = map[string]*vertex{}, map[order]*edge{}, map[order][]*entry{}
		g.broken, g.rising = map[string]Sorting{}, map[string]int{}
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
