package sim

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

// Session is a client with one thread of work. It numbers its calls, repeats
// each until it has an answer, and renews its lease in the background.
type Session struct {
	c    *Cluster
	id   wire.SessionID
	spec wire.SessionSpec
	via  *machine
	seq  uint64
	op   *operation // nil between two
	belief
	kin
	span     span
	declared []*declaredWait // all that it ever had

	opened      bool
	ended       bool          // it has closed, or died, and renews no more
	asleepUntil time.Duration // it misses its renewals before then
	// onLoss, unless nil, is called when a renewal tells that it cannot go on.
	onLoss func()
	lease  leaseWatch
}

// operation is a call with all its repeats.
type operation struct {
	call    wire.Call
	attempt *attempt // the latest
	copies  int
	done    func(*wire.Answer)
	request *check.Request // of an acquire's latest attempt
}

// NewSession makes a session whose home will be a node. Its first call opens it.
func (c *Cluster) NewSession(node int, spec wire.SessionSpec) *Session {
	s := &Session{c: c, spec: spec, via: c.machines[node], belief: belief{forfeited: check.Never}, kin: kin{gone: check.Never}, span: newSpan(c)}
	c.sessions = append(c.sessions, s)
	s.id.Nonce = uint64(len(c.sessions))
	if p := s.via.process; p != nil {
		s.id.Origin = p.node.Cluster().Origin()
	}
	if spec.StartedAt == 0 {
		s.spec.StartedAt = firstEpoch + wire.Instant(s.id.Nonce)
	}
	return s
}

func (c *Cluster) session(id wire.SessionID) *Session {
	if id.Nonce == 0 || id.Nonce > uint64(len(c.sessions)) {
		return nil
	}
	return c.sessions[id.Nonce-1]
}

func (s *Session) String() string { return s.spec.Name }

func (s *Session) durable() bool {
	return s.spec.Durable || s.spec.TTL > wire.MaxShortTTL || s.spec.AtLeast > wire.MaxShortTTL
}

// Do makes a call, in place of any that is not yet answered.
func (s *Session) Do(call wire.Call, done func(*wire.Answer)) {
	s.drop()
	s.seq++
	call.Session, call.Seq = s.id, s.seq
	if !s.opened && (call.Op == wire.OpOpen || call.Op == wire.OpAcquire) {
		call.Open = &s.spec
	}
	if call.Op == wire.OpAcquire && s.c.hasSites {
		call.Site = siteOf(call.Locks)
	}
	s.op = &operation{call: call, done: done}
	s.intend(&call)
	s.send(s.op)
}

func (s *Session) send(op *operation) {
	s.disturb()
	op.copies++
	if op.call.Op == wire.OpAcquire {
		s.c.watch.asked(s, op)
	}
	var a *attempt
	a = s.c.call(s.via, op.call, func(r *reply) {
		if s.op == op && op.attempt == a {
			s.onReply(op, r)
		}
	})
	op.attempt = a
}

// disturb notes that the wait in progress may lose its place from here on.
func (s *Session) disturb() {
	if s.op != nil {
		s.c.watch.disturbed(s.op.request)
	}
}

func (s *Session) onReply(op *operation, r *reply) {
	repeatable := op.call.Open == nil || op.call.Session.Origin != 0
	if code := r.code(); repeatable && (code == wire.CodeUnavailable || code == wire.CodeSuperseded) {
		s.disturb()
		s.c.After(s.c.vary(s.c.setup.Silence), func() {
			if s.op == op && op.attempt.finished {
				s.repeat()
			}
		})
		return
	}
	s.disturb()
	s.op = nil
	if op.call.Open != nil && r.TTL > 0 {
		s.id, s.opened = r.Session, true
		s.keepAlive()
	}
	s.learn(op, r)
	if op.call.Open != nil && !s.opened && s.parent != nil && r.code() == wire.CodeSessionGone && r.Session.Origin != s.id.Origin {
		s.redirected = r.Session.Origin
	}
	op.done(&r.Answer.Answer)
}

// repeat sends the current call again, to another node.
func (s *Session) repeat() {
	s.via = s.c.another(s.via)
	s.send(s.op)
}

// another returns a machine for a client that has had enough of m.
func (c *Cluster) another(m *machine) *machine {
	if c.setup.Jitter {
		m = sched.Pick(c.Scheduler, c.machines...)
	}
	for range c.machines {
		if m = c.machines[(m.index+1)%len(c.machines)]; m.process != nil {
			break
		}
	}
	return m
}

// echo sends a stray copy of an operation's call, whose answer nobody reads.
func (s *Session) echo(op *operation, m *machine) {
	if op == s.op {
		s.disturb()
	}
	op.copies++
	s.c.call(m, op.call, func(*reply) {})
}

func (s *Session) keepAlive() {
	s.c.After(s.spec.Lease().Std()/3, func() {
		if s.ended {
			return
		}
		if s.keepAlive(); s.c.Now() < s.asleepUntil {
			return
		}
		s.c.call(s.via, wire.Call{Op: wire.OpRenew, Session: s.id, Flags: wire.Brief}, func(r *reply) {
			s.learnLease(r)
			switch code := r.code(); {
			case code == wire.CodeUnavailable && s.op == nil:
				s.via = s.c.another(s.via)
			case (code == wire.CodeAborted || code == wire.CodeSessionGone) && s.onLoss != nil:
				s.onLoss()
			}
		})
	})
}

// Die stops the client, and breaks its connection.
func (s *Session) Die() {
	s.c.tracef("%v dies", s)
	if s.ended = true; s.op != nil {
		s.op.attempt.hangUp()
	}
	for _, d := range s.declared {
		d.hangUp()
	}
	s.drop()
	s.c.watch.abandoned(s)
}

// drop stops caring for the current operation's outcome.
func (s *Session) drop() {
	if s.disturb(); s.op != nil {
		s.doubt(s.op)
	}
	s.op = nil
}

// abort has an operator abort the session.
func (s *Session) abort(m *machine, force bool, done func(*reply)) {
	call := wire.Call{Op: wire.OpAbort, Session: s.id, Flags: wire.Operator | wire.Brief, Reason: "stuck"}
	if force {
		call.Flags |= wire.Force
		s.forfeit(s.c.Now())
		s.span.forced = min(s.span.forced, s.c.Now())
	}
	s.c.call(m, call, done)
}

// validFor returns how long a client counts on a lease, allowing for drift.
func (c *Cluster) validFor(a *wire.Answer) time.Duration {
	valid := (a.Waited + a.TTL).Std()
	if c.setup.Drift {
		valid -= valid / (1e6 / maxDrift)
	}
	return valid
}
