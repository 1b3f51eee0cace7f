package client

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/lockd/lockd/api/wire"
)

// work is what a context carries: the function of a Do, the serving of a request,
// or a session of NewSession. It is that context itself, which saves making one.
type work struct {
	context.Context
	place
	session *Session // nil while serving a request, and for a stray

	// Which goroutine it runs on. The work of NewSession has none.
	goroutine uint64
	mark      mark

	ended atomic.Bool
	inner atomic.Pointer[work] // what runs inside it now; only its goroutine sets this
	// started is the work that was given its context. The lock of the client's
	// waits guards it.
	started *started

	connections atomic.Int32 // that it has checked out
	waiting     atomic.Int32 // its waits that are declared, or may be
	spoiled     atomic.Pointer[spoiledTransaction]
	standIn     *standIn // the lock of the client's waits guards it
	stray       *stray   // nil unless it is one
}

// place is where work stands in a program.
type place struct {
	client *Client
	outer  *work  // the work around it on the same goroutine
	serves string // the id under which someone may wait for it
}

type workKey struct{}

// Value adds the work to the context that it was made from.
func (w *work) Value(key any) any {
	if key == (workKey{}) {
		return w
	}
	return w.Context.Value(key)
}

// String keeps the ids of calls out of a printed context.
func (w *work) String() string { return "lockd.Context" }

// Detach returns a context under which Do starts afresh: it is no child, and no
// Await or caller waits for it. Give it to work that runs in the background. It
// still ends with ctx, unless it is wrapped in context.WithoutCancel.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, workKey{}, nil)
}

// workIn returns the innermost work of ctx that is still going on, or nil.
func workIn(ctx context.Context) *work {
	w, _ := ctx.Value(workKey{}).(*work)
	for w != nil && w.ended.Load() {
		w = w.outer
	}
	return w
}

// run calls f as the work, on this goroutine.
func (w *work) run(f func()) {
	w.mark = takeMark()
	if w.outer != nil {
		w.outer.inner.Store(w)
	}
	defer func() {
		if w.outer != nil {
			w.outer.inner.Store(nil)
		}
		w.ended.Store(true)
		w.mark.giveBack()
	}()
	w.mark.spell(f)
}

// hasGoroutine is false for the work of NewSession.
func (w *work) hasGoroutine() bool { return w.mark != 0 || w.goroutine != 0 }

// here returns the innermost work on w's goroutine if the caller is on it, and
// else nil. That is w, unless code in an inner Do has used an outer context.
func (w *work) here(r *reach) *work {
	same := w.mark != 0 && w.mark.onStack(r) || w.goroutine != 0 && w.goroutine == goroutineID()
	if !same || w.ended.Load() { // once it has ended, its mark may be another's
		return nil
	}
	return w.innermost()
}

func (w *work) innermost() *work {
	for w.inner.Load() != nil {
		w = w.inner.Load()
	}
	return w
}

// admit finds the place of a Do of client c, whose context carries w. It returns
// the context for that Do, and a function to call when it is over.
func (w *work) admit(ctx context.Context, c *Client) (context.Context, place, func()) {
	if outer := w.here(&reachOfDo); outer != nil {
		return outer.nest(ctx, c)
	}
	ctx, id, leave := w.enlist(ctx)
	outer := w.client.strays.claimCaller()
	if outer == nil {
		return ctx, place{client: c, serves: id}, leave
	}
	ctx, at, unnest := outer.nest(ctx, c)
	return ctx, at, func() {
		unnest()
		outer.unclaim()
		leave()
	}
}

// nest is admit for a Do on the goroutine of w, which is the innermost work there.
func (w *work) nest(ctx context.Context, c *Client) (context.Context, place, func()) {
	// Another token cannot name the outer session, and another cluster does not
	// know it. A call is right in either case.
	what, isForeign := "a Do of another client", w.session != nil && !interchangeable(c, w.client)
	if w.session != nil && !isForeign {
		c = w.client
	}
	if !isForeign && !w.needsCall() {
		return ctx, place{c, w, w.serves}, func() {}
	}
	if !isForeign {
		what = wire.WhatDo
	}
	ctx, call := beginCall(ctx, what, "")
	return ctx, place{c, w, call.ID()}, call.End
}

// outlivedBy reports whether ctx, which carries w, has been cut off from w's end,
// as by context.WithoutCancel. Whatever runs under it is meant for the background.
func (w *work) outlivedBy(ctx context.Context) bool {
	for own := w.Done(); ctx != nil && ctx.Done() != own; ctx = madeFrom(ctx) {
		if ctx.Done() == nil {
			return true
		}
	}
	return false
}

// madeFrom returns the context that ctx embeds as its first field, as the
// standard ones do their parent. It is nil for any other.
func madeFrom(ctx context.Context) context.Context {
	v := reflect.Indirect(reflect.ValueOf(ctx))
	for v.Kind() == reflect.Struct && v.NumField() > 0 {
		v = v.Field(0)
	}
	if v.Kind() != reflect.Interface || !v.CanInterface() {
		return nil
	}
	parent, _ := v.Interface().(context.Context)
	return parent
}
