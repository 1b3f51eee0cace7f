package lockmgr

import "github.com/lockd/lockd/api/wire"

// sessions keeps the sessions that live here. They and their holds are all that
// cannot be rebuilt, so each method that changes them also journals the change.
type sessions struct {
	node     string
	effects  Effects
	stats    *wire.Stats
	clock    *clock
	memory   *memory
	table    *table
	accounts *accounts

	byID     countedMap[wire.SessionID, *session]
	index    index[session]
	leases   leases
	places   places
	families families
	timers   timers
	// atLeasts counts the sessions that have each AtLeast.
	atLeasts map[wire.Duration]int

	// The three are apart, so that a flood of one kind does not push out the others.
	closed, expired tombstones[wire.SessionID]
	// closedUnseen are the closes that found no session, and may have overtaken
	// its open. Each bars only the name that sent it.
	closedUnseen tombstones[ownedID]

	lastDurableClose Mark
	lastRestored     *session
}

// session is one thread of work. It waits for at most one request.
type session struct {
	id wire.SessionID
	*Profile
	process *text
	account *Account
	lease
	seq, journalledSeq uint64

	request   *request
	abort     *Abort
	place     *place
	holds     list[hold] // oldest first
	holdCount int
	inIndex   entry[session]

	family *family
	awaits list[await] // oldest first
	// Checkouts are among the awaits.
	awaitCount, checkoutCount int32
}

type ownedID struct {
	id    wire.SessionID
	owner string
}

func (s *session) isClosed() bool { return s.sameTTL == nil }

// obeys reports whether a call may act on s.
func (s *session) obeys(call *wire.Call) bool {
	return call.Owner == s.Owner || call.Flags&wire.Operator != 0
}

func (s *session) isInWait(waitID uint64) bool {
	if s.request == nil {
		return false
	}
	return s.request.waitID == waitID //plant:true abort-hits-any-wait
}

func newSessions(config Config, clock *clock, memory *memory, accounts *accounts, table *table) *sessions {
	return &sessions{
		node: config.Name, effects: config.Effects, stats: config.Stats, clock: clock, memory: memory, table: table, accounts: accounts,
		byID:     newCountedMap[wire.SessionID, *session](memory),
		index:    newIndex(func(a, b *session) bool { return a.id.Less(b.id) }),
		leases:   newLeases(clock, memory),
		places:   places{memory: memory},
		families: families{memory: memory, table: table},
		timers:   timers{memory: memory, byID: newCountedMap[timerID, *timer](memory)},
		atLeasts: map[wire.Duration]int{},
	}
}

// hasEnded reports whether an open of id by owner comes after the session's end.
func (ss *sessions) hasEnded(id wire.SessionID, owner string) bool {
	return ss.closed.has(id) || ss.expired.has(id) || ss.closedUnseen.has(ownedID{id, owner})
}

// open takes a nil parent for a root.
func (ss *sessions) open(call *wire.Call, parent *session) *session {
	s := ss.add(call.Session, newProfile(call.Open, call.Owner, parent, ss.clock.now))
	s.process = ss.table.texts.use(call.Process)
	s.Process = s.process.number()
	if parent != nil {
		ss.families.link(s, parent)
	}
	ss.journal(s, Change{Kind: Opened, Profile: s.Profile})
	return s
}

func (ss *sessions) add(id wire.SessionID, profile *Profile) *session {
	s := &session{id: id, Profile: profile, account: ss.accounts.of(profile.Owner)}
	s.account.countSession(s, 1)
	ss.byID.set(id, s)
	ss.index.add(&s.inIndex, s)
	ss.leases.add(s)
	ss.memory.used += profile.bytes()
	if s.Span != nil {
		ss.atLeasts[s.Span.AtLeast]++
	}
	if s.lingers() {
		ss.leases.stop(s)
	}
	return s
}

// close ends a session that has no request and no declared wait, and frees its holds.
func (ss *sessions) close(s *session) {
	ss.leaveAllBehind(s) //plant:skip close-forgets-at-least
	ss.freeHolds(s)
	if s.Span != nil {
		ss.forgetSpan(s)
	}
	if s.family != nil {
		ss.families.dissolve(s, func(child *session) { ss.journal(child, Change{Kind: Orphaned}) })
	}
	ss.journal(s, Change{Kind: Closed})
	if s.IsDurable() {
		ss.lastDurableClose = ss.table.ghosts.newMark()
	}
	ss.memory.used -= s.bytes() + s.abort.bytes()
	s.account.countSession(s, -1)
	ss.table.texts.release(s.process)
	ss.lastRestored = nil // it may be s
	ss.places.drop(s)
	ss.leases.remove(s)
	ss.index.remove(&s.inIndex, s)
	ss.byID.delete(s.id)
}

func (ss *sessions) forgetSpan(s *session) {
	ss.timers.cancel(timerID{session: s})
	ss.atLeasts[s.Span.AtLeast]--
	if ss.atLeasts[s.Span.AtLeast] == 0 {
		delete(ss.atLeasts, s.Span.AtLeast)
	}
}

