package client

import (
	"context"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// declareAfter is how long a wait lasts before lockd is told of it.
const declareAfter = 5 * time.Millisecond

// wait is a time in which some work waits, or may wait, for the sessions that
// serve an id, or for a database. A checkout is declared in the same way.
type wait struct {
	id string
	// uncertainID, if it is set, is declared too, and never as certain.
	uncertainID string
	what        string
	site        string
	owner       *work
	// certain means that the owner's goroutine is blocked in it. Any other wait is
	// certain only while its group, if it has one, is awaited.
	certain bool
	group   *group
	// cancel ends what is waited for, when a victim waits for it.
	cancel context.CancelCauseFunc
	// call is the context of a call. Once that has ended the call is given up, and the callee
	// may act on it before the caller's goroutine has run again.
	call context.Context
	// use has the fields that tell of a database, and ctx is what it is waited for with.
	use wire.Await
	ctx context.Context

	since    time.Time
	withdraw func() // nil until it is declared
}

// waits has a client's young waits. Nearly all end in a moment, and have then
// cost no message, goroutine or timer of their own.
type waits struct {
	life context.Context // the client's

	// mu guards what follows, and all that changes in a wait. Hold it to call begin
	// and end. The client's lock is never taken under it.
	mu    sync.Mutex
	young map[*wait]struct{}
	timer *time.Timer
	armed bool
	// inDatabase has the declared waits for pools and statements.
	inDatabase map[*declaration]struct{}
}

func (ws *waits) begin(w *wait) {
	if ws.timer == nil {
		ws.young, ws.timer = map[*wait]struct{}{}, time.AfterFunc(declareAfter, ws.declareOld)
	} else if !ws.armed {
		ws.timer.Reset(declareAfter)
	}
	ws.armed, w.since = true, time.Now()
	ws.young[w] = struct{}{}
}

// end does nothing to a wait that is not going on. The wait may begin again.
func (ws *waits) end(w *wait) {
	delete(ws.young, w)
	if w.withdraw != nil {
		w.withdraw()
		w.withdraw = nil
	}
}

func (ws *waits) declareOld() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	now, next := time.Now(), declareAfter
	for w := range ws.young {
		if left := declareAfter - now.Sub(w.since); left > 0 {
			next = min(next, left)
			continue
		}
		delete(ws.young, w)
		w.withdraw = ws.declare(*w)
	}
	ws.armed = len(ws.young) > 0
	if ws.armed {
		ws.timer.Reset(max(next, time.Millisecond))
	}
}

// declare tells lockd of w until withdraw is called. It takes no lock.
func (ws *waits) declare(w wait) (withdraw func()) {
	lasts, withdraw := context.WithCancel(ws.life)
	if w.use.Kind != wire.AwaitCheckout {
		w.owner.waiting.Add(1)
		context.AfterFunc(lasts, func() { w.owner.waiting.Add(-1) })
	}
	go (&declaration{wait: w}).keep(lasts)
	if w.uncertainID != "" {
		go (&declaration{wait: wait{id: w.uncertainID, what: w.what, site: w.site, owner: w.owner, since: w.since}}).keep(lasts)
	}
	return withdraw
}

// noteInDatabase lists d until the function that it returns is called.
func (ws *waits) noteInDatabase(d *declaration) (forget func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.inDatabase == nil {
		ws.inDatabase = map[*declaration]struct{}{}
	}
	ws.inDatabase[d] = struct{}{}
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		delete(ws.inDatabase, d)
	}
}

// endInDatabase ends the waits for pools and statements of what a victim has started,
// before their contexts end. A driver that sees its context end returns at once, and
// the server may yet carry out the statement.
func (ws *waits) endInDatabase(victim *work, lost error) {
	var ended []chan struct{}
	ws.mu.Lock()
	for d := range ws.inDatabase {
		if !d.isUnder(victim) {
			continue
		}
		done := make(chan struct{})
		ended = append(ended, done)
		go func() {
			defer close(done)
			d.cancel(lost)
		}()
	}
	ws.mu.Unlock()
	limit := time.After(cancelTimeout)
	for _, done := range ended {
		select {
		case <-done:
		case <-limit:
			return
		}
	}
}

// isUnder reports whether a wait in a database is part of outer's work, or would end with it.
func (w *wait) isUnder(outer *work) bool {
	for around := w.owner; around != nil; around = around.outer {
		if around == outer {
			return true
		}
	}
	for around := workIn(w.ctx); around != nil; around = workIn(around.Context) {
		if around == outer {
			return !outer.outlivedBy(w.ctx)
		}
	}
	return false
}
