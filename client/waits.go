package client

import (
	"context"
	"sync"
	"time"
)

// declareAfter is how long a wait lasts before lockd is told of it.
const declareAfter = 5 * time.Millisecond

// wait is a time in which some work waits, or may wait, for the sessions that
// serve an id.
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

	since    time.Time
	withdraw context.CancelFunc // nil until it is declared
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
		var lasts context.Context
		lasts, w.withdraw = context.WithCancel(ws.life)
		go (&declaration{wait: *w}).keep(lasts)
		if w.uncertainID != "" {
			go (&declaration{wait: wait{id: w.uncertainID, what: w.what, site: w.site, owner: w.owner, since: w.since}}).keep(lasts)
		}
	}
	ws.armed = len(ws.young) > 0
	if ws.armed {
		ws.timer.Reset(max(next, time.Millisecond))
	}
}
