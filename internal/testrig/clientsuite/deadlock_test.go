package clientsuite

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// lose makes victim lose a deadlock while it holds a key. It returns that key,
// the victim's error, and the result of the survivor's wait for the key.
func lose(t *testing.T, ctx context.Context, victim *client.Session) (held string, survived <-chan error, err error) {
	survivor, held, other := sessionOn(t, 2, client.WithPriority(1)), newKey(), newKey()
	must(victim.Lock(ctx, held))(t)
	must(survivor.Lock(ctx, other))(t)
	survived = lockLater(t.Context(), survivor, held)
	return held, survived, errOf(victim.Lock(ctx, other))
}

func TestVictimKeepsItsLocksAndContextToUndoItsWork(t *testing.T) {
	ctx, victim := t.Context(), sessionOn(t, 0)
	held, survived, err := lose(t, ctx, victim)
	lost, ok := errors.AsType[*client.DeadlockError](err)
	if !ok || !errors.Is(err, client.ErrDeadlock) || errors.Is(err, client.ErrAborted) || lost.Incident.Victim != victim.ID() {
		t.Fatalf("got %v", err)
	}
	check(t, victim.Err())
	wantState(t, held, "exclusive | exclusive")
	wantErr(t, errOf(victim.Lock(ctx, newKey())), client.ErrAborted)
	check(t, victim.Unlock(ctx, held))
	check(t, <-survived)

	c := cluster.Client
	if got := must(c.Deadlock(ctx, lost.Incident.ID))(t); got.Victim != victim.ID() {
		t.Errorf("the history has %+v", got)
	}
	if page := must(c.Deadlocks(ctx, client.DeadlockQuery{Pattern: lost.Incident.Pattern, Limit: 1}))(t); len(page.Deadlocks) != 1 {
		t.Errorf("the page has %+v", page)
	}
	if !slices.ContainsFunc(must(c.Patterns(ctx))(t), func(p wire.Pattern) bool { return p.Pattern == lost.Incident.Pattern }) {
		t.Error("the pattern is not listed")
	}
}

func TestVictimThatReleasesAtOnceLosesItsContext(t *testing.T) {
	victim := sessionOn(t, 0, client.WithReleaseOnDeadlock())
	_, survived, err := lose(t, t.Context(), victim)
	wantErr(t, err, client.ErrDeadlock)
	wantErr(t, victim.Err(), client.ErrDeadlock)
	check(t, <-survived)
}

func TestDoRerunsAVictimWithItsAge(t *testing.T) {
	var ages []wire.Instant
	check(t, cluster.Client.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		ages = append(ages, must(cluster.Client.Session(ctx, s.ID()))(t).StartedAt)
		if len(ages) == 3 {
			return nil
		}
		_, _, err := lose(t, ctx, s)
		return err
	}))
	if len(ages) != 3 || ages[0] != ages[2] {
		t.Fatalf("the attempts started at %v", ages)
	}
}

func TestDoRerunsTheVictimOfADeadlockOutside(t *testing.T) {
	ctx, key, c := t.Context(), newKey(), cluster.Client
	survivor, attempts := sessionOn(t, 1, client.WithPriority(1)), 0
	check(t, c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if attempts++; attempts > 1 {
			return nil
		}
		id := strings.TrimPrefix(s.Tag(), client.TagPrefix)
		must(s.Lock(ctx, key))(t)
		lockLater(t.Context(), survivor, key)
		report := wire.SourceReport{CanCancel: true, Waits: []wire.SourceWait{{ID: key, Waiter: id, Blocker: survivor.ID(), Resource: "a row"}}}
		testenv.Eventually(t, "the query is cancelled", func() bool { return len(must(c.Report(ctx, "db 1/a+b", report))(t).Cancel) > 0 })
		return errors.New("the query was cancelled")
	}))
	must(c.Report(ctx, "db 1/a+b", wire.SourceReport{}))(t)
	if attempts != 2 {
		t.Fatalf("%d attempts", attempts)
	}
}

func TestExhaustedPoolLosesExactlyOne(t *testing.T) {
	const limit = 10
	pool := newKey()
	var victims atomic.Int64
	var holding sync.WaitGroup
	holding.Add(limit)
	var group errgroup.Group
	for i := range limit {
		c, arrive := connect(t, cluster.URLs[i%3]), sync.OnceFunc(holding.Done)
		s := must(c.NewSession(t.Context()))(t)
		group.Go(func() error {
			defer s.Close(t.Context())
			_, err := s.Permit(t.Context(), pool, limit, 1)
			arrive()
			if holding.Wait(); err == nil {
				_, err = s.Permit(t.Context(), pool, limit, 2)
			}
			if errors.Is(err, client.ErrDeadlock) {
				victims.Add(1)
				return nil
			}
			return err
		})
	}
	check(t, group.Wait())
	if n := victims.Load(); n != 1 {
		t.Fatalf("%d victims", n)
	}
}

func TestDoReleasesOnFailureAndPanic(t *testing.T) {
	key, failure := newKey(), errors.New("no funds")
	wantErr(t, cluster.Client.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		return failure
	}), failure)
	wantState(t, key, "")

	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		wantState(t, key, "")
	}()
	_ = cluster.Client.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		panic("a bug")
	})
}

func TestDoTellsOfAnOperatorsAbortAndDoesNotRerun(t *testing.T) {
	attempts := 0
	err := connect(t, cluster.URLs...).Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		attempts++
		check(t, cluster.Client.Abort(t.Context(), s.ID(), "enough", true)) // ctx may end before the answer comes
		<-ctx.Done()
		return nil
	}, client.WithTTL(3*time.Second))
	if !errors.Is(err, client.ErrAborted) || errors.Is(err, client.ErrDeadlock) || attempts != 1 {
		t.Fatalf("got %v after %d attempts", err, attempts)
	}
}

func TestEventsResumeOnAnotherNode(t *testing.T) {
	incident := func() string {
		victim := sessionOn(t, 0)
		_, _, err := lose(t, t.Context(), victim)
		lost, ok := errors.AsType[*client.DeadlockError](err)
		if !ok {
			t.Fatal(err)
		}
		return lost.Incident.ID
	}
	proxied := newProxy(t, cluster.URLs[0])
	want := []string{incident()}
	for event, err := range connect(t, proxied.url, cluster.URLs[1]).Events(t.Context(), "0") {
		check(t, err)
		switch {
		case event.Deadlock == nil || len(want) == 1 && event.Deadlock.ID != want[0]:
		case len(want) == 1:
			proxied.cut()
			want = append(want, incident())
		case event.Deadlock.ID != want[1]:
			t.Fatalf("got incident %s after %s, want %s", event.Deadlock.ID, want[0], want[1])
		default:
			return
		}
	}
}
