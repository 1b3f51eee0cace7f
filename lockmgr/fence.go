package lockmgr

import "github.com/lockd/lockd/api/wire"

// A client writes under the highest fence of a grant, to all that the grant names.
// So each of those keys is raised to that fence, and never gives a lower one again.

// borrowedFence returns the fence with which s borrows k.
func (hs *holdings) borrowedFence(s *session, k *key) (fence wire.Fence) {
	for h := range hs.line(s, k) {
		fence = max(fence, h.fence)
	}
	return fence
}

// hasHad reports whether fence can be one that h has had since its grant.
func (h *hold) hasHad(fence wire.Fence) bool { return h.granted <= fence && fence <= h.fence }

// raiseFence raises h to fence, and with it the holds whose fences could later be
// lent in its place: its ancestors', and those that conflict with it, which only a
// family leaves behind. It reports whether any of them is durable, so that the fence
// may be given out only once it is synced.
func (ss *sessions) raiseFence(h *hold, fence wire.Fence) (durable bool) {
	raise := func(h *hold) {
		durable = durable || h.session.IsDurable()
		if h.fence < fence {
			h.fence = fence
			ss.journalHold(h) //plant:skip raised-fence-not-journalled
		}
	}
	raise(h)
	for above := range ss.table.holdings.line(h.session.parent(), h.key) {
		raise(above) //plant:skip lender-keeps-its-fence
	}
	if ss.table.holdings.heldAgainst(h.session, h.key, h.mode) {
		for other := range h.key.holders.all() {
			if other.mode.ConflictsWith(h.mode) {
				raise(other)
			}
		}
	}
	return durable
}
