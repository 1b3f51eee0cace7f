package client

import (
	"context"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// cancelTimeout bounds one request to cancel a statement, and cancelAgainAfter is
	// how long the statement may go on after it.
	cancelTimeout    = 2 * time.Second
	cancelAgainAfter = 200 * time.Millisecond
)

// statement is what a connection runs for some work.
type statement struct {
	thread *work // claimed for as long, or nil if there is no statement
	ctx    context.Context
	site   string
	lost   error // the deadlock for which it was cancelled

	// These are of the present stretch in which the thread is blocked.
	blocked  bool
	looks    int
	declared *declaredStatement
}

type declaredStatement struct {
	withdraw func()
	over     chan struct{}
	// cancelling, unless nil, is closed once no request to cancel is on its way.
	cancelling chan struct{}
}

// BeginStatement notes that the caller runs a statement. It is the holder's if the
// caller is on the holder's goroutine, and else that of the work in ctx.
func (c *Connection) BeginStatement(ctx context.Context) {
	_ = c.EndStatement(nil)
	c.mu.Lock()
	var thread *work
	if out := &c.checkout; out.holder != nil {
		if thread = out.holder.runsStatement(); thread == nil {
			out.disown()
		} else {
			thread.claim()
		}
	}
	pool := c.checkout.pool
	c.mu.Unlock()
	if thread == nil && c.database.Name != "" {
		thread = claimThread(ctx)
	}
	if thread == nil {
		return
	}
	site := CallerSite(c.database.Libraries...)
	c.mu.Lock()
	c.statement = statement{thread: thread, ctx: ctx, site: site}
	unwatched := c.checkout.holder != thread
	c.mu.Unlock()
	if unwatched && pool != nil {
		pool.watch()
	}
}

// Block notes that the caller can do nothing until the server answers. It does nothing
// on a goroutine other than the statement's.
func (c *Connection) Block() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := &c.statement; s.thread != nil && s.thread.runsStatement() != nil {
		s.blocked, s.looks = true, 0
	}
}

// Unblock notes that the server has answered.
func (c *Connection) Unblock() {
	c.mu.Lock()
	d := c.statement.declared
	c.statement.blocked, c.statement.declared = false, nil
	c.mu.Unlock()
	if d == nil {
		return
	}
	d.withdraw()
	close(d.over)
	if d.cancelling != nil {
		<-d.cancelling // or it could hit the next statement
	}
}

// Lost returns the deadlock for which the statement has been cancelled, or nil.
func (c *Connection) Lost() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statement.lost
}

// EndStatement notes that the statement is over. It returns err, which is also
// ErrDeadlock if the statement failed because it was cancelled.
func (c *Connection) EndStatement(err error) error {
	c.Unblock()
	c.mu.Lock()
	ended := c.statement
	c.statement = statement{}
	c.mu.Unlock()
	if ended.thread != nil {
		ended.thread.unclaim()
	}
	if err == nil {
		return nil
	}
	return withCause(err, ended.lost)
}

// lookAtStatement declares a statement that has lasted. It reports whether there is
// one that has yet to.
func (c *Connection) lookAtStatement() (young bool) {
	s := &c.statement
	s.looks++
	if !s.blocked || s.looks <= statementLooks {
		return s.blocked
	}
	if s.declared == nil && c.database.Name != "" {
		d := &declaredStatement{over: make(chan struct{})}
		s.declared, d.withdraw = d, s.thread.client.waits.declare(wait{
			id: newCallID(), site: s.site, owner: s.thread, certain: true, ctx: s.ctx,
			cancel: func(lost error) { c.cancelStatement(d, lost) },
			use:    wire.Await{Kind: wire.AwaitStatement, Connection: c.database.Name},
		})
	}
	return false
}

// cancelStatement has the server end a victim's statement, and returns once it has.
// Dropping the connection would not do. The server would go on waiting, and a statement
// outside a transaction would take effect when the victim's locks were freed.
func (c *Connection) cancelStatement(d *declaredStatement, lost error) {
	c.mu.Lock()
	first := c.statement.declared == d && d.cancelling == nil
	if first {
		c.statement.lost, d.cancelling = lost, make(chan struct{})
		spoil(c.statement.thread, c.checkout.holder)
	}
	c.mu.Unlock()
	if !first {
		<-d.over
		return
	}
	defer close(d.cancelling)
	for {
		ctx, stop := context.WithTimeout(context.Background(), cancelTimeout)
		c.database.Cancel(ctx)
		stop()
		select {
		case <-d.over:
			return
		case <-time.After(cancelAgainAfter):
		}
	}
}

// spoiledTransaction is one in which an inner Do has lost a statement. That Do cannot
// run again in it, so it leaves the rerun to the one that holds the connection.
type spoiledTransaction struct {
	holder *work // nil if no work took the connection
	rerun  bool  // a Do inside the holder would have rerun
}

// spoil notes that thread has lost a statement on holder's connection.
func spoil(thread, holder *work) {
	if thread == holder {
		return
	}
	spoiled := &spoiledTransaction{holder: holder}
	for w := thread; w != nil; w = w.outer {
		w.spoiled.Store(spoiled)
		if w == holder {
			return
		}
	}
}

// mayRerun returns whether a Do that has failed runs again, given whether it would
// for its own part.
func (w *work) mayRerun(rerun bool) bool {
	spoiled := w.spoiled.Load()
	if spoiled == nil {
		return rerun
	}
	spoiled.rerun = spoiled.rerun || rerun
	return spoiled.rerun && spoiled.holder == w
}
