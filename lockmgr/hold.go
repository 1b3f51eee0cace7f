package lockmgr

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
)

// hold is one session's hold on one key.
type hold struct {
	key       *key
	session   *session
	site      *text
	ofKey     entry[hold]
	ofSession entry[hold]
	fence     wire.Fence
	granted   wire.Fence // the fence before it was raised
	since     wire.Instant
	call      uint64 // the identity of the call that it was granted to
	count     uint32 // of permits
	mode      wire.Mode
	isNew     bool // that call is being answered
}

// holdings tells what a session holds of a key, by itself or through its family.
type holdings struct {
	memory *memory
	// laterHolds finds the holds that joined others on their key. A key's first
	// holder, which is mostly its only one, is found without it.
	laterHolds countedMap[holdID, *hold]
}

type holdID struct {
	key     *key
	session *session
}

func (hs *holdings) describe(h *hold) wire.Hold {
	return wire.Hold{Key: h.key.name, Mode: h.mode, Fence: h.fence, Count: h.count, Since: h.since, Borrowed: hs.isBorrowed(h)}
}

// describeWithSite is describe for whoever did not ask for the hold.
func (hs *holdings) describeWithSite(h *hold) wire.Hold {
	described := hs.describe(h)
	described.Site = h.site.String()
	return described
}

// asHolder describes h from the side of its key.
func (hs *holdings) asHolder(h *hold) wire.Holder {
	s := h.session
	return wire.Holder{
		Session: s.id.String(), Name: s.Name, Owner: s.Owner, Mode: h.mode, Fence: h.fence, Count: h.count, Since: h.since,
		Borrowed: hs.isBorrowed(h), Site: h.site.String(), Labels: s.labels(), LingersUntil: h.lingersUntil(),
	}
}

// record returns h as the journal has it.
func (h *hold) record() Hold {
	held := Hold{Key: h.key.name, Mode: h.mode, Fence: h.fence, Count: h.count, Since: h.since, Call: h.call, Site: h.site.number()}
	if h.granted != h.fence {
		held.Granted = h.granted
	}
	return held
}

// covers reports whether h is at least as strong as c.
func (h *hold) covers(c wire.Claim) bool { return wire.Claim{Mode: h.mode, Count: h.count}.Covers(c) }

// holdNamed returns the hold of s on the named key, or nil.
func (t *table) holdNamed(s *session, name string) *hold {
	if newest := s.holds.tail; newest != nil && newest.item.key.name == name {
		return newest.item // the usual case, found without hashing
	}
	if k := t.keys.get(name); k != nil {
		return t.holdings.holdOf(s, k)
	}
	return nil
}

// holdOf returns the hold of s on k, or nil.
func (hs *holdings) holdOf(s *session, k *key) *hold {
	switch first := k.holders.first(); {
	case first == nil || first.session == s:
		return first
	case first.ofKey.next == nil:
		return nil
	}
	return hs.laterHolds.get(holdID{k, s})
}

// setHold makes or strengthens the hold of s on k.
func (t *table) setHold(s *session, k *key, to Hold, site *text) *hold {
	h := t.holdings.holdOf(s, k)
	if h == nil {
		h = t.freeHolds.take()
		h.key, h.session = k, s
		if !k.holders.empty() {
			t.holdings.laterHolds.set(holdID{k, s}, h)
		}
		k.holders.pushBack(&h.ofKey, h)
		s.holds.pushBack(&h.ofSession, h)
		s.holdCount++
		t.holdCount++
		t.memory.used += holdBytes
		s.account.countHold(k, 1)
	}
	t.setStrength(h, to.Mode, to.Count)
	h.fence, h.granted, h.since, h.call = to.Fence, cmp.Or(to.Granted, to.Fence), to.Since, to.Call
	t.texts.release(h.site)
	h.site = t.texts.retain(site)
	return h
}

func (t *table) setStrength(h *hold, mode wire.Mode, count uint32) {
	if h.mode != wire.None {
		*h.key.held.of(h.mode)--
	}
	if mode != wire.None {
		*h.key.held.of(mode)++
	}
	h.mode = mode
	t.holdings.setPermits(h, count)
	t.noteChange(h)
}

// lower weakens a hold, and leaves a ghost of what it gave up.
func (t *table) lower(h *hold, mode wire.Mode, count uint32) {
	t.addGhost(h.key, h.mode, max(h.count-count, 1), h.session.IsDurable())
	t.noteReturn(h, count)
	t.setStrength(h, mode, count)
}

// free ends a hold.
func (t *table) free(h *hold) {
	t.lower(h, wire.None, 0)
	h.key.holders.remove(&h.ofKey)
	h.session.holds.remove(&h.ofSession)
	h.session.holdCount--
	t.holdCount--
	t.memory.used -= holdBytes
	h.session.account.countHold(h.key, -1)
	if t.holdings.laterHolds.len() > 0 {
		t.holdings.laterHolds.delete(holdID{h.key, h.session})
	}
	t.texts.release(h.site)
	*h = hold{}
	t.freeHolds.put(h)
}
