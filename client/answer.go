package client

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// receive handles one answer. It returns the problem if the node is unable to
// serve, and leaves that call pending, to be repeated with the others.
func (cn *conn) receive(a *wire.Answer, now instant) *wire.Problem {
	k, origin := cn.pending[a.ID], cn.origin
	if k == nil {
		return nil
	}
	if a.Provisional {
		k.resolve(nil)
		return nil
	}
	if a.Problem != nil && a.Problem.Code == wire.CodeUnavailable {
		return a.Problem
	}
	delete(cn.pending, a.ID)
	switch {
	case k.sentAs != k.session.id:
		k.restart(origin)
	case a.Problem != nil:
		k.refused(a, origin, now)
	default:
		k.succeeded(a, now)
	}
	return nil
}

func (k *call) succeeded(a *wire.Answer, now instant) {
	s := k.session
	s.opened = true
	s.extend(k.sentAt, a, now)
	if k.op == wire.OpAcquire || k.op == wire.OpOpen {
		if !k.wanted() {
			k.resolve(s.err)
			return
		}
		if s.deadline == 0 { // the first answer came too late to count on
			k.uncertain = true
			s.client.send(k)
			return
		}
	}
	if k.op == wire.OpAcquire {
		k.fence = a.Fence
		s.holds.take(k.claims)
	}
	k.complete(nil)
}

func (k *call) refused(a *wire.Answer, origin wire.Origin, now instant) {
	s := k.session
	p := a.Problem
	switch p.Code {
	case wire.CodeSessionGone:
		k.gone(a, origin, now)
	case wire.CodeDeadlock, wire.CodeAborted:
		s.opened = true
		err := errorOf(p)
		if p.Deadlock != nil || p.Code == wire.CodeDeadlock {
			s.family.lose(err)
		} else {
			s.abort(err, false)
		}
		k.complete(err)
	case wire.CodeBusy:
		s.opened = true
		s.extend(k.sentAt, a, now)
		if k.wait > wire.DefaultWait.Std() {
			s.client.send(k) // the long poll comes back for its place
		} else {
			k.fail(errorOf(p))
		}
	case wire.CodeStale: // overtaken by another call of this session
		s.opened = true
		s.client.delayed = append(s.client.delayed, k)
	case wire.CodeSuperseded, wire.CodeAlreadyWaiting:
		s.opened = true
		k.fail(errorOf(p))
	case wire.CodeInvalid: // no sending of an invalid call changes anything
		k.complete(errorOf(p))
	case wire.CodeLimit:
		if k.op == wire.OpAcquire || k.op == wire.OpOpen || k.op == wire.OpAwait {
			k.fail(errorOf(p))
		} else {
			s.client.delayed = append(s.client.delayed, k)
		}
	default:
		k.fail(errorOf(p))
	}
}

// fail ends a call that was refused.
func (k *call) fail(err error) {
	s := k.session
	switch {
	case s.acquiring == k && k.uncertain:
		s.abandonAcquire(err)
	case k.op == wire.OpRelease:
		s.end(err) // Otherwise its renewals would keep a hold that the caller has let go of.
		k.complete(err)
	default:
		k.complete(err)
	}
}

// gone handles the news that the home does not know the session.
func (k *call) gone(a *wire.Answer, origin wire.Origin, now instant) {
	s := k.session
	opensChild := !s.opened && s.spec.HasParent() && (k.op == wire.OpOpen || k.op == wire.OpAcquire)
	switch {
	case k.op == wire.OpClose:
		k.complete(nil)
	case opensChild && a.Session.Origin != 0 && a.Session.Origin != s.id.Origin:
		s.id, s.family.origin = wire.SessionID{}, a.Session.Origin // the parent has moved
		s.client.send(k)
	case opensChild && k.uncertain:
		// Either the parent has ended, or an earlier sending opened a child that has.
		s.id, k.uncertain = wire.SessionID{}, false
		s.client.send(k)
	case !s.opened && !opensChild:
		// Either the origin has retired, or the call that would have opened the
		// session may yet arrive. In both cases this id is no use.
		s.id = wire.SessionID{}
		k.restart(origin)
	default:
		err := errorOf(a.Problem)
		s.closed, s.deadline = true, min(s.deadline, now)
		s.end(err)
		k.complete(err)
	}
}

// restart deals with a call that was sent under an id the session has given up.
func (k *call) restart(origin wire.Origin) {
	s := k.session
	switch {
	case k.op != wire.OpOpen && k.op != wire.OpAcquire:
		k.complete(nil)
	case origin == k.sentAs.Origin: // give the node time to learn a new one
		s.client.delayed = append(s.client.delayed, k)
	default:
		s.client.send(k)
	}
}

// complete retires a call that was answered. None of the client's lists has it any
// more, so its caller may reuse it.
func (k *call) complete(err error) {
	if !k.resolved {
		k.reusable = true
	}
	k.retire(err)
}

// retire resolves a call that will not be sent again.
func (k *call) retire(err error) {
	s := k.session
	switch k.op {
	case wire.OpAcquire:
		if s.acquiring == k {
			s.acquiring, s.acquireDeferred = nil, false
		}
	case wire.OpRelease:
		s.releasing = slices.DeleteFunc(s.releasing, func(other *call) bool { return other == k })
		if s.acquireDeferred && len(s.releasing) == 0 {
			s.acquireDeferred = false
			s.client.send(s.acquiring)
		}
	case wire.OpRenew:
		s.renewing = false
	}
	k.resolve(err)
}
