package client

import (
	"context"
	"errors"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

// Await calls wait, and tells lockd that the session in ctx meanwhile waits for
// the goroutines that were given ctx. A deadlock through them is then broken,
// where it would otherwise be only suspected:
//
//	err := client.Await(ctx, group.Wait)
//
// If the session becomes the victim, ctx ends, and Await returns ErrDeadlock once
// wait has returned. A goroutine that wait does not wait for must be given
// Detach(ctx) or context.WithoutCancel(ctx).
//
// Await only calls wait if ctx carries no work, or that of another goroutine.
func Await(ctx context.Context, wait func() error) error {
	w := workIn(ctx)
	if w == nil {
		return wait()
	}
	waiter := w
	if w.hasGoroutine() {
		waiter = w.here(&reachOfDo)
	}
	if waiter == nil {
		return wait()
	}
	waiter.waiting.Add(1)
	defer waiter.waiting.Add(-1)
	site := CallerSite()
	defer w.groupOf(ctx).awaitedBy(waiter, site)()
	return waiter.client.observer.traceWait(ctx, waiter.session, site, nil, func() error {
		err := wait()
		if cause := context.Cause(waiter); errors.Is(cause, ErrDeadlock) {
			return withCause(err, cause)
		}
		return err
	})
}

// started is what runs on other goroutines with one work's context. The part that
// is cut off from the work's end is kept apart, so that an Await for the rest
// cannot make a victim of the starter of background work.
type started struct{ attached, background group }

// group is some goroutines that one Await would wait for.
type group struct {
	mu *sync.Mutex // that of the client's waits; it guards the rest
	// members cancels each Do that is running. They all serve one id, so one wait
	// stands for any number of them.
	members  map[*context.CancelCauseFunc]struct{}
	wait     wait
	awaiting []*work       // who is in Await, innermost last
	site     string        // of the latest Await
	changed  chan struct{} // closed when awaiting changes; nil until someone asks
}

// groupOf returns the group of the goroutines that are given ctx.
func (w *work) groupOf(ctx context.Context) *group {
	background := w.outlivedBy(ctx)
	mu := &w.client.waits.mu
	mu.Lock()
	defer mu.Unlock()
	if w.started == nil {
		w.started = &started{group{mu: mu}, group{mu: mu}}
	}
	if background {
		return &w.started.background
	}
	return &w.started.attached
}

// enlist notes a Do that runs with w's context on another goroutine. It returns
// the Do's context, the id that it serves, and a function to call when it is over.
func (w *work) enlist(ctx context.Context) (_ context.Context, id string, leave func()) {
	g, waits := w.groupOf(ctx), &w.client.waits
	ctx, cancel := context.WithCancelCause(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members == nil {
		g.members = map[*context.CancelCauseFunc]struct{}{}
		g.wait = wait{id: newCallID(), what: wire.WhatAwait, owner: w, group: g, cancel: g.cancel}
	}
	if len(g.members) == 0 {
		waits.begin(&g.wait)
	}
	g.members[&cancel] = struct{}{}
	return ctx, g.wait.id, func() {
		cancel(nil)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.members, &cancel)
		if len(g.members) == 0 {
			waits.end(&g.wait)
		}
	}
}

func (g *group) cancel(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for cancel := range g.members {
		(*cancel)(cause)
	}
}

// awaitedBy notes that waiter waits for the group, until end is called.
func (g *group) awaitedBy(waiter *work, site string) (end func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.awaiting, g.site = append(g.awaiting, waiter), site
	g.announce()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.awaiting = g.awaiting[:len(g.awaiting)-1]
		g.announce()
	}
}

func (g *group) awaitSite() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.site
}

func (g *group) announce() {
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

// waiter returns the work that is in Await for the group, or nil, and a channel
// that is closed when that may have changed.
func (g *group) waiter() (*work, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	if len(g.awaiting) == 0 {
		return nil, g.changed
	}
	return g.awaiting[len(g.awaiting)-1], g.changed
}
