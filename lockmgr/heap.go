package lockmgr

import "github.com/lockd/lockd/api/wire"

// minHeap has the item of the lowest rank first. Its entries live inside its
// items, so an item can leave from anywhere. Every wait passes through one, which
// is why it avoids the interface calls of container/heap.
type minHeap[T any] []*heapEntry[T]

// heapEntry is an item's place in one heap.
type heapEntry[T any] struct {
	rank  rank
	item  *T
	heap  *minHeap[T] // nil while in none
	index int
}

// rank is a ticket, or an instant as the time of one.
type rank wire.Ticket

func rankOf(t wire.Ticket) rank { return rank(t) }

func rankAt(t wire.Instant) rank { return rank{Time: int64(t)} }

func (r rank) below(other rank) bool { return wire.Ticket(r).Before(wire.Ticket(other)) }

const heapKeptCapacity = 32

func (h *minHeap[T]) first() *T {
	if len(*h) == 0 {
		return nil
	}
	return (*h)[0].item
}

func (h *minHeap[T]) push(e *heapEntry[T], item *T, rank rank) {
	e.rank, e.item, e.heap = rank, item, h
	*h = append(*h, e)
	h.sift(e, len(*h)-1)
}

func (e *heapEntry[T]) inHeap() bool { return e.heap != nil }

// leave takes e out of its heap, if it is in one.
func (e *heapEntry[T]) leave() {
	if e.heap != nil {
		e.heap.remove(e)
	}
}

func (h *minHeap[T]) remove(e *heapEntry[T]) {
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end] = nil
	*h = shrunk((*h)[:end], heapKeptCapacity)
	if last != e {
		h.sift(last, e.index)
	}
	e.heap = nil
}

// sift puts e in the gap at index i, or as far above or below as its rank requires.
func (h *minHeap[T]) sift(e *heapEntry[T], i int) {
	entries := *h
	for parent := (i - 1) / 2; i > 0 && e.rank.below(entries[parent].rank); i, parent = parent, (parent-1)/2 {
		entries[i], entries[parent].index = entries[parent], i
	}
	for child := 2*i + 1; child < len(entries); i, child = child, 2*child+1 {
		if child+1 < len(entries) && entries[child+1].rank.below(entries[child].rank) {
			child++
		}
		if !entries[child].rank.below(e.rank) {
			break
		}
		entries[i], entries[child].index = entries[child], i
	}
	entries[i], e.index = e, i
}
