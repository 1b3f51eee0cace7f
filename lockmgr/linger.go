package lockmgr

import "github.com/lockd/lockd/api/wire"

// A session with an AtLeast may give up a key too early. The hold then passes to a
// second session, which only lingers: it has no client, no lease and no family, and
// lets go of each key when that key's time is up.
//
// So the rest of the node needs no rule for such a key. It is held, journalled and
// adopted as any other is. Its holder waits for nothing, and so is in no deadlock,
// whatever the session that left it goes on to wait for.

var errOnlyLingers = wire.Problemf(wire.CodeForbidden,
	"this session only keeps keys until their at_least is over; an operator can abort it to free them sooner")

func (p *Profile) lingers() bool { return p.Span != nil && p.Span.LeftBy != wire.SessionID{} }

// lingersUntil returns when h ends, or 0 if its session does not linger.
func (h *hold) lingersUntil() wire.Instant {
	if !h.session.lingers() {
		return 0
	}
	return h.since.Add(h.session.Span.AtLeast)
}

// lingeringFor returns the session that lingers for the one with an id, or else nil
// and an id for it. It has the same origin, so that calls find its home.
func (ss *sessions) lingeringFor(id wire.SessionID) (*session, wire.SessionID) {
	for own := (wire.SessionID{Origin: id.Origin, Nonce: ^id.Nonce}); ; own.Nonce++ {
		if s := ss.byID.get(own); s == nil || s.span().LeftBy == id {
			return s, own
		}
	}
}

// leaveBehind is called before h falls to so many permits, or to a weaker mode. If it
// is too early for that, what h gives up begins to linger.
func (ss *sessions) leaveBehind(h *hold, permits uint32) {
	s := h.session
	if s.Span == nil || s.lingers() || s.Span.AtLeast == 0 || h.since.Add(s.Span.AtLeast) <= ss.clock.now {
		return
	}
	heir, id := ss.lingeringFor(s.id)
	if heir == nil {
		profile := &Profile{Terms: s.Terms, Owner: s.Owner, Durable: s.IsDurable(), Process: s.Process}
		profile.Span = &Span{AtLeast: s.Span.AtLeast, LeftBy: s.id}
		profile.TTL = s.Span.AtLeast
		heir = ss.add(id, profile)
		heir.process = ss.table.texts.retain(s.process)
		ss.journal(heir, Change{Kind: Opened, Profile: profile})
	}
	left := h.record()
	left.Count -= permits
	if earlier := ss.table.holdings.holdOf(heir, h.key); earlier != nil {
		left.Count, left.Since = left.Count+earlier.count, max(left.Since, earlier.since)
		if earlier.mode.Covers(left.Mode) {
			left.Mode = earlier.mode
		}
	}
	kept := ss.table.setHold(heir, h.key, left, h.site)
	ss.timeLingering(kept)
	ss.journalHold(kept) //plant:skip lingering-hold-not-journalled
}

func (ss *sessions) leaveAllBehind(s *session) {
	if s.Span == nil {
		return
	}
	for h := range s.holds.all() {
		ss.leaveBehind(h, 0)
	}
}

// timeLingering sets the end of a hold that lingers. An earlier home may have granted
// it, by a clock that was ahead of this one.
func (ss *sessions) timeLingering(h *hold) {
	h.since = min(h.since, ss.clock.now)
	ss.timers.set(timerID{h.session, h}, h.lingersUntil()) //plant:skip key-lingers-for-ever
}

// endLingering frees a hold whose time is up, and with the last one its session.
func (ss *sessions) endLingering(h *hold) {
	if s := h.session; s.holdCount == 1 {
		ss.close(s)
		return
	}
	ss.journal(h.session, Change{Kind: Released, Hold: Hold{Key: h.key.name}})
	ss.freeHold(h)
}

// onLingering takes a call on a session that lingers. Nobody works under its keys, so
// an operator needs no force to free them.
func (c *calls) onLingering(s *session, caller Caller, call *wire.Call) {
	if call.Op != wire.OpAbort && (call.Op != wire.OpClose || call.Flags&wire.Operator == 0) {
		c.sessions.answerUnchanged(s, caller, wire.Answer{Problem: errOnlyLingers})
		return
	}
	c.sessions.releaseAll(s)
	var answer wire.Answer
	if call.Op == wire.OpAbort {
		answer.Info = c.info(s, call)
	}
	c.sessions.close(s)
	c.sessions.answer(s, caller, answer)
}

// isForcedAbort reports whether a call frees all that its session holds or has left.
func isForcedAbort(call *wire.Call) bool {
	return call.Op == wire.OpAbort && call.Flags&wire.Force != 0
}
