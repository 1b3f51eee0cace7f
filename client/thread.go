package client

import (
	"context"
	"sync"
	"sync/atomic"
)

// strays are the goroutines that use a database with another goroutine's context, and
// outside any Do of their own.
//
// Such a goroutine may give a connection back while its starter is blocked, so the
// connection is not the starter's. The goroutine gets a work of its own instead, for
// as long as it has a connection or waits. Its starter waits for it as for a Do.
type strays struct {
	count atomic.Int32 // of byID, so that nobody reads a goroutine's id for nothing

	mu   sync.Mutex // guards byID, and the claims of each
	byID map[uint64]*work
}

// stray is what the work of a stray has beyond any other.
type stray struct {
	address uintptr // of its goroutine
	claims  int
	leave   func() // its starter's group
}

// claimThread returns the innermost work that the caller is part of, or nil if ctx
// carries none. It lasts at least until unclaim.
func claimThread(ctx context.Context) *work {
	w := workIn(ctx)
	if w == nil {
		return nil
	}
	if thread := w.here(&reachOfStatement); thread != nil {
		return thread
	}
	id, all := goroutineID(), &w.client.strays
	if thread := all.claim(id); thread != nil || id == 0 {
		return thread
	}
	_, serves, leave := w.enlist(ctx)
	thread := &work{Context: ctx, place: place{client: w.client, serves: serves}, goroutine: id, stray: &stray{address: goroutineAddress(), claims: 1, leave: leave}}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[uint64]*work{}
	}
	all.byID[id] = thread
	all.count.Add(1)
	return thread
}

// runsStatement is here, for code that uses one of w's connections. It spares a stray the
// reading of its id. A later goroutine at its address can come here only if it was handed
// the connection, which then waits for that goroutine's statement all the same.
func (w *work) runsStatement() *work {
	if w.stray == nil {
		return w.here(&reachOfStatement)
	}
	if w.stray.address != goroutineAddress() {
		return nil
	}
	return w.innermost()
}

// claimCaller is claim for the calling goroutine.
func (all *strays) claimCaller() *work {
	if all.count.Load() == 0 {
		return nil
	}
	return all.claim(goroutineID())
}

// claim returns the innermost work on a goroutine, if that is a stray, and claims it.
func (all *strays) claim(id uint64) *work {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byID[id]
	if w == nil {
		return nil
	}
	if w.inner.Load() == nil {
		w.stray.claims++
	}
	return w.innermost()
}

// claim keeps the work of a stray, which has a claim already, from ending. Any other
// work ends when its function returns.
func (w *work) claim() {
	if w.stray != nil {
		w.client.strays.mu.Lock()
		defer w.client.strays.mu.Unlock()
		w.stray.claims++
	}
}

func (w *work) unclaim() {
	if w.stray == nil {
		return
	}
	all := &w.client.strays
	all.mu.Lock()
	defer all.mu.Unlock()
	w.stray.claims--
	if w.stray.claims == 0 {
		delete(all.byID, w.goroutine)
		all.count.Add(-1)
		w.ended.Store(true)
		w.stray.leave()
	}
}
