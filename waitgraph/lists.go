package waitgraph

// lists is many numbered lists in one array.
//
// The parts of a cut refer to each other by number and lie in such arrays. With
// a hundred thousand waiters the time goes into cache misses, and arrays of small
// values without pointers cause the fewest.
type lists[T any] struct {
	spans []span
	items []T
}

type span struct{ from, to int32 }

// none is the number of no party, holding or counter.
const none = -1

func (l lists[T]) at(i int32) []T { return l.items[l.spans[i].from:l.spans[i].to] }

// push appends to a list that has room.
func (l lists[T]) push(i int32, item T) {
	l.items[l.spans[i].to] = item
	l.spans[i].to++
}

// roomFor returns count empty lists, each with room for the items that belong in it.
func roomFor[T, Item any](items []Item, count int, list func(*Item) int32) lists[T] {
	l := lists[T]{make([]span, count), make([]T, len(items))}
	for i := range items {
		l.spans[list(&items[i])].to++
	}
	var at int32
	for i, s := range l.spans {
		l.spans[i] = span{at, at}
		at += s.to
	}
	return l
}

// sortInto deals items into count lists, and keeps their order.
func sortInto[T any](items []T, count int, list func(*T) int32) lists[T] {
	l := roomFor[T](items, count, list)
	for i := range items {
		l.push(list(&items[i]), items[i])
	}
	return l
}

// pick returns a copy of some lists, in the order given. Its loops are short, so
// that the processor waits for many cache misses at once.
func (l lists[T]) pick(numbers []int32) lists[T] {
	spans, size := make([]span, len(numbers)), int32(0)
	for i, number := range numbers {
		spans[i] = l.spans[number]
		size += spans[i].to - spans[i].from
	}
	items := make([]T, 0, size)
	for i, s := range spans {
		spans[i].from = int32(len(items))
		items = append(items, l.items[s.from:s.to]...)
		spans[i].to = int32(len(items))
	}
	return lists[T]{spans, items}
}

// endList makes a new last list of the items appended since the one before.
func (l *lists[T]) endList() {
	var from int32
	if len(l.spans) > 0 {
		from = l.spans[len(l.spans)-1].to
	}
	l.spans = append(l.spans, span{from, int32(len(l.items))})
}

func emptyLists[T any](count, items int) lists[T] {
	return lists[T]{make([]span, 0, count), make([]T, 0, items)}
}
