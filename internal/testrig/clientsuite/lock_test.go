package clientsuite

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func TestLockExcludesAndFencesRise(t *testing.T) {
	ctx, key, alice, bob := t.Context(), newKey(), sessionOn(t, 0), sessionOn(t, 1)
	first := must(alice.Lock(ctx, key))(t)
	if again := must(alice.Lock(ctx, key))(t); again != first {
		t.Errorf("locking again gave fence %d, not %d", again, first)
	}
	wantErr(t, errOf(bob.TryLock(ctx, key)), client.ErrBusy)
	wantErr(t, errOf(bob.Acquire(ctx, 20*time.Millisecond, client.Shared(key))), client.ErrBusy)
	waiting := lockLater(ctx, bob, key)
	awaitState(t, key, "exclusive | exclusive")
	check(t, errors.Join(alice.Unlock(ctx, key), alice.Unlock(ctx, key)))
	check(t, <-waiting)
	if second := must(bob.Lock(ctx, key))(t); second <= first {
		t.Errorf("fence %d came after %d", second, first)
	}
}

func TestUpgradeAndDowngrade(t *testing.T) {
	ctx, key, alice, bob := t.Context(), newKey(), sessionOn(t, 0), sessionOn(t, 1)
	must(alice.RLock(ctx, key))(t)
	must(alice.Lock(ctx, key))(t)
	wantErr(t, errOf(bob.TryRLock(ctx, key)), client.ErrBusy)
	check(t, alice.Downgrade(ctx, key))
	must(bob.RLock(ctx, key))(t)
	wantState(t, key, "shared shared")
}

func TestPermitsAreCountedInAll(t *testing.T) {
	ctx, pool, alice, bob := t.Context(), newKey(), sessionOn(t, 0), sessionOn(t, 1)
	must(alice.Permit(ctx, pool, 3, 2))(t)
	must(alice.Permit(ctx, pool, 3, 3))(t)
	wantErr(t, errOf(bob.Acquire(ctx, 0, client.Permits(pool, 3, 1))), client.ErrBusy)
	check(t, alice.KeepPermits(ctx, pool, 1))
	must(bob.Permit(ctx, pool, 3, 2))(t)
	check(t, alice.KeepPermits(ctx, pool, 0))
	wantState(t, pool, "permit++")
}

func TestCancelledAcquireKeepsOnlyWhatWasHeld(t *testing.T) {
	ctx, alice, bob := t.Context(), sessionOn(t, 0), sessionOn(t, 1)
	kept, upgraded, pool, blocked := newKey(), newKey(), newKey(), newKey()
	must(alice.Acquire(ctx, 0, client.Exclusive(kept), client.Shared(upgraded), client.Permits(pool, 5, 1)))(t)
	must(bob.Lock(ctx, blocked))(t)

	wait, cancel := context.WithCancel(ctx)
	waiting := later(func() error {
		return errOf(alice.Acquire(wait, client.Forever,
			client.Exclusive(kept), client.Exclusive(upgraded), client.Permits(pool, 5, 3), client.Exclusive(blocked)))
	})
	awaitState(t, blocked, "exclusive | exclusive")
	cancel()
	wantErr(t, <-waiting, context.Canceled)
	must(alice.Lock(ctx, newKey()))(t) // which comes after the undoing
	for key, want := range map[string]string{kept: "exclusive", upgraded: "shared", pool: "permit+", blocked: "exclusive"} {
		wantState(t, key, want)
	}
}

func TestCancelRacingAGrantLeavesNoHold(t *testing.T) {
	alice, other := sessionOn(t, 0), newKey()
	cancelled := 0
	for limit := time.Millisecond; cancelled < 100; {
		key := newKey()
		ctx, cancel := context.WithTimeout(t.Context(), rand.N(limit))
		if _, err := alice.Lock(ctx, key); err == nil {
			check(t, alice.Unlock(t.Context(), key))
			limit -= limit / 8
		} else {
			wantErr(t, err, context.DeadlineExceeded)
			limit += limit / 8
			cancelled++
		}
		cancel()
	}
	must(alice.Lock(t.Context(), other))(t)
	if info := must(cluster.Client.Session(t.Context(), alice.ID()))(t); info.LockCount != 1 {
		t.Fatalf("the session holds %+v", info.Locks)
	}
}

