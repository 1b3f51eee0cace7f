package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// release lowers each named hold to what its claim keeps.
func (m *Manager) release(s *session, caller Caller, call *wire.Call, arrived wire.Instant) {
	if problem := m.checkRelease(s, call.Locks); problem != nil {
		m.answer(s, caller, wire.Answer{Problem: problem})
		return
	}
	answer := m.renewed(s, arrived)
	var touched map[string]bool // only if there is a wait or a place to cancel
	if s.request != nil || s.place != nil {
		touched = make(map[string]bool, len(call.Locks))
	}
	for _, keep := range call.Locks {
		h := m.holdOf(s, m.keys[keep.Key])
		if call.Fence != 0 && (h == nil || h.fence != call.Fence) {
			continue
		}
		if touched != nil {
			touched[keep.Key] = true
		}
		if h == nil {
			continue
		}
		m.lowerTo(h, keep)
		if call.Flags&wire.Brief == 0 {
			answer.Released = append(answer.Released, keep.Key)
		}
	}
	m.answer(s, caller, answer)

	isTouched := func(c wire.Claim) bool { return touched[c.Key] }
	if s.request != nil && slices.ContainsFunc(s.request.asked, isTouched) {
		m.interrupt(s, errWaitReleased)
	}
	if s.place != nil && slices.ContainsFunc(s.place.asked, isTouched) {
		m.setPlace(s, nil)
	}
}

// checkRelease refuses to keep part of a hold in a way that it has no part.
func (m *Manager) checkRelease(s *session, locks []wire.Claim) *wire.Problem {
	for _, keep := range locks {
		if keepsNothing(keep) {
			continue
		}
		switch h := m.holdOf(s, m.keys[keep.Key]); {
		case h == nil:
		case h.mode == wire.Permit && keep.Mode != wire.Permit:
			return wire.Invalid("keep", "the session holds permits of %.80q, which cannot become shared; give a count to keep some", keep.Key)
		case h.mode != wire.Permit && keep.Mode == wire.Permit:
			return wire.Invalid("count", "the session holds %.80q as %v, not as a pool; leave out count", keep.Key, h.mode)
		}
	}
	return nil
}

func keepsNothing(keep wire.Claim) bool {
	return keep.Mode == wire.None || keep.Mode == wire.Permit && keep.Count == 0
}

func (m *Manager) lowerTo(h *hold, keep wire.Claim) {
	switch {
	case keepsNothing(keep):
		m.journal(h.session, Change{Kind: Released, Hold: Hold{Key: h.key.name}})
		m.free(h)
	case h.mode != keep.Mode || h.count > keep.Count:
		m.lower(h, keep.Mode, keep.Count)
		m.journal(h.session, Change{Kind: Held, Hold: Hold{h.key.name, h.mode, h.fence, h.count, h.since}})
	}
}
