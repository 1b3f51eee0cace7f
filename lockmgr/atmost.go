package lockmgr

import "github.com/lockd/lockd/api/wire"

// A session with an AtMost ends that long after its first grant, even while it waits.
// No answer promises more. That holds for those before the grant too, since its ttl
// is no longer than AtMost.

var errPastAtMost = wire.Problemf(wire.CodeAborted,
	"the session has reached its at_most, and its lease is not extended; stop the work that its locks guarded")

// startAtMost is called at each grant to a session that has a Span.
func (ss *sessions) startAtMost(s *session) {
	if s.Span.AtMost == 0 || s.Span.EndsAt != 0 {
		return
	}
	s.setEnd(ss.clock.now.Add(s.Span.AtMost))
	if s.parent() == nil {
		s.Parent = wire.SessionID{} // as in the copies, if it is an orphan
	}
	ss.timers.set(timerID{session: s}, s.Span.EndsAt)        //plant:skip session-outlives-at-most
	ss.journal(s, Change{Kind: Revised, Profile: s.Profile}) //plant:skip at-most-starts-again
}

// restoreAtMost takes over the end that another home set, by another clock. If ours is
// ahead, the client may still count on a lease, so the holds are kept for one ttl.
func (ss *sessions) restoreAtMost(s *session) {
	now := ss.clock.now
	s.setEnd(min(s.Span.EndsAt, now.Add(s.Span.AtMost)))
	lastLease := s.TTL //plant:zero at-most-trusts-the-new-clock
	ss.timers.set(timerID{session: s}, max(s.Span.EndsAt, now.Add(lastLease)))
}

func (s *session) setEnd(at wire.Instant) {
	s.Profile = new(*s.Profile)
	s.Span = new(*s.Span)
	s.Span.EndsAt = at
}

// withinAtMost returns as much of a lease that begins now as s may be promised.
func (s *session) withinAtMost(lease wire.Duration, now wire.Instant) wire.Duration {
	if s.Span == nil || s.Span.EndsAt == 0 { //plant:true lease-promised-past-at-most
		return lease
	}
	return max(0, min(lease, s.Span.EndsAt.Sub(now)))
}
