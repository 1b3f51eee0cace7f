package client

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/smallmap"
)

// hold is how a session has a key. The zero value is not at all.
type hold struct {
	mode  wire.Mode
	count uint32
	fence wire.Fence
}

// covers reports whether granting the claim would change nothing.
func (h hold) covers(claim wire.Claim) bool {
	return h.keep(claim.Key).Covers(claim)
}

// keep is the claim of a release that lowers key to h.
func (h hold) keep(key string) wire.Claim {
	return wire.Claim{Key: key, Mode: h.mode, Count: h.count}
}

// holdSet is what a session holds, which tells what a cancelled acquire must
// give back.
type holdSet struct{ smallmap.Map[hold] }

// raise records a grant.
func (h *holdSet) raise(claims []wire.Claim, a *wire.Answer) {
	for i, claim := range claims {
		if h.Get(claim.Key).covers(claim) {
			continue
		}
		granted := hold{claim.Mode, claim.Count, a.Fence}
		if i < len(a.Holds) {
			granted.fence = a.Holds[i].Fence
		}
		h.Set(claim.Key, granted)
	}
}

// lower records a release of all but what the claim keeps.
func (h *holdSet) lower(keep wire.Claim) {
	held := h.Get(keep.Key)
	switch {
	case keep.Mode == wire.None, keep.Mode == wire.Permit && held.mode == wire.Permit && keep.Count == 0:
		held = hold{}
	case keep.Mode == wire.Shared && held.mode == wire.Exclusive:
		held.mode = wire.Shared
	case keep.Mode == wire.Permit && held.mode == wire.Permit:
		held.count = min(held.count, keep.Count)
	}
	if held.mode == wire.None {
		h.Delete(keep.Key)
	} else {
		h.Set(keep.Key, held)
	}
}
