package lockmgr

import "iter"

// list is a doubly linked list whose entries live inside its items, so that
// joining and leaving allocate nothing.
type list[T any] struct {
	head, tail *entry[T]
}

// entry is an item's place in one list.
type entry[T any] struct {
	prev, next *entry[T]
	item       *T // nil while in no list
}

func (n *entry[T]) listed() bool { return n.item != nil }

func (l *list[T]) empty() bool { return l.head == nil }

func (l *list[T]) pushBack(n *entry[T], item *T) { l.insertAfter(l.tail, n, item) }

// insertAfter puts n after at, or first if at is nil.
func (l *list[T]) insertAfter(at, n *entry[T], item *T) {
	n.item, n.prev = item, at
	if at == nil {
		n.next, l.head = l.head, n
	} else {
		n.next, at.next = at.next, n
	}
	if n.next == nil {
		l.tail = n
	} else {
		n.next.prev = n
	}
}

func (l *list[T]) remove(n *entry[T]) {
	if n.prev == nil {
		l.head = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.tail = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = entry[T]{}
}

func (l *list[T]) first() *T {
	if l.head == nil {
		return nil
	}
	return l.head.item
}

// all yields the items in order. The loop may remove the item that it was
// given, and no other.
func (l *list[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.head; n != nil; {
			item := n.item
			n = n.next
			if !yield(item) {
				return
			}
		}
	}
}
