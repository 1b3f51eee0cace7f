package client

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// hold is how a session has a key. The zero value is not at all.
type hold struct {
	mode  wire.Mode
	count uint32
	fence wire.Fence
}

// covers reports whether granting the claim would change nothing.
func (h hold) covers(claim wire.Claim) bool {
	if h.mode == wire.Permit || claim.Mode == wire.Permit {
		return h.mode == claim.Mode && h.count >= claim.Count
	}
	return h.mode >= claim.Mode
}

// keep is the claim of a release that lowers key to h.
func (h hold) keep(key string) wire.Claim {
	return wire.Claim{Key: key, Mode: h.mode, Count: h.count}
}

// holdSet is what a session holds, which tells what a cancelled acquire must
// give back. Most sessions hold a key or two, and those need no map.
type holdSet struct {
	keys  [2]string // empty where free
	holds [2]hold
	more  map[string]hold
}

func (h *holdSet) get(key string) hold {
	if i := slices.Index(h.keys[:], key); i >= 0 {
		return h.holds[i]
	}
	return h.more[key]
}

func (h *holdSet) set(key string, to hold) {
	i := slices.Index(h.keys[:], key)
	if _, mapped := h.more[key]; i < 0 && !mapped {
		i = slices.Index(h.keys[:], "")
	}
	switch {
	case i >= 0 && to.mode == wire.None:
		h.keys[i], h.holds[i] = "", hold{}
	case i >= 0:
		h.keys[i], h.holds[i] = key, to
	case to.mode == wire.None:
		delete(h.more, key)
	case h.more == nil:
		h.more = map[string]hold{key: to}
	default:
		h.more[key] = to
	}
}

func (h *holdSet) allKeys() []string {
	keys := slices.AppendSeq(slices.Clone(h.keys[:]), maps.Keys(h.more))
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// raise records a grant.
func (h *holdSet) raise(claims []wire.Claim, a *wire.Answer) {
	for i, claim := range claims {
		if h.get(claim.Key).covers(claim) {
			continue
		}
		granted := hold{claim.Mode, claim.Count, a.Fence}
		if i < len(a.Holds) {
			granted.fence = a.Holds[i].Fence
		}
		h.set(claim.Key, granted)
	}
}

// lower records a release of all but what the claim keeps.
func (h *holdSet) lower(keep wire.Claim) {
	held := h.get(keep.Key)
	switch {
	case keep.Mode == wire.None, keep.Mode == wire.Permit && held.mode == wire.Permit && keep.Count == 0:
		held = hold{}
	case keep.Mode == wire.Shared && held.mode == wire.Exclusive:
		held.mode = wire.Shared
	case keep.Mode == wire.Permit && held.mode == wire.Permit:
		held.count = min(held.count, keep.Count)
	}
	h.set(keep.Key, held)
}
