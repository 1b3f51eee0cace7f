package lockmgr

import "github.com/google/btree"

// index keeps items in order for listings. New items only join a list, and are
// sorted in when someone is about to read, so a hold that comes and goes
// between two listings never pays for the tree.
type index[T any] struct {
	sorted   *btree.BTreeG[*T]
	unsorted list[T]
}

func newIndex[T any](less func(a, b *T) bool) index[T] {
	return index[T]{sorted: btree.NewG(32, less)}
}

func (x *index[T]) add(n *entry[T], item *T) { x.unsorted.pushBack(n, item) }

func (x *index[T]) remove(n *entry[T], item *T) {
	if n.listed() {
		x.unsorted.remove(n)
	} else {
		x.sorted.Delete(item)
	}
}

// catchUp sorts in at most budget items, and reports whether none are left.
func (x *index[T]) catchUp(budget int) bool {
	for ; budget > 0 && !x.unsorted.empty(); budget-- {
		x.sorted.ReplaceOrInsert(x.unsorted.head.item)
		x.unsorted.remove(x.unsorted.head)
	}
	return x.unsorted.empty()
}
