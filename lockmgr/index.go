package lockmgr

import "github.com/google/btree"

// index keeps items in order for listings. New items only join a list, and are
// sorted in when someone is about to read, so a hold that comes and goes
// between two listings never pays for the tree.
type index[T any] struct {
	sorted *btree.BTreeG[*T]
	fresh  list[T]
}

func newIndex[T any](less func(a, b *T) bool) index[T] {
	return index[T]{sorted: btree.NewG(32, less)}
}

func (x *index[T]) add(n *link[T], item *T) { x.fresh.pushBack(n, item) }

func (x *index[T]) remove(n *link[T], item *T) {
	if n.item != nil {
		x.fresh.remove(n)
	} else {
		x.sorted.Delete(item)
	}
}

// catchUp sorts in at most budget items, and reports whether none are left.
func (x *index[T]) catchUp(budget int) bool {
	for ; budget > 0 && x.fresh.head != nil; budget-- {
		x.sorted.ReplaceOrInsert(x.fresh.head.item)
		x.fresh.remove(x.fresh.head)
	}
	return x.fresh.head == nil
}
