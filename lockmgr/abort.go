package lockmgr

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
)

// abortVictim takes the incident by value. A pointer into a round's verdicts
// would keep all of them in memory for as long as this one session lives.
func (c *calls) abortVictim(s *session, incident wire.Incident) {
	c.abort(s, &Abort{Reason: incident.Reason, Incident: &incident}, wire.CodeDeadlock)
	if s.ReleaseOnDeadlock {
		c.sessions.releaseAll(s)
	}
	c.stats.Victims++
}

func (c *calls) abortByOperator(s *session, call *wire.Call) {
	if s.abort == nil {
		c.abort(s, &Abort{Reason: cmp.Or(call.Reason, "no reason given")}, wire.CodeAborted)
	}
	if call.Flags&wire.Force != 0 {
		c.sessions.releaseAll(s)
	}
}

// abort ends the wait of s with code and starts its last lease. It keeps its
// holds, so that it can undo its work in safety.
func (c *calls) abort(s *session, abort *Abort, code wire.Code) {
	c.sessions.startLastLease(s, abort)
	c.acquirer.interrupt(s, abort.problem(code))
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
