package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
)

var (
	// ErrVictim is what a Locker's error wraps when it has lost a deadlock.
	ErrVictim = errors.New("chosen as a deadlock's victim")
	// ErrUnsupported means that the system cannot do what the workload needs.
	ErrUnsupported = errors.New("the system cannot run this workload")
)

// System is a lock service, as its usual Go client reaches it.
type System interface {
	// Open starts a thread of work. Clients with consecutive numbers use
	// different nodes, where there are several.
	Open(ctx context.Context, client int) (Locker, error)
	Close() error
}

// Locker is one thread of work, with its session or connection open.
type Locker interface {
	// Lock waits for key. The fence is 0 if the system has none.
	Lock(ctx context.Context, key string) (fence uint64, err error)
	Unlock(ctx context.Context, key string) error
	// Close releases all that is held.
	Close(ctx context.Context) error
}

// Wrapper is a Locker that takes one key by running a function under it.
type Wrapper interface {
	With(ctx context.Context, key string, held func(fence uint64) error) error
}

// Reader is a Locker that has shared locks.
type Reader interface {
	RLock(ctx context.Context, key string) error
	RUnlock(ctx context.Context, key string) error
}

// Pooler is a Locker that runs a function under one permit of a pool.
type Pooler interface {
	WithPermit(ctx context.Context, key string, limit int, held func() error) error
}

// Batcher is a Locker that takes many keys in one request.
type Batcher interface {
	LockAll(ctx context.Context, keys []string) error
	UnlockAll(ctx context.Context, keys []string) error
}

// Transactor is a Locker that runs work in a short session of its own.
type Transactor interface {
	Do(ctx context.Context, work func(context.Context, Locker) error) error
}

// atOnce bounds the sessions being opened, filled or closed at a time.
const atOnce = 256

// each calls f for 0 to n-1, several at a time, and stops at the first failure.
func each(n, limit int, f func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(limit)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}

// Lockers is a number of open lockers.
type Lockers []Locker

// OpenLockers opens n lockers.
func OpenLockers(ctx context.Context, system System, n int) (Lockers, error) {
	lockers := make(Lockers, n)
	err := each(n, atOnce, func(i int) error {
		locker, err := system.Open(ctx, i)
		if err != nil {
			return fmt.Errorf("opening client %d: %w", i, err)
		}
		lockers[i] = locker
		return nil
	})
	if err != nil {
		lockers.Close()
		return nil, err
	}
	return lockers, nil
}

// Hold makes each locker take so many keys of its own, and keep them.
func (c Lockers) Hold(ctx context.Context, keysEach int) error {
	prefix := newPrefix()
	// Few large requests at a time, so that what is measured is holds, not queues.
	return each(len(c), max(4, atOnce/keysEach), func(i int) error {
		keys := numberedKeys(prefix, i*keysEach, keysEach)
		if batcher, ok := c[i].(Batcher); ok {
			return batcher.LockAll(ctx, keys)
		}
		for _, key := range keys {
			if _, err := c[i].Lock(ctx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close closes the lockers. One that cannot be closed is left to its lease.
func (c Lockers) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	var closers sync.WaitGroup
	for first := range min(atOnce, len(c)) {
		closers.Go(func() {
			for i := first; i < len(c); i += atOnce {
				if c[i] != nil {
					_ = c[i].Close(ctx)
				}
			}
		})
	}
	closers.Wait()
}
