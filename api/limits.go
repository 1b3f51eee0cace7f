package api

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	maxHeaderBytes = 32 << 10
	maxBodyBytes   = 1 << 20
	// A body up to smallBodyBytes costs about as much as its connection does.
	// Larger ones take turns, which bounds the memory of all bodies together.
	smallBodyBytes = 8 << 10
	maxLargeBodies = 32
	maxReads       = 16
	// maxEntries is the length of the longest list that any field takes.
	maxEntries = max(wire.MaxKeys, wire.MaxSourceWaits)
	// turnTimeout is how long a request queues for a turn before it is refused.
	turnTimeout = 2 * time.Second

	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	// answerTimeout runs from a request's headers to the end of its answer.
	// Handlers that take longer on purpose move the deadline.
	answerTimeout = time.Minute
	idleTimeout   = 2 * time.Minute

	maxConnections = 50_000
	// spareFiles are left to the data directory and the cluster port.
	spareFiles = 256
)

// Limits bound what a Server takes on at once. A zero field takes its default.
//
// Waits, streams and event readers keep a connection for long. By default they
// add up to less than Connections, so there is always room to renew or release.
type Limits struct {
	Connections  int
	Waits        int // acquires over REST that are allowed to wait
	Streams      int
	EventReaders int
}

func (l Limits) withDefaults() Limits {
	files := int(min(openFileLimit(), 2*maxConnections))
	l.Connections = cmp.Or(l.Connections, min(maxConnections, max(files-spareFiles, files/2)))
	l.Waits = cmp.Or(l.Waits, max(1, l.Connections*75/100))
	l.Streams = cmp.Or(l.Streams, max(1, l.Connections*20/100))
	l.EventReaders = cmp.Or(l.EventReaders, max(1, l.Connections*2/100))
	return l
}

// quota counts something that lasts, and refuses at once past its limit.
type quota struct {
	what  string
	limit int64
	used  atomic.Int64
}

func (q *quota) take() *wire.Problem {
	if q.used.Add(1) > q.limit {
		q.release()
		return wire.Problemf(wire.CodeLimit, "this node has reached its limit of %d %s: try later, or on another node", q.limit, q.what)
	}
	return nil
}

func (q *quota) release() { q.used.Add(-1) }

// turnstile lets a few short jobs run at a time, and the others queue briefly.
type turnstile struct {
	what  string
	turns chan struct{}
}

func newTurnstile(what string, limit int) turnstile {
	return turnstile{what, make(chan struct{}, limit)}
}

func (t turnstile) enter(ctx context.Context) *wire.Problem {
	select {
	case t.turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return problemOf(ctx.Err())
	case <-time.After(turnTimeout):
		return wire.Problemf(wire.CodeLimit, "this node is at its limit of %d %s at a time: try again", cap(t.turns), t.what)
	}
}

func (t turnstile) leave() { <-t.turns }
