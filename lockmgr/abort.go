package lockmgr

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
)

// AbortVictim aborts a deadlock's victim if it is still in the wait that the cut
// saw, and reports whether it did. A waitID of 0 is a wait outside lockd, which
// the caller has checked.
func (m *Manager) AbortVictim(id wire.SessionID, waitID uint64, incident *wire.Incident) bool {
	s := m.sessions[id]
	if s == nil || s.abort != nil || waitID != 0 && m.waitOf(id, waitID) == nil {
		return false
	}
	m.abortSession(s, &Abort{Reason: incident.Reason, Incident: incident}, wire.CodeDeadlock)
	if s.ReleaseOnDeadlock {
		m.freeAll(s)
	}
	m.Stats.Victims++
	m.settle()
	return true
}

func (m *Manager) abortByOperator(s *session, call *wire.Call) {
	if s.abort == nil {
		m.abortSession(s, &Abort{Reason: cmp.Or(call.Reason, "no reason given")}, wire.CodeAborted)
	}
	if call.Flags&wire.Force != 0 {
		m.freeAll(s)
	}
}

// abortSession ends the wait of s with code and starts its last lease. It keeps
// its holds, so that it can undo its work in safety.
func (m *Manager) abortSession(s *session, abort *Abort, code wire.Code) {
	m.restartLease(s)
	s.abort = abort
	m.bytes += abort.bytes()
	m.journal(s, Change{Kind: Aborted, Abort: abort})
	m.interrupt(s, abort.problem(code))
}

func (m *Manager) freeAll(s *session) {
	for h := range s.holds.all() {
		m.free(h)
	}
	m.journal(s, Change{Kind: Emptied})
}

func (a *Abort) problem(code wire.Code) *wire.Problem {
	const next = "Undo the session's work, close it, and retry in a new one"
	if a.Incident == nil {
		return wire.Problemf(code, "an operator aborted this session (%s). %s.", a.Reason, next)
	}
	p := wire.Problemf(code, "this session was aborted to break a deadlock. %s %s with the same started_at. %s",
		a.Incident.Summary, next, a.Incident.Cure)
	p.Deadlock = a.Incident
	return p
}
