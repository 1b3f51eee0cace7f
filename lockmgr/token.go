package lockmgr

import "github.com/lockd/lockd/api/wire"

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
