package lockmgr

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// isGoingOn reports whether ref names a request or a certain declared wait that
// victim or one of its descendants is still in.
func (c *calls) isGoingOn(ref waitgraph.WaitRef, victim *session) bool {
	s, declared := c.sessions.byID.get(ref.Session), c.awaits.find(ref)
	return s.isUnder(victim) && (declared != nil && !declared.uncertain || s.isInWait(ref.Wait))
}

// abortVictim takes the incident by value. A pointer into a round's verdicts
// would keep all of them in memory for as long as this one session lives.
func (c *calls) abortVictim(victim *session, incident wire.Incident) {
	for _, s := range c.abort(victim, &Abort{Reason: incident.Reason, Incident: &incident}) {
		if s.ReleaseOnDeadlock {
			c.sessions.leaveAllBehind(s) //plant:skip victim-forgets-at-least
			c.sessions.releaseAll(s)
		}
	}
	c.stats.Victims++
	victim.account.Victims++
}

func (c *calls) abortByOperator(s *session, call *wire.Call) {
	if s.abort == nil {
		c.abort(s, &Abort{Reason: cmp.Or(call.Reason, "no reason given")})
	} else if isForcedAbort(call) && s.holdCount > 0 && call.Reason != "" && call.Reason != s.abort.Reason {
		freed := &Abort{Reason: s.abort.Reason, Incident: s.abort.Incident, Freed: call.Reason}
		c.sessions.setAbort(s, freed)
		c.sessions.journal(s, Change{Kind: Aborted, Abort: freed})
	}
	if !isForcedAbort(call) {
		return
	}
	c.sessions.releaseAll(s)
	if left, _ := c.sessions.lingeringFor(s.id); left != nil {
		c.sessions.close(left)
	}
}

// abort ends the waits of top and its descendants, starts their last leases, and
// returns those that were not aborted before. They keep their holds, so that they
// can undo their work in safety.
func (c *calls) abort(top *session, abort *Abort) (aborted []*session) {
	aborted = append(aborted, top)
	c.sessions.startLastLease(top, abort)
	inherited := abort.forDescendants()
	for s := range top.withDescendants() { //plant:skip descendants-outlive-an-abort
		if s.abort == nil {
			aborted = append(aborted, s)
			c.sessions.startLastLease(s, inherited)
		}
	}
	problem := abort.shortened().problem(abort.codeOfWaits())
	for _, s := range slices.Backward(aborted) {
		if s == top {
			problem = abort.problem(abort.codeOfWaits())
		}
		c.awaits.endWaits(s, problem)
		c.acquirer.interrupt(s, problem)
	}
	return aborted
}

// forDescendants returns what each of a victim's descendants keeps and journals.
// There can be very many, so it only names the incident.
func (a *Abort) forDescendants() *Abort {
	if a.Incident == nil {
		return a
	}
	whole := a.Incident
	return &Abort{
		Reason:   "an ancestor lost a deadlock",
		Incident: &wire.Incident{ID: whole.ID, Time: whole.Time, Victim: whole.Victim, Length: whole.Length, Final: whole.Final},
	}
}

// maxStepsForDescendants is how much of a cycle a victim's descendants are told.
const maxStepsForDescendants = 16

func (a *Abort) shortened() *Abort {
	if a.Incident == nil || len(a.Incident.Cycle) <= maxStepsForDescendants {
		return a
	}
	short := *a.Incident
	short.Cycle = short.Cycle[:maxStepsForDescendants]
	return &Abort{Reason: a.Reason, Incident: &short, Freed: a.Freed}
}

// whyAborted returns the abort of s, as its victim has it if that is still an ancestor.
func (s *session) whyAborted() *Abort {
	why := s.abort
	for a := s.parent(); a != nil && a.abort.isOfIncident(why.Incident); a = a.parent() {
		why = a.abort.shortened()
	}
	return why
}

func (a *Abort) isOfIncident(incident *wire.Incident) bool {
	return a != nil && a.Incident != nil && incident != nil && a.Incident.ID == incident.ID
}

// codeOfWaits returns the code with which a ends a wait.
func (a *Abort) codeOfWaits() wire.Code {
	if a.Incident == nil {
		return wire.CodeAborted
	}
	return wire.CodeDeadlock
}

// sequel returns a sentence to add to an account of the abort, or "".
func (a *Abort) sequel() string {
	if a.Freed == "" {
		return ""
	}
	return " An operator then freed its locks (" + a.Freed + ")."
}

func (a *Abort) problem(code wire.Code) *wire.Problem {
	if a.Incident == nil {
		return wire.Problemf(code, "an operator aborted this session (%s). Undo the session's work, close it, and retry in a new one.%s", a.Reason, a.sequel())
	}
	p := wire.VictimProblem(code, a.Incident)
	p.Detail += a.sequel()
	return p
}
