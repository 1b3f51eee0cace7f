package api

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/teams"
)

const (
	maxHeaderBytes = 32 << 10
	maxBodyBytes   = 1 << 20
	// maxEntries is the length of the longest list that any field takes.
	maxEntries = max(wire.MaxKeys, wire.MaxSourceWaits)

	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	// answerTimeout runs from a request's headers to the end of its answer.
	// Handlers that take longer on purpose move the deadline.
	answerTimeout = time.Minute
	idleTimeout   = 2 * time.Minute

	defaultBytes   = 256 << 20
	maxConnections = 50_000
	// spareFiles are left to the data directory and the cluster port.
	spareFiles = 256
)

// Estimates of the memory that work takes, to reserve from the budget.
const (
	// A body is in memory as text, as fields and as a call.
	bodyCostPerByte = 4
	// Each node sends a page, and they are merged and encoded.
	pageCost = 6 * wire.MaxPageBytes
	// A graph has no bound but the cluster's waits, so it takes the most that is allowed.
	graphCost = math.MaxInt64
)

// Limits bound what a Server takes on at once. A zero field takes its default.
//
// Waits, streams and event readers keep a connection for long. By default they
// add up to less than Connections, so there is always room to renew or release.
type Limits struct {
	Connections  int
	Waits        int // acquires and awaits over REST that are allowed to wait
	Streams      int
	EventReaders int
	Bytes        int64 // of all requests and answers in flight
}

func (l Limits) withDefaults() Limits {
	files := int(min(openFileLimit(), 2*maxConnections))
	l.Connections = cmp.Or(l.Connections, min(maxConnections, max(files-spareFiles, files/2)))
	l.Waits = cmp.Or(l.Waits, max(1, l.Connections*75/100))
	l.Streams = cmp.Or(l.Streams, max(1, l.Connections*20/100))
	l.EventReaders = cmp.Or(l.EventReaders, max(1, l.Connections*2/100))
	l.Bytes = cmp.Or(l.Bytes, defaultBytes)
	return l
}

// quota counts something that lasts, and refuses at once past its limit. It keeps some
// for each name, as the node does of its own limits.
type quota struct {
	what  string
	limit int64
	teams *atomic.Pointer[teams.Teams]
	used  atomic.Int64

	mu     sync.Mutex
	byName map[string]int64
}

func newQuota(what string, limit int, all *atomic.Pointer[teams.Teams]) *quota {
	return &quota{what: what, limit: int64(limit), teams: all, byName: map[string]int64{}}
}

func (q *quota) take(c *caller) *wire.Problem {
	q.mu.Lock()
	defer q.mu.Unlock()
	used := q.used.Load()
	switch {
	case q.teams.Load().Allows(c.name, 1, used, q.limit, func(name string) int64 { return q.byName[name] }):
		q.used.Add(1)
		q.byName[c.name]++
		return nil
	case used < q.limit:
		return wire.Problemf(wire.CodeLimit, "this node keeps the rest of its %d %s for names other than %q: try later, or on another node", q.limit, q.what, c.name)
	}
	return wire.Problemf(wire.CodeLimit, "this node has reached its limit of %d %s: try later, or on another node", q.limit, q.what)
}

func (q *quota) release(c *caller) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used.Add(-1)
	q.byName[c.name]--
}
