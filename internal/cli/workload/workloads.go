package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Workload is a number of clients that each repeat one step.
type Workload struct {
	Name    string
	Summary string // of a step
	Clients int

	keys int                // that the clients share
	idle int                // sessions that hold a key and only renew
	step func(*worker) step // nil if the locker cannot do it
}

const (
	batchKeys   = 1000
	poolLimit   = 8
	zipfSkew    = 1.1
	readsPerOne = 19 // write
)

// All lists the workloads.
func All() []Workload {
	return []Workload{
		{Name: "fresh", Summary: "lock and unlock a fresh key", Clients: 64, step: freshKey},
		{Name: "own", Summary: "lock and unlock the client's own key", Clients: 64, step: ownKey},
		{Name: "crowd", Summary: "lock and unlock a fresh key", Clients: 1024, step: freshKey},
		{Name: "single", Summary: "lock and unlock a fresh key", Clients: 1, step: freshKey},
		{Name: "handoff", Summary: "take turns on one key", Clients: 16, keys: 1, step: zipfKey},
		{Name: "zipf", Summary: "lock and unlock one of 10,000 keys, a few of them hot", Clients: 64, keys: 10_000, step: zipfKey},
		{Name: "shared", Summary: "read one of 16 keys, or one time in 20 write it", Clients: 64, keys: 16, step: mostlyReads},
		{Name: "ordered", Summary: "lock two of 64 keys in order, and unlock them", Clients: 64, keys: 64, step: orderedPair},
		{Name: "do", Summary: "open a session, lock two of 10,000 keys, and close it", Clients: 64, keys: 10_000, step: transaction},
		{Name: "nested", Summary: "the same, but lock the second key in a child session", Clients: 64, keys: 10_000, step: nestedTransaction},
		{Name: "pool", Summary: "take and give back one of a pool's 8 permits", Clients: 64, keys: 1, step: permit},
		{Name: "batch", Summary: "lock and unlock 1,000 fresh keys in one request", Clients: 4, step: freshBatch},
		{Name: "queue", Summary: "take turns on one key", Clients: 10_000, keys: 1, step: zipfKey},
		{Name: "sessions", Summary: "lock and unlock a fresh key, beside 100,000 idle holders", Clients: 64, idle: 100_000, step: freshKey},
		{Name: "deadlock", Summary: "deadlock two sessions, and hear the victim's answer", Clients: 1, step: deadlockUnderLoad},
		{Name: "deadlock-loaded", Summary: "the same, while the other clients lock fresh keys", Clients: 65, step: deadlockUnderLoad},
	}
}

// Named finds a workload, by its name in any letter case.
func Named(name string) (Workload, error) {
	all := All()
	i := slices.IndexFunc(all, func(w Workload) bool { return strings.EqualFold(w.Name, strings.TrimSpace(name)) })
	if i >= 0 {
		return all[i], nil
	}
	names := make([]string, len(all))
	for i, w := range all {
		names[i] = w.Name
	}
	return Workload{}, fmt.Errorf("%.40q is not a workload: use %s", name, strings.Join(names, ", "))
}

// Scaled returns the workload with its crowds of waiters and idle sessions
// multiplied by factor, to show how cost grows with size.
func (w Workload) Scaled(factor float64) Workload {
	w.idle = int(float64(w.idle) * factor)
	if w.Name == "queue" {
		w.Clients = max(2, int(float64(w.Clients)*factor))
	}
	return w
}

// pair locks and unlocks a key. It checks the grant with g, unless that is nil.
func (w *worker) pair(ctx context.Context, key string, g *checkedKey) (time.Duration, error) {
	w.began, w.checked = time.Now(), g
	if wrapper, wraps := w.locker.(Wrapper); wraps {
		err := wrapper.With(ctx, key, w.held)
		return w.latency, err
	}
	fence, err := w.locker.Lock(ctx, key)
	if err == nil {
		err = w.whileHeld(fence)
	}
	if err != nil {
		return 0, err
	}
	return w.latency, w.locker.Unlock(ctx, key)
}

func (w *worker) whileHeld(fence uint64) error {
	w.latency = time.Since(w.began)
	if w.checked == nil {
		return nil
	}
	defer w.checked.leave(writer)
	return w.checked.enter(fence)
}

func (w *worker) checkedPair(ctx context.Context, g *checkedKey) (time.Duration, error) {
	return w.pair(ctx, g.key, g)
}

// ownPrefix begins the keys that no other client uses.
func (w *worker) ownPrefix() string { return w.prefix + strconv.Itoa(w.number) + "-" }

