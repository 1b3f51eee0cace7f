package lockmgr

import "github.com/lockd/lockd/api/wire"

// A session shares its permits with its children, and with nobody further down. So
// a family uses the most that its members hold when no parent counts together
// with its own child:
//
//	use(s) = max(own(s) + use of its grandchildren, use of its children)
//
// No release and no session's end can raise that, so a pool stays within its limit
// when a family falls apart. Sharing further down would not: when the session in
// the middle ended, two roots would each have the same permit.

// usedBelow sums use over a session's children, and over its grandchildren.
type usedBelow struct{ children, grandchildren int64 }

func (u usedBelow) use(own uint32) int64 { return max(int64(own)+u.grandchildren, u.children) }

func (u usedBelow) plus(more usedBelow) usedBelow {
	return usedBelow{u.children + more.children, u.grandchildren + more.grandchildren}
}

func (hs *holdings) ownPermits(s *session, k *key) uint32 {
	if h := hs.holdOf(s, k); h != nil {
		return h.count
	}
	return 0
}

// permitsWith returns what k.permits would be if s held count of them.
func (hs *holdings) permitsWith(s *session, k *key, count uint32) uint64 {
	return uint64(int64(k.permits) + hs.changeOfUse(s, k, hs.ownPermits(s, k), count, false))
}

// setPermits sets the count of h.
func (hs *holdings) setPermits(h *hold, count uint32) {
	if count != h.count {
		h.key.permits += uint32(hs.changeOfUse(h.session, h.key, h.count, count, true))
		h.count = count
	}
}

// changeOfUse returns by how much the family of s uses more of k, when s goes from
// one count to another. If keep is set, it notes that in the ancestors.
func (hs *holdings) changeOfUse(s *session, k *key, from, to uint32, keep bool) int64 {
	if s.family == nil {
		return int64(to) - int64(from)
	}
	below := s.family.pools[k]
	return hs.passUp(s, k, usedBelow{children: below.use(to) - below.use(from)}, keep)
}

// passUp takes a change in what s adds to its parent's sums up to the root, and
// returns the change in the root's use.
func (hs *holdings) passUp(s *session, k *key, change usedBelow, keep bool) int64 {
	for a := s.parent(); a != nil && change != (usedBelow{}); a = a.parent() {
		own, before := hs.ownPermits(a, k), a.family.pools[k]
		after := before.plus(change)
		if keep {
			hs.setUsedBelow(a.family, k, after)
		}
		change = usedBelow{children: after.use(own) - before.use(own), grandchildren: change.children}
	}
	return change.children
}

func (hs *holdings) setUsedBelow(f *family, k *key, used usedBelow) {
	before := len(f.pools)
	switch {
	case used == usedBelow{}:
		delete(f.pools, k)
	case f.pools == nil:
		f.pools = map[*key]usedBelow{k: used}
	default:
		f.pools[k] = used
	}
	if len(f.pools) == 0 {
		f.pools = nil
	}
	hs.memory.used += poolsBytes(len(f.pools)) - poolsBytes(before)
}

// detachPermits takes the descendants of s, which holds nothing, out of its
// ancestors' sums. They shared nothing through s, so no pool's total changes.
func (hs *holdings) detachPermits(s *session) {
	for k, below := range s.family.pools {
		hs.passUp(s, k, usedBelow{-below.children, -below.children}, true)
		hs.setUsedBelow(s.family, k, usedBelow{})
	}
}

// parentLendsPermits reports whether the parent of s holds permits of k, and s can
// have count of them without the family using more.
func (hs *holdings) parentLendsPermits(s *session, k *key, count uint32) bool {
	enough := hs.permitsWith(s, k, count) == uint64(k.permits) //plant:true siblings-share-one-permit
	return enough && hs.ownPermits(s.parent(), k) > 0
}

// returnedLoan is permits that a child has given back to its parent.
type returnedLoan struct {
	parent *session
	key    *key
	count  uint32
}

// noteReturn tells that h is about to fall to count.
func (t *table) noteReturn(h *hold, count uint32) {
	parent := h.session.parent()
	if parent != nil && h.mode == wire.Permit && h.key.queue != nil && t.holdings.ownPermits(parent, h.key) > 0 {
		t.returned.push(returnedLoan{parent, h.key, h.count - count})
	}
}

// reviewChains has requests reconsidered wherever a session with children and its
// parent both hold permits of k. Only there can a change of count let somebody borrow
// who is neither a descendant nor a sibling: once a grandchild has taken a permit from
// the pool, for one, the grandparent's own is free for another of its children.
func (t *table) reviewChains(k *key) {
	if k.queue.local.of(wire.Permit).empty() {
		return
	}
	for h := range k.holders.all() {
		if parent := h.session.parent(); parent != nil && h.session.childCount() > 0 && t.holdings.ownPermits(parent, k) > 0 {
			t.markForReview(parent)
		}
	}
}
