package alert

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// The detector looks at what is stuck once in each interval of grouping, within these bounds.
const (
	minLookInterval = 100 * time.Millisecond
	maxLookInterval = 10 * time.Second
)

// look is what was stuck at one time.
type look struct {
	at    time.Time
	stuck []wire.Stuck
}

// count returns how many are of each kind.
func (l *look) count() map[wire.StuckKind]int {
	counts := map[wire.StuckKind]int{}
	for i := range l.stuck {
		counts[l.stuck[i].Kind]++
	}
	return counts
}

// stuckWatch knows what is stuck now. An event tells only that something became so.
type stuckWatch struct {
	every  time.Duration
	latest atomic.Pointer[look] // nil unless this node is the detector and has looked
}

// run looks again and again for one term. While it cannot, the last look stands.
func (w *stuckWatch) run(term context.Context, stuckNow func(context.Context) ([]wire.Stuck, error)) {
	defer w.latest.Store(nil)
	for term.Err() == nil {
		began := time.Now()
		stuck, err := stuckNow(term)
		if err == nil {
			w.latest.Store(&look{began, stuck})
		}
		select {
		case <-term.Done():
		case <-time.After(w.every):
		}
	}
}

// Stuck counts what is stuck now, by kind. Only the detector knows: on other nodes it is empty.
func (a *Alerter) Stuck() map[wire.StuckKind]int {
	if latest := a.watch.latest.Load(); latest != nil {
		return latest.count()
	}
	return nil
}
