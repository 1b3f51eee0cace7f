package lockdsql

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// lifted is the pool's limit during a call for its waiters.
	lifted = math.MaxInt32
	// maxCalled bounds the waiters of one call. The next call gets the rest.
	maxCalled = 1024
)

var errClosed = errors.New("sql: database is closed")

// gate is where a pool's waiters wait once the pool has stalled.
//
// database/sql tells nobody who waits for a connection, and as long as the pool moves
// nobody needs to know. When it stalls, the gate lifts the pool's limit for a moment
// and gives each waiter an empty conn. That is handed the waiter's context, on the
// waiter's goroutine, and waits at the gate for a link.
//
// The pool then has more conns than its limit, so it closes each that comes back, whose
// link goes to the first at the gate. The links are never more than the limit.
type gate struct {
	db     *sql.DB
	closed chan struct{}
	called int64 // the pool's count of waits at the last call; only callWaiters uses it

	mu      sync.Mutex // guards the rest; the pool's lock is never taken under it
	limit   int        // the user's, or 0 for none
	links   int        // that are open or being dialled
	busy    int        // conns that have a link and are checked out
	calling bool
	waiters []chan *link // each gets a link, or nil as leave to dial one
}

func newGate(db *sql.DB) *gate { return &gate{db: db, closed: make(chan struct{})} }

func (g *gate) close() { close(g.closed) }

// stats returns the pool's figures with the user's limit, which it takes note of.
func (g *gate) stats() sql.DBStats {
	stats := g.db.Stats()
	g.mu.Lock()
	defer g.mu.Unlock()
	if stats.MaxOpenConnections != lifted {
		g.limit = stats.MaxOpenConnections
	}
	stats.MaxOpenConnections = g.limit
	g.letThrough()
	return stats
}

func (g *gate) letThrough() {
	for len(g.waiters) > 0 && (g.limit == 0 || g.links < g.limit) {
		g.links++
		g.serveFirst(nil)
	}
}

func (g *gate) serveFirst(l *link) {
	g.waiters[0] <- l
	g.waiters = slices.Delete(g.waiters, 0, 1)
}

// enter waits for a link. It returns nil if the caller may dial one, and must then call
// leave when that has failed or is closed.
func (g *gate) enter(ctx context.Context) (*link, error) {
	turn := make(chan *link, 1)
	g.mu.Lock()
	g.waiters = append(g.waiters, turn)
	g.mu.Unlock()
	g.stats()
	err := errClosed
	select {
	case l := <-turn:
		return l, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-g.closed:
	}
	g.mu.Lock()
	i := slices.Index(g.waiters, turn)
	if i >= 0 {
		g.waiters = slices.Delete(g.waiters, i, i+1)
	}
	g.mu.Unlock()
	if i < 0 { // its turn came meanwhile
		_ = g.leave(<-turn, true)
	}
	return nil, err
}

// leave gives up a link, which may be nil. One that is fit goes to the first waiter.
func (g *gate) leave(l *link, fit bool) (err error) {
	g.mu.Lock()
	handsOver := l != nil && fit && len(g.waiters) > 0 && g.links <= g.limit
	if handsOver {
		g.serveFirst(l)
	}
	g.mu.Unlock()
	if handsOver {
		return nil
	}
	if l != nil {
		err = l.Close()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.links--
	g.letThrough()
	return err
}

// noteBusy counts a checkout or, with -1, its end. It reports whether the pool must
// close a conn that comes back, lest it lie idle while others wait at the gate.
func (g *gate) noteBusy(change int) (crowded bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy += change
	return g.calling || len(g.waiters) > 0
}

// offer is one empty conn, on its way through the pool to a waiter.
type offer struct {
	made    bool
	dropped atomic.Bool // the pool has closed it, and nobody had it
}

type offerKey struct{}

// callWaiters brings to the gate those that have begun to wait in the pool.
func (g *gate) callWaiters() {
	stats := g.stats()
	g.mu.Lock()
	g.calling = stats.WaitCount != g.called && g.limit > 0 && g.busy == g.links
	calling := g.calling
	g.mu.Unlock()
	if !calling {
		return
	}
	g.db.SetMaxOpenConns(lifted)
	waits := g.db.Stats().WaitCount
	for range maxCalled {
		if !g.offer() {
			g.called = waits
			break
		}
	}
	if g.db.Stats().MaxOpenConnections == lifted { // unless the user has just set another
		g.db.SetMaxOpenConns(stats.MaxOpenConnections)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calling = false
}

// offer puts an empty conn into the pool, and reports whether there may be more waiters.
// If there was none, the next offer gets that conn back in place of a new one.
func (g *gate) offer() bool {
	o := new(offer)
	held, err := g.db.Conn(context.WithValue(context.Background(), offerKey{}, o))
	if err != nil {
		return false
	}
	_ = held.Close() // it cannot fail the first time
	return o.made && !o.dropped.Load()
}
