package clientsuite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// awaited runs the steps on goroutines, and waits for them with Await.
func awaited(steps ...step) step {
	return func(ctx context.Context) error {
		group, groupCtx := errgroup.WithContext(ctx)
		for _, each := range steps {
			group.Go(func() error { return each(groupCtx) })
		}
		return client.Await(ctx, group.Wait)
	}
}

// suspicion returns the suspected deadlock on key, or nil.
func suspicion(t *testing.T, key string) *wire.Stuck {
	for _, stuck := range must(cluster.Client.Stuck(t.Context()))(t) {
		if stuck.Suspected && slices.Contains(stuck.Keys, key) {
			return &stuck
		}
	}
	return nil
}

func awaitSuspicion(t *testing.T, key string) (stuck *wire.Stuck) {
	t.Helper()
	testenv.Eventually(t, "a deadlock is suspected", func() bool {
		stuck = suspicion(t, key)
		return stuck != nil
	})
	return stuck
}

func TestAParentThatAwaitsGoroutinesThatLockLosesOne(t *testing.T) {
	c, other, a, b := connect(t, cluster.URLs[0]), connect(t, cluster.URLs[1]), newKey(), newKey()
	wantRuns(t, collide(t,
		party{c, a, awaited(touch(c, b), touch(c, newKey()))},
		party{other, b, beneath(other, 3, awaited(awaited(beneath(other, 1, awaited(touch(other, a))))))}), "[1 2]")
}

func TestAwaitingAGoroutineThatNeedsTheParentsKeyIsFinal(t *testing.T) {
	c, key, runs := cluster.Client, newKey(), 0
	wantFinal(t, holding(patient(t), c, key, func(ctx context.Context) error {
		runs++
		wantFinal(t, awaited(touch(c, key))(ctx))
		return nil
	}))
	wantRuns(t, fmt.Sprint(runs), "1")
	wantState(t, key, "")
}

func TestWithoutAwaitADeadlockIsSuspectedAndTheLineToAddBreaksIt(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	wantFinal(t, holding(patient(t), c, key, func(ctx context.Context) error {
		var group errgroup.Group
		began := time.Now()
		group.Go(func() error { return touch(c, key)(ctx) })
		if cure := awaitSuspicion(t, key).Cure; !strings.Contains(cure, "client.Await(ctx, group.Wait)") {
			t.Errorf("the cure is %q", cure)
		}
		t.Logf("suspected after %v", time.Since(began))
		check(t, ctx.Err())
		return client.Await(ctx, group.Wait)
	}))
	testenv.Eventually(t, "the suspicion ends", func() bool { return suspicion(t, key) == nil })
}

func TestAwaitInsideAnInnerDoTakesTheContextThatTheCureNames(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	wantFinal(t, holding(patient(t), c, key, func(given context.Context) error {
		var group errgroup.Group
		group.Go(func() error { return touch(c, key)(given) })
		return holding(given, c, newKey(), func(context.Context) error {
			if cure := awaitSuspicion(t, key).Cure; !strings.Contains(cure, "the context that the work was given") {
				t.Errorf("the cure is %q", cure)
			}
			return client.Await(given, group.Wait)
		})
	}))
}

func TestAStarterThatLocksOnlyLaterIsStillSeenToWait(t *testing.T) {
	t.Parallel()
	ctx, c, mine, theirs, rival := patient(t), cluster.Client, newKey(), newKey(), sessionOn(t, 1)
	must(rival.Lock(ctx, theirs))(t)
	check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		done := later(func() error { return touch(c, theirs)(ctx) })
		time.Sleep(200 * time.Millisecond) // past the first look at the wait
		must(s.Lock(ctx, mine))(t)
		lockLater(t.Context(), rival, mine)
		awaitSuspicion(t, mine)
		check(t, rival.Close(ctx))
		return <-done
	}))
}

func TestBackgroundWorkThatWaitsLongForItsStartersKeyIsNoVictimAndIsNotLetIn(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	c, key, runs := connect(t, cluster.URLs...), newKey(), 0
	var background []<-chan error
	start := func(ctx context.Context) {
		background = append(background, later(func() error { return touch(c, key)(ctx) }))
	}
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		runs++
		must(s.Lock(ctx, key))(t)
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), testenv.Patience)
		defer cancel()
		start(bounded)
		start(context.WithoutCancel(ctx))
		start(client.Detach(ctx))
		// An Await for other goroutines is none for these.
		check(t, client.Await(ctx, func() error { awaitSuspicion(t, key); return nil }))
		start(ctx)
		time.Sleep(ttl) // so that the wait outlasts a lease
		awaitState(t, key, "exclusive"+strings.Repeat(" | exclusive", len(background)))
		check(t, s.Unlock(ctx, key))
		for _, done := range background {
			check(t, <-done)
		}
		return nil
	}, client.WithTTL(ttl)))
	wantRuns(t, fmt.Sprint(runs), "1")
}

func TestAnAwaitThatIsOverOrOnAnotherGoroutineCostsNobody(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		gate := make(chan struct{})
		done := later(func() error {
			return awaited(beneath(c, 1, func(ctx context.Context) error { <-gate; return touch(c, key)(ctx) }))(ctx)
		})
		must(s.Lock(ctx, key))(t)
		check(t, client.Await(ctx, func() error { time.Sleep(50 * time.Millisecond); return nil }))
		close(gate)
		awaitSuspicion(t, key)
		check(t, s.Unlock(ctx, key))
		return <-done
	}))
}

func TestManyGoroutinesAreOneDeclaredWait(t *testing.T) {
	c, key := cluster.Client, newKey()
	steps := slices.Repeat([]step{touch(c, key)}, wire.MaxAwaits+1)
	wantFinal(t, holding(patient(t), c, key, awaited(steps...)))
	awaitState(t, key, "")
}

func TestSessionsAndTermsTakePart(t *testing.T) {
	ctx, c, key := patient(t), cluster.Client, newKey()
	wantFinal(t, holding(ctx, c, key, func(ctx context.Context) error { return errOf(c.Campaign(ctx, key, "me")) }))

	term := must(c.Campaign(ctx, key, "me"))(t)
	wantFinal(t, awaited(touch(c, key))(term.Context()))
	wantErr(t, context.Cause(term.Context()), client.ErrDeadlock)
	check(t, term.Resign(ctx))
}
