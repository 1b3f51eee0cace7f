package lockmgr

import "github.com/lockd/lockd/api/wire"

// ErrSessionGone is the answer to a call on a session that does not exist.
var ErrSessionGone = wire.Problemf(wire.CodeSessionGone,
	"the session is closed, expired or unknown, and its locks are not held; stop the work that they guarded and open a new session")

var errNotOwner = wire.Problemf(wire.CodeForbidden,
	"another name opened this session; use that name's token, or an operator's")

// Call makes a validated call whose session lives here, and that first reached
// the cluster at arrived. It is answered exactly once, unless its caller hangs up.
func (m *Manager) Call(caller Caller, call *wire.Call, arrived wire.Instant) {
	s, problem := m.sessionFor(call)
	if s == nil {
		known := m.sessions[call.Session]
		durable := known != nil && known.IsDurable() || problem == ErrSessionGone && m.ghosts.closeUnsynced()
		if problem == ErrSessionGone && call.Op == wire.OpClose && call.Flags&wire.Repeated != 0 {
			problem = nil
		}
		m.Effects.Answer(caller, wire.Answer{Session: call.Session, Problem: problem}, durable)
		return
	}
	if problem := s.admit(call); problem != nil {
		m.answer(s, caller, wire.Answer{Problem: problem})
		return
	}
	switch call.Op {
	case wire.OpOpen, wire.OpRenew:
		m.answerInfo(s, caller, call, m.renewed(s, arrived))
	case wire.OpGet:
		m.answerInfo(s, caller, call, wire.Answer{})
	case wire.OpAcquire:
		m.acquire(s, call, poll{caller, arrived, arrived.Add(call.Wait), call.Flags})
	case wire.OpRelease:
		m.release(s, caller, call, arrived)
	case wire.OpAbort:
		m.abortByOperator(s, call)
		m.answerInfo(s, caller, call, wire.Answer{})
	case wire.OpClose:
		m.close(s)
		m.Effects.Answer(caller, wire.Answer{Session: s.id}, s.IsDurable())
	default:
		panic("lockmgr: call was not validated")
	}
	m.settle()
}

// sessionFor finds or opens the session of a call.
func (m *Manager) sessionFor(call *wire.Call) (*session, *wire.Problem) {
	s := m.sessions[call.Session]
	if s != nil && call.Op != wire.OpGet && call.Flags&wire.Operator == 0 && call.Owner != s.Owner {
		return nil, errNotOwner
	}
	if call.Op == wire.OpClose {
		m.closed.add(call.Session)
	}
	switch {
	case s != nil:
		return s, nil
	case call.Open == nil || m.closed.has(call.Session) || m.expired.has(call.Session):
		return nil, ErrSessionGone
	case len(m.sessions) >= m.Limits.Sessions:
		return nil, limitProblem("sessions", "node %s is at its limit of %d sessions; close some, or use another node", m.Name, m.Limits.Sessions)
	case m.bytes >= m.byteLimit:
		return nil, m.memoryProblem()
	}
	profile := newProfile(call.Open, call.Owner, m.now)
	s = m.open(call.Session, profile, m.now)
	m.journal(s, Change{Kind: Opened, Profile: profile})
	return s, nil
}

// admit refuses a late copy of an older call, and what an aborted session may
// not do.
func (s *session) admit(call *wire.Call) *wire.Problem {
	if call.Seq != 0 && call.Seq < s.seq {
		return wire.Problemf(wire.CodeStale,
			"seq %d is below the session's latest, %d, so this is a late copy of an older call and was ignored", call.Seq, s.seq)
	}
	s.seq = max(s.seq, call.Seq)
	if s.abort != nil && (call.Op == wire.OpAcquire || call.Op == wire.OpRenew || call.Op == wire.OpOpen) {
		return s.abort.problem(wire.CodeAborted)
	}
	return nil
}
