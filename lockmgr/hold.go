package lockmgr

import "github.com/lockd/lockd/api/wire"

// hold is one session's hold on one key.
type hold struct {
	key       *key
	session   *session
	ofKey     link[hold]
	ofSession link[hold]
	fence     wire.Fence
	since     wire.Instant
	count     uint32 // of permits
	mode      wire.Mode
}

type share struct {
	key     *key
	session *session
}

func (h *hold) describe() wire.Hold {
	return wire.Hold{Key: h.key.name, Mode: h.mode, Fence: h.fence, Count: h.count, Since: h.since}
}

// covers reports whether h is at least as strong as c.
func (h *hold) covers(c wire.Claim) bool {
	if h.mode == wire.Exclusive {
		return c.Mode != wire.Permit
	}
	return h.mode == c.Mode && h.count >= c.Count
}

// holdOf returns the hold of s on k, or nil. k may be nil.
func (t *table) holdOf(s *session, k *key) *hold {
	if k == nil {
		return nil
	}
	switch first := k.holders.first(); {
	case first == nil || first.session == s:
		return first
	case first.mode == wire.Exclusive:
		return nil
	}
	return t.shares[share{k, s}]
}

// setHold makes or changes the hold of s on k.
func (t *table) setHold(s *session, k *key, to Hold) *hold {
	h := t.holdOf(s, k)
	if h == nil {
		h = t.spareHolds.take()
		h.key, h.session = k, s
		if k.holders.head != nil {
			t.shares[share{k, s}] = h
		}
		k.holders.pushBack(&h.ofKey, h)
		s.holds.pushBack(&h.ofSession, h)
		s.holdCount++
		t.holds++
		t.bytes += holdBytes
	}
	k.permits += to.Count - h.count
	h.mode, h.count, h.fence, h.since = to.Mode, to.Count, to.Fence, to.Since
	return h
}

// lower weakens a hold, and leaves a ghost of what it gave up.
func (m *Manager) lower(h *hold, mode wire.Mode, count uint32) {
	m.haunt(h.key, h.mode, max(h.count-count, 1), h.session.IsDurable())
	h.key.permits -= h.count - count
	h.mode, h.count = mode, count
}

// free ends a hold.
func (m *Manager) free(h *hold) {
	m.lower(h, wire.None, 0)
	h.key.holders.remove(&h.ofKey)
	h.session.holds.remove(&h.ofSession)
	h.session.holdCount--
	m.holds--
	m.bytes -= holdBytes
	if len(m.shares) > 0 {
		delete(m.shares, share{h.key, h.session})
	}
	*h = hold{}
	m.spareHolds.give(h)
	m.Stats.Releases++
}

// heldAgainst reports whether a session other than s holds k in conflict with
// mode. s may be nil.
func (k *key) heldAgainst(s *session, mode wire.Mode) bool {
	first := k.holders.first()
	if first == nil || !holdConflict(first.mode, mode) {
		return false
	}
	return first.session != s || first.ofKey.next != nil
}
