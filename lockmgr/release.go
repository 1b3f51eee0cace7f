package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

var errWaitReleased = wire.Problemf(wire.CodeSuperseded,
	"a key of this request was released while it waited, which cancels the wait; nothing new is held")

// release lowers each named hold to what its claim keeps. Releasing a key also
// cancels the session's wait for it, and the place kept from such a wait.
func (c *calls) release(s *session, caller Caller, call *wire.Call, arrived wire.Instant) {
	if problem := c.checkRelease(s, call.Locks); problem != nil {
		c.sessions.answer(s, caller, wire.Answer{Problem: problem})
		return
	}
	answer := c.sessions.renew(s, arrived)
	var released map[string]bool // only if there is a wait to cancel
	if s.request != nil {
		released = make(map[string]bool, len(call.Locks))
	}
	for _, keep := range call.Locks {
		h := c.table.holdNamed(s, keep.Key)
		if call.Fence != 0 && (h == nil || !h.hasHad(call.Fence)) {
			continue
		}
		if released != nil {
			released[keep.Key] = true
		}
		if s.place != nil && s.place.names(keep.Key) {
			c.sessions.places.drop(s)
		}
		if h == nil {
			continue
		}
		c.sessions.lowerHold(h, keep)
		if call.Flags&wire.Brief == 0 {
			answer.Released = append(answer.Released, keep.Key)
		}
	}
	c.sessions.answer(s, caller, answer)

	isReleased := func(asked wire.Claim) bool { return released[asked.Key] }
	if s.request != nil && slices.ContainsFunc(s.request.asked, isReleased) {
		c.acquirer.interrupt(s, errWaitReleased)
	}
}

// checkRelease refuses to keep permits of a lock, or to keep a pool as shared.
func (c *calls) checkRelease(s *session, locks []wire.Claim) *wire.Problem {
	for _, keep := range locks {
		if keepsNothing(keep) {
			continue
		}
		switch h := c.table.holdNamed(s, keep.Key); {
		case h == nil || h.mode.Covers(keep.Mode):
		case h.mode == wire.Permit:
			return wire.Invalid("keep", "the session holds permits of %.80q, which cannot become shared; give a count to keep some", keep.Key)
		default:
			return wire.Invalid("count", "the session holds %.80q as %v, not as a pool; leave out count", keep.Key, h.mode)
		}
	}
	return nil
}

func keepsNothing(keep wire.Claim) bool {
	return keep.Mode == wire.None || keep.Mode == wire.Permit && keep.Count == 0
}
