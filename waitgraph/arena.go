package waitgraph

// arena hands out zeroed values from a few large blocks, since a cut can have
// a million small parts that all die together.
type arena[T any] struct {
	free []T
	size int // of the last block
}

func (a *arena[T]) add(value T) *T {
	if len(a.free) == 0 {
		a.size = min(max(2*a.size, 4), 1024)
		a.free = make([]T, a.size)
	}
	slot := &a.free[0]
	a.free = a.free[1:]
	*slot = value
	return slot
}
