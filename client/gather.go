package client

import (
	"sync/atomic"
	"time"
)

// gatherWithin is how long calls are held back for others to join their message.
const gatherWithin = 2 * time.Millisecond

// gathering decides when the writer is woken.
//
// A batch of answers wakes many callers, and most soon call again. System calls
// are the cost, here and at the node, so the writer is left asleep until the last
// of them has had its turn. A caller on its own never waits.
type gathering struct {
	runnable atomic.Int32 // callers that have their result, but have not run yet
	held     atomic.Bool  // some call is queued, and the writer has not been told
	since    time.Time    // when runnable rose from 0; the client's lock guards it
}

// woken counts a caller that has been given its result.
func (g *gathering) woken() {
	if g.runnable.Add(1) == 1 {
		g.since = time.Now()
	}
}

// resumed counts one that has run, and reports whether it must wake the writer.
func (g *gathering) resumed() bool { return g.runnable.Add(-1) == 0 && g.held.Swap(false) }

// holdsBack reports whether the latest of so many queued calls can leave the
// writer asleep. A long queue fills fast, so it looks at the clock less often.
func (g *gathering) holdsBack(queued int) bool {
	if g.runnable.Load() == 0 || queued&(queued-1) == 0 && time.Since(g.since) > gatherWithin {
		return false
	}
	// In this order, either the last caller sees the flag, or we see that it has run.
	if !g.held.Load() {
		g.held.Store(true)
	}
	return g.runnable.Load() > 0
}
