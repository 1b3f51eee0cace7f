package waitgraph

// tarjan is the state of Tarjan's algorithm, with its recursion made a stack.
type tarjan struct {
	edges lists[int32]
	// state is 0 for a vertex not yet visited, then its place in the order of
	// visits, and in the end minus the number of its component.
	state         []int32
	open          []int32
	path          []frame
	visits, count int32
}

// frame is a vertex on the path of the depth-first search.
type frame struct {
	vertex int32
	left   span  // its edges not yet followed
	low    int32 // the earliest open vertex that it is known to reach
}

// components numbers the strongly connected components of a graph from 0, and
// returns each vertex's number.
func components(edges lists[int32]) (component []int32, count int) {
	size := len(edges.spans)
	t := tarjan{edges: edges, state: make([]int32, size), open: make([]int32, 0, size), path: make([]frame, 0, size)}
	for root := range int32(size) {
		if t.state[root] == 0 {
			t.enter(root)
		}
		for len(t.path) > 0 {
			top := &t.path[len(t.path)-1]
			if top.left.from == top.left.to {
				t.leave()
				continue
			}
			to := edges.items[top.left.from]
			top.left.from++
			if state := t.state[to]; state == 0 {
				t.enter(to)
			} else if state > 0 {
				top.low = min(top.low, state)
			}
		}
	}
	for i, state := range t.state {
		t.state[i] = -state - 1
	}
	return t.state, int(t.count)
}

func (t *tarjan) enter(vertex int32) {
	t.visits++
	t.state[vertex] = t.visits
	t.open = append(t.open, vertex)
	t.path = append(t.path, frame{vertex, t.edges.spans[vertex], t.visits})
}

func (t *tarjan) leave() {
	top := t.path[len(t.path)-1]
	t.path = t.path[:len(t.path)-1]
	if top.low < t.state[top.vertex] {
		parent := &t.path[len(t.path)-1]
		parent.low = min(parent.low, top.low)
		return
	}
	t.count++
	for ; t.state[top.vertex] > 0; t.open = t.open[:len(t.open)-1] {
		t.state[t.open[len(t.open)-1]] = -t.count
	}
}