// noteExpiry tells that s is about to be closed because its lease has run out.
func (ss *sessions) noteExpiry(s *session) {
	ss.stats.Expiries++
	s.account.Expiries++
	ss.expired.add(s.id) //plant:skip expired-session-opens-again
}

// renew restarts the lease of s, unless it is on its last. The answer says for
// how long a call that arrived then can count on it.
func (ss *sessions) renew(s *session, arrived wire.Instant) wire.Answer {
	ttl := s.withinAtMost(s.TTL, ss.clock.now)
	if s.abort != nil || ttl == 0 {
		return wire.Answer{}
	}
	if s.request == nil {
		ss.leases.restart(s)
	}
	return wire.Answer{Waited: ss.clock.now.Sub(arrived), TTL: ttl}
}

// startWait stops the lease of s, which does not run while it waits.
func (ss *sessions) startWait(s *session, r *request) {
	s.request = r
	ss.leases.stop(s)
}

func (ss *sessions) endWait(s *session) {
	s.request = nil
	if s.abort == nil {
		ss.leases.restart(s)
	}
}

// keepPlace lets the next acquire of the same claims stand where r stood.
func (ss *sessions) keepPlace(r *request) {
	if !r.try {
		ss.places.keep(r, ss.leases.now())
	}
}

// startLastLease marks s as aborted. Its wait, if it has one, must be ended next.
func (ss *sessions) startLastLease(s *session, abort *Abort) {
	ss.leases.restart(s)
	ss.setAbort(s, abort)
	ss.journal(s, Change{Kind: Aborted, Abort: abort})
}

func (ss *sessions) setAbort(s *session, abort *Abort) {
	ss.memory.used += abort.bytes() - s.abort.bytes()
	s.abort = abort
}

func (ss *sessions) grantHold(s *session, k *key, mode wire.Mode, count uint32, fence wire.Fence, call uint64, site *text) {
	if s.Span != nil {
		ss.startAtMost(s)
	}
	h := ss.table.setHold(s, k, Hold{Mode: mode, Fence: fence, Count: count, Since: ss.clock.now, Call: call}, site)
	h.isNew = true
	ss.journalHold(h)
	if k.queue != nil && s.waitsForOthers() {
		ss.effects.Suspect() // whoever waits for k now waits for a session that waits
	}
}

func (ss *sessions) journalHold(h *hold) {
	ss.journal(h.session, Change{Kind: Held, Hold: h.record()})
}

// lowerHold weakens or frees h, so that it is no more than keep.
func (ss *sessions) lowerHold(h *hold, keep wire.Claim) {
	switch {
	case keepsNothing(keep):
		ss.leaveBehind(h, 0) //plant:skip release-forgets-at-least
		ss.journal(h.session, Change{Kind: Released, Hold: Hold{Key: h.key.name}})
		ss.freeHold(h)
	case h.mode != keep.Mode || h.count > keep.Count:
		ss.leaveBehind(h, keep.Count) //plant:skip downgrade-forgets-at-least
		ss.table.lower(h, keep.Mode, keep.Count)
		ss.journalHold(h)
	}
}

func (ss *sessions) releaseAll(s *session) {
	ss.freeHolds(s)
	ss.journal(s, Change{Kind: Emptied})
}

func (ss *sessions) freeHolds(s *session) {
	for h := range s.holds.all() {
		ss.freeHold(h)
	}
}

func (ss *sessions) freeHold(h *hold) {
	if h.session.lingers() {
		ss.timers.cancel(timerID{h.session, h})
	} else {
		ss.stats.Releases++
	}
	ss.table.free(h)
}

func (ss *sessions) journal(s *session, change Change) {
	change.Session, change.Seq = s.id, s.seq
	s.journalledSeq = s.seq
	ss.effects.Journal(change, s.IsDurable())
}

// answer ends a call on s. The seq that the call brought is journalled first,
// so that no later home takes an older call after this answer.
func (ss *sessions) answer(s *session, to Caller, answer wire.Answer) {
	ss.answerAs(s.IsDurable(), s, to, answer)
}

// answerAs is answer for a call that may have changed a durable session besides s.
func (ss *sessions) answerAs(durable bool, s *session, to Caller, answer wire.Answer) {
	ss.journalSeq(s)
	answer.Session = s.id
	ss.effects.Answer(to, answer, durable)
}

func (ss *sessions) journalSeq(s *session) {
	if s.seq != s.journalledSeq {
		ss.journal(s, Change{Kind: Numbered})
	}
}

// answerUnchanged ends a call that had no effect on s.
func (ss *sessions) answerUnchanged(s *session, to Caller, answer wire.Answer) {
	answer.Session = s.id
	ss.effects.Answer(to, answer, s.IsDurable())
}

// answerGone ends a call whose session does not exist. It may have been a durable
// one, which a loss of power could bring back until its close is synced.
func (ss *sessions) answerGone(id wire.SessionID, to Caller, problem *wire.Problem) {
	durable := ss.lastDurableClose > ss.table.ghosts.synced
	ss.effects.Answer(to, wire.Answer{Session: id, Problem: problem}, durable)
}
