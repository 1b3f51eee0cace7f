package sim

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

// attempt is one call or query, on a connection of its own to one node.
type attempt struct {
	cluster *Cluster
	at      *process
	conn    uint64
	wire    sched.Channel
	session wire.SessionID
	handle  func(*reply)
	sent    time.Duration

	finished, hungUp bool
}

// reply is an answer as a client gets it.
type reply struct {
	core.Answer
	sent      time.Duration // the call
	announced time.Duration // when the answer left the node
}

func (r *reply) code() wire.Code {
	if r.Problem == nil {
		return ""
	}
	return r.Problem.Code
}

// unavailable is also what a client makes of a broken connection.
var unavailable = wire.Answer{Problem: core.ErrUnavailable}

func (c *Cluster) dial(m *machine, handle func(*reply), input func(*attempt)) *attempt {
	a := &attempt{cluster: c, at: m.process, conn: uint64(len(c.attempts) + 1), handle: handle, sent: c.Now()}
	c.attempts = append(c.attempts, a)
	if a.at == nil {
		a.finish(core.Answer{Answer: unavailable})
	} else {
		a.carry(func() { input(a) })
	}
	return a
}

func (a *attempt) carry(input func()) {
	c := a.cluster
	a.wire.Send(c.Scheduler, c.vary(c.setup.ClientHop), func() { a.at.post(input) })
}

// call sends a call, and has handle called with the answer.
func (c *Cluster) call(m *machine, call wire.Call, handle func(*reply)) *attempt {
	if problem := call.Validate(); problem != nil {
		panic(problem)
	}
	a := c.dial(m, handle, func(a *attempt) {
		c.watch.touched(call.Session)
		call.ID = a.conn
		a.at.node.Call(a.conn, &call)
	})
	a.session = call.Session
	if c.tracing() {
		c.tracef("#%d to %v: %s", a.conn, m, c.describeCall(&call))
	}
	return a
}

func (c *Cluster) ask(m *machine, query *protocol.Query, handle func(*reply)) *attempt {
	return c.dial(m, handle, func(a *attempt) { a.at.node.Ask(a.conn, a.conn, query) })
}

// hangUp breaks the connection, which the node notices.
func (a *attempt) hangUp() {
	if a.hungUp || a.finished {
		a.hungUp = true
		return
	}
	a.hungUp = true
	a.cluster.tracef("#%d hangs up", a.conn)
	a.carry(func() {
		if a.conn%2 == 0 {
			a.at.node.Hangup(a.conn, a.conn, a.session)
		} else {
			a.at.node.Disconnect(a.conn)
		}
	})
}

func (a *attempt) finish(answer core.Answer) {
	c := a.cluster
	if a.finished {
		c.broke(check.RuleAnswers, "call #%d was answered twice", a.conn)
	}
	a.finished = true
	r := &reply{answer, a.sent, c.Now()}
	if c.tracing() {
		c.tracef("#%d is answered: %s", a.conn, describeAnswer(&answer))
	}
	c.watch.answered(r)
	c.After(c.vary(c.setup.ClientHop), func() {
		if !a.hungUp {
			a.handle(r)
		}
	})
}