func freshKey(w *worker) step {
	prefix, n := []byte(w.ownPrefix()), int64(0)
	prefix = slices.Grow(prefix, 20)
	return func(ctx context.Context) (time.Duration, error) {
		n++
		return w.pair(ctx, string(strconv.AppendInt(prefix, n, 10)), nil)
	}
}

func ownKey(w *worker) step {
	key := w.ownPrefix()
	return func(ctx context.Context) (time.Duration, error) { return w.pair(ctx, key, nil) }
}

func zipfKey(w *worker) step {
	zipf := rand.NewZipf(w.random, zipfSkew, 1, uint64(len(w.checkedKeys)-1))
	return func(ctx context.Context) (time.Duration, error) {
		return w.checkedPair(ctx, &w.checkedKeys[zipf.Uint64()])
	}
}

func mostlyReads(w *worker) step {
	reader, ok := w.locker.(Reader)
	if !ok {
		return nil
	}
	return func(ctx context.Context) (time.Duration, error) {
		g := &w.checkedKeys[w.random.IntN(len(w.checkedKeys))]
		if w.random.IntN(readsPerOne+1) == 0 {
			return w.checkedPair(ctx, g)
		}
		return g.read(ctx, reader)
	}
}

func permit(w *worker) step {
	pooler, ok := w.locker.(Pooler)
	if !ok {
		return nil
	}
	return func(ctx context.Context) (latency time.Duration, err error) {
		began, g := time.Now(), &w.checkedKeys[0]
		err = pooler.WithPermit(ctx, g.key, poolLimit, func() error {
			latency = time.Since(began)
			defer g.leave(1)
			return g.enterPool(poolLimit)
		})
		return latency, err
	}
}

// pickTwo returns two shared keys in the order that all clients keep to.
func (w *worker) pickTwo() (first, second *checkedKey) {
	n := len(w.checkedKeys)
	i := w.random.IntN(n)
	j := (i + 1 + w.random.IntN(n-1)) % n
	return &w.checkedKeys[min(i, j)], &w.checkedKeys[max(i, j)]
}

func (w *worker) lockTwo(ctx context.Context, locker Locker) (first, second *checkedKey, err error) {
	first, second = w.pickTwo()
	err = first.lock(ctx, locker)
	if err == nil {
		err = second.lock(ctx, locker)
	}
	return first, second, err
}

// orderedPair never deadlocks, but makes holders wait, which is what sets a
// deadlock detector to work.
func orderedPair(w *worker) step {
	return func(ctx context.Context) (time.Duration, error) {
		began := time.Now()
		first, second, err := w.lockTwo(ctx, w.locker)
		latency := time.Since(began)
		if err == nil {
			err = second.unlock(ctx, w.locker)
		}
		if err == nil {
			err = first.unlock(ctx, w.locker)
		}
		return latency, err
	}
}

func transaction(w *worker) step {
	transactor, ok := w.locker.(Transactor)
	if !ok {
		return nil
	}
	return func(ctx context.Context) (latency time.Duration, err error) {
		began := time.Now()
		err = transactor.Do(ctx, func(ctx context.Context, locker Locker) error {
			first, second, err := w.lockTwo(ctx, locker)
			if err == nil {
				latency = time.Since(began)
				second.leave(writer)
				first.leave(writer)
			}
			return err
		})
		return latency, err
	}
}

func nestedTransaction(w *worker) step {
	transactor, ok := w.locker.(Transactor)
	if !ok {
		return nil
	}
	var lock func(ctx context.Context, keys ...*checkedKey) error
	lock = func(ctx context.Context, keys ...*checkedKey) error {
		if len(keys) == 0 {
			w.latency = time.Since(w.began)
			return nil
		}
		return transactor.Do(ctx, func(ctx context.Context, locker Locker) error {
			if err := keys[0].lock(ctx, locker); err != nil {
				return err
			}
			defer keys[0].leave(writer)
			return lock(ctx, keys[1:]...)
		})
	}
	return func(ctx context.Context) (time.Duration, error) {
		w.began = time.Now()
		first, second := w.pickTwo()
		err := lock(ctx, first, second)
		return w.latency, err
	}
}

func freshBatch(w *worker) step {
	batcher, ok := w.locker.(Batcher)
	if !ok {
		return nil
	}
	prefix, n := w.ownPrefix(), 0
	return func(ctx context.Context) (time.Duration, error) {
		keys := numberedKeys(prefix, n, batchKeys)
		n += batchKeys
		began := time.Now()
		if err := batcher.LockAll(ctx, keys); err != nil {
			return 0, err
		}
		return time.Since(began), batcher.UnlockAll(ctx, keys)
	}
}
