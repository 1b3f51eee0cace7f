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

// guard watches one key that clients share.
type guard struct {
	key     string
	holders atomic.Int64 // each reader adds 1, and each writer adds writer
	fence   atomic.Uint64
}

const writer = 1 << 32

func newGuards(prefix string, n int) []guard {
	guards := make([]guard, n)
	for i, key := range numberedKeys(prefix, 0, n) {
		guards[i].key = key
	}
	return guards
}

// lock takes the key, and checks that nobody else has it.
func (g *guard) lock(ctx context.Context, locker Locker) error {
	fence, err := locker.Lock(ctx, g.key)
	if err != nil {
		return err
	}
	if g.holders.Add(writer) != writer {
		return fmt.Errorf("%w: %s was granted while another client held it", ErrUnsafe, g.key)
	}
	if last := g.fence.Swap(fence); fence != 0 && fence <= last {
		return fmt.Errorf("%w: %s was granted with fence %d after fence %d", ErrUnsafe, g.key, fence, last)
	}
	return nil
}

// leave comes just before the release. It yields first, so that a client that
// was granted the key wrongly gets the chance to find this one inside.
func (g *guard) leave(weight int64) {
	runtime.Gosched()
	g.holders.Add(-weight)
}

func (g *guard) unlock(ctx context.Context, locker Locker) error {
	g.leave(writer)
	return locker.Unlock(ctx, g.key)
}

// read takes the key shared, checks that no writer has it, and releases it.
func (g *guard) read(ctx context.Context, reader Reader) (time.Duration, error) {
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

// settleTime lets a request reach its queue.
const settleTime = 20 * time.Millisecond

// checkBlocking shows that a held key keeps another client waiting. It is all
// the proof there is for workloads whose clients share no key.
func checkBlocking(ctx context.Context, system System) error {
	pair, err := Gather(ctx, system, 2)
	if err != nil {
		return err
	}
	defer pair.Close()
	g := &newGuards(newPrefix(), 1)[0]
	if err := g.lock(ctx, pair[0]); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	second := make(chan error, 1)
	go func() { second <- g.lock(ctx, pair[1]) }()
	time.Sleep(settleTime)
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