func TestOneAcquireAtATimeButReleaseAndCloseWorkDuringIt(t *testing.T) {
	ctx, held, key, alice, bob := t.Context(), newKey(), newKey(), sessionOn(t, 0), sessionOn(t, 1)
	must(alice.Lock(ctx, key))(t)
	must(bob.Lock(ctx, held))(t)
	waiting := lockLater(ctx, bob, key)
	awaitState(t, key, "exclusive | exclusive")
	wantCode(t, errOf(bob.Lock(ctx, newKey())), wire.CodeAlreadyWaiting)
	check(t, bob.Unlock(ctx, held))
	wantState(t, held, "")
	check(t, bob.Close(ctx))
	wantErr(t, <-waiting, client.ErrSessionGone)
	wantErr(t, bob.Err(), client.ErrClosed)
	wantState(t, key, "exclusive")
	check(t, bob.Close(ctx))
}

func TestBadInputIsRefusedAndLosesNothing(t *testing.T) {
	ctx, pool, alice := t.Context(), newKey(), sessionOn(t, 0)
	must(alice.Permit(ctx, pool, 2, 1))(t)
	for _, err := range []error{
		errOf(alice.Lock(ctx, "")),
		errOf(alice.Lock(ctx, "\xff")),
		errOf(alice.Lock(ctx, strings.Repeat("k", wire.MaxKeyBytes+1))),
		errOf(alice.LockAll(ctx)),
		errOf(alice.Permit(ctx, pool, -1, 1)),
		errOf(alice.Permit(ctx, pool, 2, 3)),
		errOf(alice.Lock(ctx, pool)),
		alice.Downgrade(ctx, pool),
		alice.KeepPermits(ctx, pool, -1),
		errOf(cluster.Client.NewSession(ctx, client.WithTTL(time.Millisecond))),
		errOf(cluster.Client.Join(ctx, "nonsense")),
		cluster.Client.Abort(ctx, " ", "", false),
	} {
		wantCode(t, err, wire.CodeInvalid)
	}
	wantCode(t, errOf(alice.LockAll(ctx, longKeys(3000)...)), wire.CodeTooLarge)
	check(t, alice.Err())
	wantState(t, pool, "permit+")
}

func longKeys(n int) []string {
	keys, prefix := make([]string, n), newKey()+strings.Repeat("/", 1000)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

func TestLargeCallsMadeTogetherAreSplitIntoMessages(t *testing.T) {
	c := connect(t, cluster.URLs[0])
	var group errgroup.Group
	for range 3 {
		s, keys := must(c.NewSession(t.Context()))(t), longKeys(1100)
		group.Go(func() error {
			if _, err := s.LockAll(t.Context(), keys...); err != nil {
				return err
			}
			return s.Unlock(t.Context(), keys...)
		})
	}
	check(t, group.Wait())
}

func TestClosingTheClientReleasesItsLocks(t *testing.T) {
	ctx, key, c := t.Context(), newKey(), connect(t, cluster.URLs[0])
	s := must(c.NewSession(ctx, client.WithTTL(time.Hour)))(t)
	must(s.Lock(ctx, key))(t)
	check(t, c.Close())
	<-s.Done()
	awaitState(t, key, "")
	wantErr(t, errOf(s.Lock(ctx, key)), client.ErrClosed)
	wantErr(t, errOf(c.NewSession(ctx)), client.ErrClosed)
	wantErr(t, errOf(c.Cluster(ctx)), client.ErrClosed)
}

func BenchmarkLockUnlock(b *testing.B) {
	c := connect(b, cluster.URLs[0])
	b.ReportAllocs()
	b.SetParallelism(256)
	b.RunParallel(func(pb *testing.PB) {
		ctx, key := context.Background(), newKey()
		s, err := c.NewSession(ctx)
		for err == nil && pb.Next() {
			if _, err = s.Lock(ctx, key); err == nil {
				err = s.Unlock(ctx, key)
			}
		}
		if err != nil {
			b.Error(err)
		}
	})
}

func BenchmarkDo(b *testing.B) {
	c := connect(b, cluster.URLs[0])
	b.ReportAllocs()
	b.SetParallelism(256)
	b.RunParallel(func(pb *testing.PB) {
		key := newKey()
		work := func(ctx context.Context, s *client.Session) error { return errOf(s.Lock(ctx, key)) }
		for pb.Next() {
			if err := c.Do(context.Background(), work); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
