package lockmgr

import "github.com/lockd/lockd/api/wire"

// session is one thread of work. It waits for at most one request.
type session struct {
	id wire.SessionID
	*Profile
	link link[session] // in Manager.sessionIndex

	holds     list[hold] // oldest first
	holdCount int
	request   *request
	place     *place
	abort     *Abort

	seq, journalledSeq uint64

	expires wire.Instant // counts only while it has no request
	// due is when its timer fires: no later than its lease or its wait runs out.
	// A renewal leaves the timer alone, and the timer sets itself again.
	due       wire.Instant
	timerSlot int // -1 once it is closed
}

func (m *Manager) open(id wire.SessionID, profile *Profile, leaseFrom wire.Instant) *session {
	s := &session{id: id, Profile: profile, expires: leaseFrom.Add(profile.TTL)}
	m.sessions[id] = s
	m.sessionIndex.add(&s.link, s)
	m.ttls[s.TTL]++
	m.bytes += profile.bytes()
	m.timers.start(s)
	return s
}

func (m *Manager) close(s *session) {
	m.interrupt(s, ErrSessionGone)
	if s.timerSlot < 0 {
		return // the wait that just ended was to close it on failure
	}
	for h := range s.holds.all() {
		m.free(h)
	}
	m.journal(s, Change{Kind: Closed})
	if s.IsDurable() {
		m.ghosts.noteDurableClose()
	}
	m.bytes -= s.Profile.bytes() + s.abort.bytes()
	m.timers.stop(s)
	if m.ttls[s.TTL]--; m.ttls[s.TTL] == 0 {
		delete(m.ttls, s.TTL)
	}
	m.sessionIndex.remove(&s.link, s)
	delete(m.sessions, s.id)
}

// tombstones remembers the sessions ended most recently, so that a late copy
// of the call that opened one does not open it again. A copy that is later
// still takes its locks for one lease, as a dead client would.
type tombstones struct {
	recent, older map[wire.SessionID]struct{}
}

const tombstonesPerGeneration = 4096

func (t *tombstones) add(id wire.SessionID) {
	if len(t.recent) == tombstonesPerGeneration {
		clear(t.older)
		t.recent, t.older = t.older, t.recent
	}
	if t.recent == nil {
		t.recent = map[wire.SessionID]struct{}{}
	}
	t.recent[id] = struct{}{}
}

func (t *tombstones) has(id wire.SessionID) bool {
	_, recent := t.recent[id]
	_, older := t.older[id]
	return recent || older
}

// ForgetExpiry lets a session that has expired be opened again.
func (m *Manager) ForgetExpiry(id wire.SessionID) {
	delete(m.expired.recent, id)
	delete(m.expired.older, id)
}
