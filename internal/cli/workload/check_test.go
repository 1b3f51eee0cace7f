package workload

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/lib/sleep"
)

// mutexes is a lock service in memory, with faults to plant.
type mutexes struct {
	keys   sync.Map // to *sync.RWMutex
	fence  atomic.Uint64
	grants atomic.Int64

	openAfter     int64 // grants, after which it excludes nobody; 0 is never
	repeatsFences bool
	readersBarge  bool
}

func (m *mutexes) Open(context.Context, int) (Locker, error) {
	return &mutexLocker{m, map[string]func(){}}, nil
}

func (m *mutexes) Close() error { return nil }

type mutexLocker struct {
	*mutexes
	unlocks map[string]func()
}

func (l *mutexLocker) take(ctx context.Context, key string, try func(*sync.RWMutex) bool, unlock func(*sync.RWMutex)) error {
	entry, _ := l.keys.LoadOrStore(key, new(sync.RWMutex))
	mu := entry.(*sync.RWMutex)
	for !try(mu) {
		if sleep.For(ctx, 50*time.Microsecond); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	l.unlocks[key] = func() { unlock(mu) }
	return nil
}

func (l *mutexLocker) Lock(ctx context.Context, key string) (uint64, error) {
	if l.openAfter != 0 && l.grants.Add(1) > l.openAfter {
		return 0, nil
	}
	err := l.take(ctx, key, (*sync.RWMutex).TryLock, (*sync.RWMutex).Unlock)
	if l.repeatsFences {
		return 7, err
	}
	return l.fence.Add(1), err
}

func (l *mutexLocker) RLock(ctx context.Context, key string) error {
	if l.readersBarge {
		return nil
	}
	return l.take(ctx, key, (*sync.RWMutex).TryRLock, (*sync.RWMutex).RUnlock)
}

func (l *mutexLocker) Unlock(_ context.Context, key string) error {
	if unlock := l.unlocks[key]; unlock != nil {
		delete(l.unlocks, key)
		unlock()
	}
	return nil
}

func (l *mutexLocker) RUnlock(ctx context.Context, key string) error { return l.Unlock(ctx, key) }
func (l *mutexLocker) Close(context.Context) error                   { return nil }

// WithPermit lets everybody in.
func (l *mutexLocker) WithPermit(_ context.Context, _ string, _ int, held func() error) error {
	return held()
}

func named(t *testing.T, name string) Workload {
	t.Helper()
	w, err := Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	for _, c := range []struct {
		fault, workload, want string
		system                *mutexes
	}{
		{"stops excluding mid-run", "handoff", "another client held it", &mutexes{openAfter: 100}},
		{"stops excluding mid-run", "ordered", "another client held it", &mutexes{openAfter: 100}},
		{"repeats fences", "fresh", "fence 7 after fence 7", &mutexes{repeatsFences: true}},
		{"lets readers past a writer", "shared", "held it", &mutexes{readersBarge: true}},
		{"counts no permits", "pool", "held a permit", new(mutexes)},
		{"grants both sides", "deadlock", "both sides", &mutexes{openAfter: 4}},
	} {
		t.Run(c.workload+" "+c.fault, func(t *testing.T) {
			_, err := named(t, c.workload).Run(t.Context(), c.system, time.Minute, nil)
			if !errors.Is(err, ErrUnsafe) || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want ErrUnsafe with %q", err, c.want)
			}
		})
	}
}

func TestSoundLocksPass(t *testing.T) {
	for _, name := range []string{"fresh", "handoff", "shared", "ordered"} {
		result, err := named(t, name).Run(t.Context(), new(mutexes), 20*time.Millisecond, nil)
		if err != nil || result.Steps == 0 || result.P99 < result.Median {
			t.Errorf("%s: %+v, %v", name, result, err)
		}
	}
}

func TestWorkloadThatNeedsMoreIsUnsupported(t *testing.T) {
	if _, err := named(t, " Batch ").Run(t.Context(), new(mutexes), time.Minute, nil); !errors.Is(err, ErrUnsupported) {
		t.Fatalf("got %v", err)
	}
}
