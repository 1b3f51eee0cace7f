package workload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

// ErrUnsafe means that the system broke exclusion, or gave a fence out of order.
var ErrUnsafe = errors.New("the locks are not safe")

// checkedKey watches one key that clients share.
type checkedKey struct {
	key     string
	holders atomic.Int64 // each reader adds 1, and each writer adds writer
	fence   atomic.Uint64
}

const writer = 1 << 32

func newCheckedKeys(prefix string, n int) []checkedKey {
	checkedKeys := make([]checkedKey, n)
	for i, key := range numberedKeys(prefix, 0, n) {
		checkedKeys[i].key = key
	}
	return checkedKeys
}

// lock takes the key, and checks that nobody else has it.
func (g *checkedKey) lock(ctx context.Context, locker Locker) error {
	fence, err := locker.Lock(ctx, g.key)
	if err != nil {
		return err
	}
	return g.enter(fence)
}

// enter checks a grant of the key.
func (g *checkedKey) enter(fence uint64) error {
	if g.holders.Add(writer) != writer {
		return fmt.Errorf("%w: %s was granted while another client held it", ErrUnsafe, g.key)
	}
	if last := g.fence.Swap(fence); fence != 0 && fence <= last {
		return fmt.Errorf("%w: %s was granted with fence %d after fence %d", ErrUnsafe, g.key, fence, last)
	}
	return nil
}

// enterPool checks a grant of one permit.
func (g *checkedKey) enterPool(limit int64) error {
	if holders := g.holders.Add(1); holders > limit {
		return fmt.Errorf("%w: %d clients held a permit of %s, which has %d", ErrUnsafe, holders, g.key, limit)
	}
	return nil
}

// leave comes just before the release. It yields first, so that a client that
// was granted the key wrongly gets the chance to find this one inside.
func (g *checkedKey) leave(weight int64) {
	runtime.Gosched()
	g.holders.Add(-weight)
}

func (g *checkedKey) unlock(ctx context.Context, locker Locker) error {
	g.leave(writer)
	return locker.Unlock(ctx, g.key)
}

// read takes the key shared, checks that no writer has it, and releases it.
func (g *checkedKey) read(ctx context.Context, reader Reader) (time.Duration, error) {
	began := time.Now()
	if err := reader.RLock(ctx, g.key); err != nil {
		return 0, err
	}
	latency := time.Since(began)
	if g.holders.Add(1) >= writer {
		return 0, fmt.Errorf("%w: %s was granted shared while a writer held it", ErrUnsafe, g.key)
	}
	g.leave(1)
	return latency, reader.RUnlock(ctx, g.key)
}

// queueTime lets a request reach its queue.
const queueTime = 20 * time.Millisecond

// checkBlocking shows that a held key keeps another client waiting. It is all
// the proof there is for workloads whose clients share no key.
func checkBlocking(ctx context.Context, system System) error {
	pair, err := OpenLockers(ctx, system, 2)
	if err != nil {
		return err
	}
	defer pair.Close()
	g := &newCheckedKeys(newPrefix(), 1)[0]
	if err := g.lock(ctx, pair[0]); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	second := make(chan error, 1)
	go func() { second <- g.lock(ctx, pair[1]) }()
	time.Sleep(queueTime)
	if err := g.unlock(ctx, pair[0]); err != nil {
		cancel()
		<-second
		return err
	}
	if err := <-second; err != nil {
		return err
	}
	return g.unlock(ctx, pair[1])
}
