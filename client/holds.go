package client

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/smallmap"
)

// hold is how a session has a key. The zero value is not at all.
//
// An Unlock does not say which acquire it pairs with, and goroutines that share a
// session unlock in any order. So it is taken to pair with the weakest, and the
// key stays as strong as any that may remain.
type hold struct {
	mode      wire.Mode
	count     uint32 // of permits
	takes     uint32 // acquires that no Unlock has paired with
	exclusive uint32 // those of them that are exclusive
}

// covers reports whether granting the claim would change nothing.
func (h hold) covers(claim wire.Claim) bool {
	return h.keep(claim.Key).Covers(claim)
}

// keep is the claim of a release that lowers key to h.
func (h hold) keep(key string) wire.Claim {
	return wire.Claim{Key: key, Mode: h.mode, Count: h.count}
}

// holdSet is what a session holds. The counting is done here and not on the wire,
// where any call may be repeated.
type holdSet struct{ smallmap.Map[hold] }

// take records a grant.
func (h *holdSet) take(claims []wire.Claim) {
	for _, claim := range claims {
		held := h.Get(claim.Key)
		if !held.covers(claim) {
			held.mode, held.count = claim.Mode, claim.Count
		}
		held.takes++
		if claim.Mode == wire.Exclusive {
			held.exclusive++
		}
		h.Set(claim.Key, held)
	}
}

// give records an Unlock, a Downgrade or a KeepPermits, as a claim of what to
// keep. It reports whether the home must be told.
func (h *holdSet) give(keep wire.Claim) bool {
	held := h.Get(keep.Key)
	before := held.keep(keep.Key)
	switch {
	case held.takes == 0:
		return false
	case keep.Mode == wire.None:
		held.takes--
		held.exclusive = min(held.exclusive, held.takes)
	case (keep.Mode == wire.Permit) != (held.mode == wire.Permit):
		return true // for the home to refuse
	case keep.Mode == wire.Permit:
		held.count = min(held.count, keep.Count)
	case held.exclusive > 1:
		held.exclusive--
	default:
		held.mode, held.exclusive = wire.Shared, 0
	}
	if held.takes == 0 || held.mode == wire.Permit && held.count == 0 {
		h.Delete(keep.Key)
		return true
	}
	h.Set(keep.Key, held)
	return held.keep(keep.Key) != before
}
