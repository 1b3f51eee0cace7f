package workload

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// deadlockUnderLoad has the first client make deadlocks, and any others load.
func deadlockUnderLoad(w *worker) step {
	if w.number > 0 {
		load := freshKey(w)
		return func(ctx context.Context) (time.Duration, error) {
			_, err := load(ctx)
			return unmeasured, err
		}
	}
	round := 0
	return func(ctx context.Context) (time.Duration, error) {
		round++
		return w.deadlock(ctx, round)
	}
}

// outcome is how the second request of one side of a deadlock ended.
type outcome struct {
	at  time.Time
	err error
}

// deadlock has two sessions on different nodes each ask for the other's key,
// and returns the time from the closing request to the victim's answer.
func (w *worker) deadlock(ctx context.Context, round int) (time.Duration, error) {
	keys := numberedKeys(w.ownPrefix(), 2*round, 2)
	sides := make(Lockers, 2)
	for i := range sides {
		side, err := w.system.Open(ctx, round+i)
		if err == nil {
			sides[i] = side
			_, err = side.Lock(ctx, keys[i])
		}
		if err != nil {
			sides.Close()
			return 0, err
		}
	}
	outcomes := make(chan outcome, len(sides))
	cross := func(i int) {
		_, err := sides[i].Lock(ctx, keys[1-i])
		ended := outcome{time.Now(), err}
		sides[i : i+1].Close()
		outcomes <- ended
	}
	go cross(0)
	time.Sleep(queueTime)
	closing := time.Now()
	cross(1)

	victim, survivor := <-outcomes, <-outcomes
	if victim.err == nil {
		victim, survivor = survivor, victim
	}
	switch {
	case victim.err == nil:
		return 0, fmt.Errorf("%w: both sides of a deadlock were granted", ErrUnsafe)
	case survivor.err != nil || !errors.Is(victim.err, ErrVictim):
		return 0, fmt.Errorf("a deadlock did not end with exactly one victim: %w", errors.Join(victim.err, survivor.err))
	}
	return victim.at.Sub(closing), nil
}
