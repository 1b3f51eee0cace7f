package lockmgr

import (
	"github.com/cespare/xxhash/v2"

	"github.com/lockd/lockd/api/wire"
)

func (m *Manager) tokenOf(k *key) wire.Mode {
	if k.epoch != m.epoch {
		return wire.None
	}
	return k.token
}

// hasToken reports whether no peer can hold k, or be granted it, in conflict
// with mode without asking this node first.
func (m *Manager) hasToken(k *key, mode wire.Mode) bool {
	token := m.tokenOf(k)
	return len(m.peers) == 0 || token == wire.Exclusive || token == mode
}

// keepToken turns the replies of a granted claim into a token, unless a peer is
// waiting for the key: that peer will not ask again. A permit leaves no token,
// since peers may hold other permits.
func (m *Manager) keepToken(c *claim) {
	if c.mode == wire.Permit || len(m.peers) == 0 {
		return
	}
	k := c.key
	for _, mode := range modes {
		if *k.queue.guests.of(mode) > 0 && queueConflict(mode, c.mode) {
			return
		}
	}
	k.token, k.epoch = max(m.tokenOf(k), c.mode), m.epoch
}

// openShare is the part of the token cache that takes any key.
const openShare = 64

// worthKeeping reports whether a key that is no longer in use should stay for its
// token. Beyond the open share, it must have been seen before. Otherwise keys that
// are used once, such as order numbers, would push out the tokens that count.
func (m *Manager) worthKeeping(k *key) bool {
	if k.returned || m.idleCount <= m.Limits.Tokens/openShare {
		return true
	}
	if m.sightings == nil {
		m.sightings = make([]uint32, m.Limits.Tokens)
	}
	hash := xxhash.Sum64String(k.name)
	slot := &m.sightings[uint32(hash>>32)%uint32(len(m.sightings))]
	seen := *slot == uint32(hash)
	// Two keys that share a slot and take turns must not always erase each other.
	if toss := (uint64(m.clock) ^ hash) * 0x9e3779b97f4a7c15; *slot == 0 || toss>>63 == 0 {
		*slot = uint32(hash)
	}
	return seen
}

// yieldToken gives up as much of a token as conflicts with a peer's request.
func (m *Manager) yieldToken(k *key, asked wire.Mode) {
	if asked == wire.Shared {
		k.token = min(k.token, wire.Shared)
		return
	}
	k.token = wire.None
	if k.isIdle {
		m.evict(k)
	}
}
