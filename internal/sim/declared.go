package sim

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// declaredWait is a client's wait for those who serve a call. Its times are the
// truth, whatever lockd has been told.
type declaredWait struct {
	s       *Session
	await   wire.Await
	poll    wire.Duration
	attempt *attempt // the latest poll, or nil before the first
	// refused is called if lockd will not have the wait, which has then ended.
	refused func(*wire.Answer)

	certainFrom, certainTo time.Duration
	over                   bool
}

// waitFor begins a wait, of which lockd knows nothing until it is sent.
func (s *Session) waitFor(call string, certain bool, poll wire.Duration, refused func(*wire.Answer)) *declaredWait {
	d := &declaredWait{
		s: s, await: wire.Await{Call: call, What: call, Uncertain: true}, poll: poll, refused: refused,
		certainFrom: check.Never, certainTo: check.Never,
	}
	d.setCertain(certain)
	s.declared, s.c.watch.layered = append(s.declared, d), true
	return d
}

// setCertain changes what the next poll says. A wait is certain for one stretch at most.
func (d *declaredWait) setCertain(certain bool) {
	d.await.Uncertain = !certain
	if certain {
		d.certainFrom = d.s.c.Now()
	} else if d.certainFrom != check.Never {
		d.certainTo = min(d.certainTo, d.s.c.Now())
	}
}

func (d *declaredWait) certainAt(t time.Duration) bool { return d.certainFrom <= t && t < d.certainTo }

// send polls, and polls again whenever it is answered. A frozen client does so once it wakes.
func (d *declaredWait) send() {
	s, c := d.s, d.s.c
	if d.over {
		return
	}
	if c.Now() < s.asleepUntil {
		c.At(s.asleepUntil, d.send)
		return
	}
	var a *attempt
	a = c.call(s.via, d.call(d.poll), func(r *reply) {
		if d.attempt == a && !d.over {
			d.onReply(r)
		}
	})
	d.attempt = a
}

func (d *declaredWait) call(wait wire.Duration) wire.Call {
	await := d.await
	return wire.Call{Op: wire.OpAwait, Session: d.s.id, Await: &await, Wait: wait}
}

func (d *declaredWait) onReply(r *reply) {
	s, c := d.s, d.s.c
	s.learnLease(r)
	switch r.code() {
	case "":
		d.send()
	case wire.CodeUnavailable, wire.CodeSuperseded:
		c.After(c.vary(c.setup.Silence), func() {
			if s.op == nil {
				s.via = c.another(s.via)
			}
			d.send()
		})
	case wire.CodeDeadlock, wire.CodeAborted, wire.CodeSessionGone:
		d.stop()
		d.refused(&r.Answer.Answer)
	default:
		c.broke(check.RuleAnswers, "%v's declared wait was refused: %v", s, r.Problem)
	}
}

// stop ends the wait without a word to lockd.
func (d *declaredWait) stop() {
	if !d.over {
		d.s.c.tracef("%v stops waiting for %s", d.s, d.await.Call)
	}
	d.over = true
	d.setCertain(false)
}

// hangUp ends the wait by dropping its poll.
func (d *declaredWait) hangUp() {
	if d.stop(); d.attempt != nil {
		d.attempt.hangUp()
	}
}

// withdraw ends the wait with a poll of no length.
func (d *declaredWait) withdraw() {
	if d.attempt != nil && !d.over {
		d.s.c.call(d.s.via, d.call(0), func(*reply) {})
	}
	d.stop()
}
