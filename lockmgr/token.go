package lockmgr

import (
	"github.com/cespare/xxhash/v2"

	"github.com/lockd/lockd/api/wire"
)

// tokens keeps this node's tokens. A token is a standing reply from every peer
// for one key, in one mode or a weaker one. Dropping one is always safe.
type tokens struct {
	epoch uint32 // a token of an earlier one is void

	idle      list[key] // kept only for their tokens, least recently used first
	idleCount int
	limit     int      // of idleCount
	seenKeys  []uint32 // hashes of keys that were in use lately; see admit
}

func (t *tokens) voidAll() { t.epoch++ }

func (t *tokens) modeOf(k *key) wire.Mode {
	if k.tokenEpoch != t.epoch {
		return wire.None
	}
	return k.token
}

// allows reports whether the token of k is enough for a grant in mode. An
// exclusive token says that no peer has anything, so it is good for permits too.
func (t *tokens) allows(k *key, mode wire.Mode) bool {
	token := t.modeOf(k)
	return token == wire.Exclusive || token == mode
}

func (t *tokens) keep(k *key, mode wire.Mode) {
	k.token, k.tokenEpoch = max(t.modeOf(k), mode), t.epoch
}

// Until the idle keys are one in this many of their limit, any key is admitted.
const freeAdmissionRatio = 64

// admit decides whether a key that is no longer in use stays for its token. Once
// there are many, it must have been seen before. Otherwise keys that are used
// once, such as order numbers, would push out the tokens that count.
func (t *tokens) admit(k *key, random int64) bool {
	if t.modeOf(k) == wire.None {
		return false
	}
	if k.usedAgain || t.idleCount <= t.limit/freeAdmissionRatio {
		return true
	}
	if t.seenKeys == nil {
		t.seenKeys = make([]uint32, t.limit)
	}
	hash := xxhash.Sum64String(k.name)
	slot := &t.seenKeys[uint32(hash>>32)%uint32(len(t.seenKeys))]
	seen := *slot == uint32(hash)
	// Two keys that share a slot and take turns must not always erase each other.
	if toss := (uint64(random) ^ hash) * 0x9e3779b97f4a7c15; *slot == 0 || toss>>63 == 0 {
		*slot = uint32(hash)
	}
	return seen
}

func (t *tokens) addIdle(k *key) {
	k.isIdle = true
	t.idle.pushBack(&k.entry, k)
	t.idleCount++
}

func (t *tokens) removeIdle(k *key) {
	k.isIdle = false
	t.idle.remove(&k.entry)
	t.idleCount--
}
