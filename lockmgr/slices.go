package lockmgr

import "slices"

// fifo is a first-in, first-out queue that reuses its memory.
type fifo[T any] struct {
	items []T // from start
	start int
}

const (
	fifoKeptCapacity = 16384
	fifoMinShift     = 64
)

func (q *fifo[T]) len() int { return len(q.items) - q.start }

func (q *fifo[T]) push(item T) { q.items = append(q.items, item) }

func (q *fifo[T]) first() *T { return &q.items[q.start] }

func (q *fifo[T]) pop() (item T) {
	item, q.items[q.start] = q.items[q.start], item
	q.start++
	switch {
	case q.start >= fifoMinShift && q.start >= q.len():
		q.items, q.start = shrunk(slices.Delete(q.items, 0, q.start), fifoKeptCapacity), 0
	case q.len() == 0:
		q.items, q.start = q.items[:0], 0
	}
	return item
}

// shrunk moves items to a smaller array, if theirs has room for more than
// keptCapacity and is mostly empty.
func shrunk[T any](items []T, keptCapacity int) []T {
	if cap(items) > keptCapacity && len(items) < cap(items)/4 {
		return append(make([]T, 0, 2*len(items)), items...)
	}
	return items
}

// freeList has things that nothing points to any more, kept to be used again while
// they are still in the processor's cache.
type freeList[T any] []*T

const maxFreeList = 4096

func (f *freeList[T]) take() *T {
	last := len(*f) - 1
	if last < 0 {
		return new(T)
	}
	item := (*f)[last]
	(*f)[last] = nil
	*f = (*f)[:last]
	return item
}

func (f *freeList[T]) put(item *T) {
	if len(*f) < maxFreeList {
		*f = append(*f, item)
	}
}
