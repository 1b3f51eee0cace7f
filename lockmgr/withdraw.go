package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

var (
	errAlreadyWaiting = wire.Problemf(wire.CodeAlreadyWaiting,
		"the session is waiting for other locks; a session is one thread of work, so wait for that call, cancel it by releasing its key, or use another session")
	errTakenOver = wire.Problemf(wire.CodeSuperseded,
		"a newer call for the same locks took over this wait; use that call's answer")
)

// withdraw takes a local request out of every queue, here and at the peers. It
// stays readable until the end of the input.
func (a *acquirer) withdraw(r *request) {
	a.protocol.finish(r)
	a.table.dequeue(r)
	a.table.endRequest(r)
	a.waits.remove(r)
	a.sessions.endWait(r.session)
}

// giveUp ends a try that met resistance, or a wait that ran out. holders are those
// that a peer has named.
func (a *acquirer) giveUp(r *request, holders []wire.Holder) {
	a.sessions.keepPlace(r)
	a.withdraw(r)
	a.answerBusy(r, holders)
}

// abandon ends a wait whose caller has gone.
func (a *acquirer) abandon(r *request) {
	a.sessions.keepPlace(r)
	a.withdraw(r)
	a.closeIfAsked(r.session, r.call)
}

// interrupt ends a session's wait, if it has one, with a problem.
func (a *acquirer) interrupt(s *session, problem *wire.Problem) {
	a.sessions.places.drop(s)
	if r := s.request; r != nil {
		a.withdraw(r)
		a.fail(s, r.call, problem)
	}
}

// takeOver lets a repeated call have the session's waiting request.
func (a *acquirer) takeOver(r *request, call *wire.Call, pending pendingCall) {
	if !sameClaims(r.asked, call.Locks) {
		a.sessions.answer(r.session, pending.caller, wire.Answer{Problem: errAlreadyWaiting})
		return
	}
	if r.call.caller != pending.caller {
		a.sessions.answer(r.session, r.call.caller, wire.Answer{Problem: errTakenOver})
	}
	if r.try == (call.Wait == 0) {
		a.waits.replaceCall(r, call.Locks, pending)
		return
	}
	// Peers treat a try and a wait differently, so they must be asked afresh.
	a.sessions.keepPlace(r)
	a.withdraw(r)
	a.begin(r.session, call, r.needed, pending)
}

func sameClaims(a, b []wire.Claim) bool {
	if len(a) != len(b) {
		return false
	}
	if slices.Equal(a, b) {
		return true
	}
	set := make(map[wire.Claim]bool, len(a))
	for _, c := range a {
		set[c] = true
	}
	return !slices.ContainsFunc(b, func(c wire.Claim) bool { return !set[c] })
}

// fail answers an acquire with a problem.
func (a *acquirer) fail(s *session, pending pendingCall, problem *wire.Problem) {
	a.sessions.answer(s, pending.caller, wire.Answer{Problem: problem})
	a.closeIfAsked(s, pending)
}

func (a *acquirer) closeIfAsked(s *session, failed pendingCall) {
	if failed.flags&wire.CloseOnFailure != 0 {
		a.closeSession(s)
	}
}

// closeSession ends the waits of s, and then s. A request's own call may have asked
// to close the session on failure, and then it is closed already.
func (a *acquirer) closeSession(s *session) {
	a.interrupt(s, ErrSessionGone)
	if !s.isClosed() {
		a.awaits.endAll(s, ErrSessionGone)
		a.sessions.close(s)
	}
}
