package server

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
)

// Client is where the answers of one connection go.
type Client interface {
	// Queue takes answers. It is called under the node's lock: it must not wait, nor
	// keep the slice.
	Queue(state State, answers []wire.Answer)
	// Send follows, outside that lock. It must not wait either.
	Send()
}

// Conn carries the calls of one client's connection.
type Conn struct {
	driver    *driver
	id        uint64
	client    Client
	unflushed atomic.Bool

	// The driver's lock guards this.
	answers []wire.Answer // of this flush
}

// Connect opens a Conn.
func (n *Node) Connect(client Client) *Conn {
	return read(n.driver, func() *Conn {
		all := &n.driver.world.clients
		all.lastID++
		all.conns[all.lastID] = &Conn{driver: n.driver, id: all.lastID, client: client}
		return all.conns[all.lastID]
	})
}

// State is what a client needs to know of the node to open sessions there.
type State struct {
	Origin wire.Origin // for new sessions, or 0
	Role   wire.Role
}

// State returns the node's State.
func (c *Conn) State() State { return read(c.driver, c.driver.state) }

// Submit makes validated calls, in order. The node keeps what they point to, such as
// their Locks, but not the slice itself.
func (c *Conn) Submit(calls []wire.Call) {
	c.unflushed.Store(true)
	c.driver.stepWithMoreToCome(func() {
		for i := range calls {
			c.driver.core.Call(c.id, &calls[i])
		}
	})
}

// Flush tells that no more calls are at hand. Until then, the node may keep back what
// they have caused, to send it all together.
func (c *Conn) Flush() {
	unflushed := c.unflushed.Swap(false)
	if unflushed {
		c.driver.step(func() {})
	}
}

// Close hangs up on every call that is unanswered.
func (c *Conn) Close() {
	c.driver.step(func() {
		delete(c.driver.world.clients.conns, c.id)
		c.driver.core.Disconnect(c.id)
	})
}

// Do makes one validated call, and hangs up on it if ctx ends first. It draws the id
// of a session that the call opens, unless the call gives one.
func (n *Node) Do(ctx context.Context, call *wire.Call) wire.Answer {
	d := n.driver
	unnamed := call.Open != nil && call.Session == wire.SessionID{}
	if unnamed {
		call.Session.Nonce = rand.Uint64()
	}
	answered := make(chan core.Answer, 1)
	d.step(func() {
		call.ID = d.world.clients.await(answered)
		d.core.Call(waitersConn, call)
	})
	select {
	case a := <-answered:
		if !unnamed || ctx.Err() == nil {
			return a.Answer
		}
		answered <- a // for the step below, which closes its session
	case <-n.ctx.Done():
	case <-ctx.Done():
	}
	d.step(func() {
		delete(d.world.clients.waiters, call.ID)
		session := d.core.Hangup(waitersConn, call.ID, call.Session)
		if len(answered) > 0 {
			session = (<-answered).Session
		}
		if unnamed {
			// No client will ever learn the session's id, and its first acquire may have
			// been granted as its caller went away.
			d.core.Call(waitersConn, &wire.Call{Op: wire.OpClose, Session: session, Flags: wire.Operator, ID: d.world.clients.await(make(chan core.Answer, 1))})
		}
	})
	return wire.Answer{Problem: core.ErrUnavailable}
}
