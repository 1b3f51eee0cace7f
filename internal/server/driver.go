package server

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
)

const (
	// maxUnflushed bounds how many steps can share one flush.
	maxUnflushed = 64
	// stuckAfter is how long a node's steps may stop before it counts as dead.
	stuckAfter          = 5 * time.Second
	stuckConfirmedAfter = 500 * time.Millisecond
)

// driver lets many goroutines take turns at one core.Node.
type driver struct {
	epoch  time.Time
	queued atomic.Int32 // goroutines waiting for mu with inputs
	// The wire.Instants of the last housekeeping, and of when it was first missed.
	lastStep, noticedAt atomic.Int64

	mu        sync.Mutex
	core      *core.Node
	world     *world
	closed    bool
	unflushed int  // steps since the last flush
	flushDue  bool // one of them had no more to come
	yielding  bool // one of them will flush once others have had a turn
	timer     *time.Timer
	timerAt   wire.Instant
}

// now counts on from the wall time at start, by the monotonic clock.
func (d *driver) now() wire.Instant {
	return wire.At(d.epoch).Add(wire.Duration(time.Since(d.epoch)))
}

// step gives the core some inputs, unless the node is closed.
func (d *driver) step(inputs func()) { d.takeTurn(false, inputs).send() }

// stepWithMoreToCome is step for a caller that will step again at once.
func (d *driver) stepWithMoreToCome(inputs func()) { d.takeTurn(true, inputs).send() }

// takeTurn returns what is to be sent, or nil if it did not flush. System calls cost
// far more than inputs do, so the flush is left to the last of the goroutines that are
// queueing to step. If an earlier step left its flush to this one, this one flushes
// even when it has more to come.
func (d *driver) takeTurn(more bool, inputs func()) *outgoing {
	d.queued.Add(1)
	d.mu.Lock()
	defer d.mu.Unlock()
	defer crashOnPanic()
	d.queued.Add(-1)
	if d.closed {
		return nil
	}
	d.core.Advance(d.now())
	inputs()
	d.unflushed++
	d.flushDue = d.flushDue || !more
	switch {
	case d.unflushed >= maxUnflushed:
	case !d.flushDue || d.yielding || d.queued.Load() > 0:
		return nil
	case d.world.clients.joined && len(d.world.clients.waiters) > 1:
		d.yield()
	}
	if d.closed || d.unflushed == 0 {
		return nil
	}
	return d.flush()
}

// yield lets other goroutines step before a flush. Each REST call has its own, and those
// that are about to step are not queueing yet. A stream brings its calls together.
func (d *driver) yield() {
	d.yielding = true
	d.mu.Unlock()
	runtime.Gosched()
	d.mu.Lock()
	d.yielding = false
}

func (d *driver) flush() *outgoing {
	d.unflushed, d.flushDue = 0, false
	d.core.Flush()
	if deadline := d.core.Deadline(); d.timerAt == 0 || deadline < d.timerAt {
		d.timerAt = deadline
		d.timer.Reset(deadline.Sub(d.now()).Std())
	}
	return d.world.flushed(d.state())
}

func (d *driver) state() State {
	c := d.core.Cluster()
	return State{c.Origin(), c.Role()}
}

func (d *driver) onTimer() {
	d.step(func() {
		d.timerAt = 0
		d.lastStep.Store(int64(d.core.Cluster().Now))
	})
	if d.world.file.Due() {
		d.world.file.Flush() // the packet that a job was left for may never come
	}
}

// stuck reports whether the node's steps have stopped. After a pause of the whole
// process they only seem to have, so they get a moment more from when that is noticed.
func (d *driver) stuck() bool {
	now, lastStep := d.now(), d.lastStep.Load()
	if now.Sub(wire.Instant(lastStep)).Std() < stuckAfter {
		return false
	}
	if d.noticedAt.Load() < lastStep {
		d.noticedAt.Store(int64(now))
	}
	return now.Sub(wire.Instant(d.noticedAt.Load())).Std() >= stuckConfirmedAfter
}

// close ends all steps, and calls last under the lock.
func (d *driver) close(last func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.timer.Stop()
	last()
}

// read looks at the core between two steps.
func read[T any](d *driver, look func() T) T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return look()
}

// crashOnPanic ends the process when a step panics. Steps run on their callers'
// goroutines, and net/http would recover and let the node go on granting with a
// broken invariant. The lock stays held until the process is gone.
func crashOnPanic() {
	if cause := recover(); cause != nil {
		report := fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
		go func() { panic(report) }()
		select {}
	}
}
