package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// A Pool looks at its connections every declareAfter. These are counted in looks.
const (
	// statementLooks is how long a statement lasts before lockd is told of it. A
	// watcher needs longer to confirm its wait.
	statementLooks = 5
	// stallLooks is how long a pool stands still before its adapter is told.
	stallLooks = 4
)

// Pool tells lockd which work has the connections of a pool, and which waits for one.
// It is what lockdpgx and lockdsql are made of, and adapts lockd to other pools.
//
// A checkout or a wait costs no message. Only what lasts, and could be part of a
// deadlock, is declared.
type Pool struct {
	id      string
	life    context.Context
	adapter PoolAdapter

	mu      sync.Mutex // guards the rest; it is taken before a connection's
	out     []*Connection
	takings map[*taking]struct{}
	timer   *time.Timer
	armed   bool
}

// PoolAdapter is what a Pool needs to know of the real one.
type PoolAdapter struct {
	// Usage reads the real pool.
	Usage func() PoolUsage
	// Stalled, unless nil, is called again and again while the pool is full and stands
	// still. An adapter that is not told of waiters can then go and find them.
	Stalled func()
	// Libraries are left out of sites, as by CallerSite.
	Libraries []string
}

// PoolUsage is the state of a real pool.
type PoolUsage struct {
	Name  string // for incidents
	InUse int    // connections
	Size  int    // how many it may have, or 0 for any number
}

// NewPool returns the Pool for one real pool. It needs no closing.
func NewPool(c *Client, adapter PoolAdapter) *Pool {
	return &Pool{id: newCallID(), life: c.life, adapter: adapter, takings: map[*taking]struct{}{}}
}

// taking is work's wait for a connection, and the context to wait with.
type taking struct {
	context.Context
	cancel context.CancelCauseFunc
	pool   *Pool
	thread *work
	site   string

	// The pool's lock guards the rest.
	size     int    // of the pool when the wait was declared, or 0
	withdraw func() // nil unless it is declared
}

// BeginTaking notes that the caller is about to ask for a connection. Wait with the
// context that it returns, whose Err is ErrDeadlock if the caller becomes a victim.
func (p *Pool) BeginTaking(ctx context.Context) context.Context {
	thread := claimThread(ctx)
	if thread == nil {
		return ctx
	}
	thread.waiting.Add(1)
	t := &taking{pool: p, thread: thread, site: CallerSite(p.adapter.Libraries...)}
	t.Context, t.cancel = context.WithCancelCause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.takings[t] = struct{}{}
	return t
}

// Err is also the deadlock that has ended the wait, if one has.
func (t *taking) Err() error { return withDeadlock(t.Context, t.Context.Err()) }

// Value finds the taking in a context that was made from it.
func (t *taking) Value(key any) any {
	if key == any(t.pool) {
		return t
	}
	return t.Context.Value(key)
}

// EndTaking notes that the caller of BeginTaking, which returned ctx, has conn. With
// nil, it has given up.
func (p *Pool) EndTaking(ctx context.Context, conn *Connection) {
	t, _ := ctx.Value(p).(*taking)
	p.mu.Lock()
	_, waited := p.takings[t]
	if waited {
		delete(p.takings, t)
		t.forget()
	}
	p.mu.Unlock()
	if !waited {
		p.add(conn, nil, "")
		return
	}
	t.cancel(nil)
	t.thread.waiting.Add(-1)
	if conn == nil {
		t.thread.unclaim()
	}
	p.add(conn, t.thread, t.site)
}

// Give notes that the caller has got conn without a wait.
func (p *Pool) Give(ctx context.Context, conn *Connection) {
	if thread := claimThread(ctx); thread != nil {
		p.add(conn, thread, CallerSite(p.adapter.Libraries...))
	} else {
		p.add(conn, nil, "")
	}
}

// HasWork reports whether ctx carries work that is still going on.
func HasWork(ctx context.Context) bool { return workIn(ctx) != nil }

func (t *taking) forget() {
	if t.withdraw != nil {
		t.withdraw()
	}
	t.size, t.withdraw = 0, nil
}

// add begins a checkout by holder, which is claimed for it, or nil.
func (p *Pool) add(conn *Connection, holder *work, site string) {
	if conn == nil {
		return
	}
	conn.Release()
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.checkOut(p, holder, site)
	conn.position, p.out = len(p.out), append(p.out, conn)
	p.arm()
}

// watch has the pool looked at, for a statement on a connection that no work holds.
func (p *Pool) watch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arm()
}

func (p *Pool) arm() {
	if p.timer == nil {
		p.timer = time.AfterFunc(declareAfter, p.look)
	} else if !p.armed {
		p.timer.Reset(declareAfter)
	}
	p.armed = true
}

func (p *Pool) remove(conn *Connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(conn)
}

func (p *Pool) drop(conn *Connection) {
	if conn.position == notOut {
		return
	}
	last := len(p.out) - 1
	p.out[conn.position], p.out[last].position = p.out[last], conn.position
	p.out, conn.position = slices.Delete(p.out, last, last+1), notOut
}

// look declares what has lasted, and comes again for as long as anything may.
func (p *Pool) look() {
	usage := p.adapter.Usage()
	if stalled := p.review(usage); stalled && p.adapter.Stalled != nil {
		p.adapter.Stalled()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = p.life.Err() == nil && slices.ContainsFunc(p.out, (*Connection).needsLooks)
	if p.armed {
		p.timer.Reset(declareAfter)
	}
}

// review is one look, given the usage as it was just before. It reports whether the
// pool is stalled.
func (p *Pool) review(usage PoolUsage) (stalled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lasted []*Connection
	var blocked, still int
	for _, conn := range p.out {
		seen := conn.look()
		if seen.lasted {
			lasted = append(lasted, conn)
		}
		if seen.blocked {
			blocked++
		}
		if seen.still {
			still++
		}
	}
	if len(lasted) > usage.InUse {
		// One has left the pool for good, as by pgx's Hijack, and nothing tells which.
		for _, conn := range lasted {
			conn.endCheckout()
			p.drop(conn)
		}
		return false
	}
	// A new checkout may have the place of one that has left, which the next look shows.
	if usage.Size > 0 && blocked >= usage.Size && len(lasted) == len(p.out) {
		p.declareTakings(usage)
	}
	return usage.Size > 0 && still >= usage.Size
}

// declareTakings declares the waits for a pool whose holders are all blocked.
func (p *Pool) declareTakings(usage PoolUsage) {
	for t := range p.takings {
		if t.size == usage.Size {
			continue
		}
		t.forget()
		t.size = usage.Size
		if t.thread.speaker() == nil { // nobody can be waiting for it
			continue
		}
		t.withdraw = t.thread.client.waits.declare(wait{
			id: newCallID(), what: usage.Name, site: t.site, owner: t.thread, certain: true, cancel: t.cancel, ctx: t.Context,
			use: wire.Await{Kind: wire.AwaitPool, Pool: p.id, Limit: amount(min(usage.Size, wire.MaxPoolLimit))},
		})
	}
}
