package waitgraph

import "slices"

// digraph is a directed graph over the vertices 0, 1, 2 and so on. It keeps its
// memory from one use to the next.
type digraph struct {
	ends    []int32 // vertex v's edges are targets[ends[v-1]:ends[v]]
	targets []int32

	order, component, stack []int32
	path                    []frame
}

// frame is a vertex on the path of the depth-first search.
type frame struct {
	vertex, edge int32
	low          int32 // the earliest open vertex that it is known to reach
}

// reset empties the graph, and makes room for about so many vertices and edges.
func (g *digraph) reset(size int) {
	g.ends, g.targets = slices.Grow(g.ends[:0], size), slices.Grow(g.targets[:0], size)
}

func (g *digraph) addEdge(to int32) { g.targets = append(g.targets, to) }

// endVertex adds the next vertex, with the edges added since the one before.
func (g *digraph) endVertex() { g.ends = append(g.ends, int32(len(g.targets))) }

// components numbers the strongly connected components from 1, by Tarjan's
// algorithm, and returns each vertex's number.
func (g *digraph) components() (component []int32, count int32) {
	g.order, g.component = zeroed(g.order, len(g.ends)), zeroed(g.component, len(g.ends))
	g.stack, g.path = slices.Grow(g.stack, len(g.ends)), slices.Grow(g.path, len(g.ends))
	var visited int32
	enter := func(v int32) {
		visited++
		g.order[v] = visited
		g.stack = append(g.stack, v)
		first := int32(0)
		if v > 0 {
			first = g.ends[v-1]
		}
		g.path = append(g.path, frame{v, first, visited})
	}
	for root := range int32(len(g.ends)) {
		if g.order[root] == 0 {
			enter(root)
		}
		for len(g.path) > 0 {
			top := &g.path[len(g.path)-1]
			if top.edge == g.ends[top.vertex] {
				count = g.leave(count)
				continue
			}
			to := g.targets[top.edge]
			top.edge++
			if g.order[to] == 0 {
				enter(to)
			} else if g.component[to] == 0 {
				top.low = min(top.low, g.order[to])
			}
		}
	}
	return g.component, count
}

// leave takes the last vertex off the path, and returns the new count of components.
func (g *digraph) leave(count int32) int32 {
	top := g.path[len(g.path)-1]
	g.path = g.path[:len(g.path)-1]
	if top.low < g.order[top.vertex] {
		parent := &g.path[len(g.path)-1]
		parent.low = min(parent.low, top.low)
		return count
	}
	for g.component[top.vertex] == 0 {
		g.component[g.stack[len(g.stack)-1]] = count + 1
		g.stack = g.stack[:len(g.stack)-1]
	}
	return count + 1
}

func zeroed(buffer []int32, length int) []int32 {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}
