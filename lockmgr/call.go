package lockmgr

import "github.com/lockd/lockd/api/wire"

// calls carries out what clients and the detector ask of sessions.
type calls struct {
	stats    *wire.Stats
	limits   *limiter
	acquirer *acquirer
	awaits   *awaits
	sessions *sessions
	table    *table
}

// ErrSessionGone is the answer to a call on a session that does not exist.
var ErrSessionGone = wire.Problemf(wire.CodeSessionGone,
	"the session is closed, expired or unknown, and its locks are not held; stop the work that they guarded and open a new session")

var errNotOwner = wire.Problemf(wire.CodeForbidden,
	"another name opened this session; use that name's token, or an operator's")

func (c *calls) handle(caller Caller, call *wire.Call, arrived wire.Instant) {
	s := c.sessions.byID.get(call.Session)
	if s == nil && isForcedAbort(call) {
		s, _ = c.sessions.lingeringFor(call.Session)
	}
	if s == nil {
		s = c.openOrRefuse(caller, call)
	}
	if s == nil {
		return
	}
	if call.Op == wire.OpGet { // anyone may read, so a read changes nothing
		c.sessions.answerUnchanged(s, caller, wire.Answer{Info: c.info(s, call)})
		return
	}
	if !s.obeys(call) {
		c.sessions.answerUnchanged(s, caller, wire.Answer{Problem: errNotOwner})
		return
	}
	if s.lingers() {
		c.onLingering(s, caller, call)
		return
	}
	pending := pendingCall{caller, arrived, arrived.Add(call.Wait), call.Flags, identityOf(caller, call)}
	if call.Op == wire.OpAwait { // it goes on beside the session's other calls, and has no seq
		c.awaits.declare(s, call, pending)
		return
	}
	problem := s.checkOrderAndAbort(call, c.sessions.clock.now)
	if problem != nil {
		c.sessions.answer(s, caller, wire.Answer{Problem: problem})
		return
	}
	switch call.Op {
	case wire.OpAcquire:
		c.acquirer.acquire(s, call, pending)
	case wire.OpRelease:
		c.release(s, caller, call, arrived)
	case wire.OpOpen, wire.OpRenew:
		answer := c.sessions.renew(s, arrived)
		answer.Info = c.info(s, call)
		c.sessions.answer(s, caller, answer)
	case wire.OpAbort:
		c.abortByOperator(s, call)
		c.sessions.answer(s, caller, wire.Answer{Info: c.info(s, call)})
	case wire.OpClose:
		c.sessions.closed.add(s.id)
		c.acquirer.closeSession(s)
		// A long lease is too much to stake on a repeat.
		c.sessions.answer(s, caller, wire.Answer{Provisional: call.Flags&wire.Early != 0 && !s.IsDurable()})
	default:
		panic("lockmgr: call was not validated")
	}
}

// openOrRefuse takes a call whose session does not exist. It opens the session,
// or else answers the call and returns nil.
func (c *calls) openOrRefuse(caller Caller, call *wire.Call) *session {
	if call.Op == wire.OpClose {
		c.sessions.closedUnseen.add(ownedID{call.Session, call.Owner})
	}
	if call.Open == nil || c.sessions.hasEnded(call.Session, call.Owner) {
		problem := ErrSessionGone
		if call.Op == wire.OpClose && call.Flags&wire.Repeated != 0 {
			problem = nil
		}
		c.sessions.answerGone(call.Session, caller, problem)
		return nil
	}
	var parent *session
	if call.Open.HasParent() {
		parent = c.sessions.byID.get(call.Open.Parent)
		if problem := checkParent(parent, call); problem != nil {
			c.sessions.answerGone(call.Session, caller, problem)
			return nil
		}
	}
	c.table.dropTokensForMemory()
	if problem := c.limits.checkSession(c.sessions.accounts.of(call.Owner), c.sessions.byID.len()); problem != nil {
		c.sessions.effects.Answer(caller, wire.Answer{Session: call.Session, Problem: problem}, false)
		return nil
	}
	return c.sessions.open(call, parent)
}

// checkOrderAndAbort notes the seq of a call. It refuses a late copy of an older call, and
// what a session on its last lease may not do.
//
// Only the owner counts a session's calls. If an abort, or an operator under
// another name, could raise the seq, the owner's next calls would be stale.
func (s *session) checkOrderAndAbort(call *wire.Call, now wire.Instant) *wire.Problem {
	if call.Seq != 0 && call.Owner == s.Owner && call.Op != wire.OpAbort {
		if call.Seq < s.seq { //plant:false seq-ignored
			return wire.Problemf(wire.CodeStale,
				"seq %d is below the session's latest, %d, so this is a late copy of an older call and was ignored", call.Seq, s.seq)
		}
		s.seq = call.Seq
	}
	switch {
	case call.Op != wire.OpAcquire && call.Op != wire.OpRenew && call.Op != wire.OpOpen:
	case s.abort != nil:
		return s.whyAborted().problem(wire.CodeAborted)
	case s.withinAtMost(s.TTL, now) == 0:
		return errPastAtMost
	}
	return nil
}

// info describes s, unless the call wants a brief answer.
func (c *calls) info(s *session, call *wire.Call) *wire.Session {
	if call.Flags&wire.Brief != 0 {
		return nil
	}
	info := c.sessions.describe(s)
	return &info
}
