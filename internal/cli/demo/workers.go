package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/sleep"
)

// The demo is slow enough for a person to follow.
const (
	betweenDeadlocks = 2500 * time.Millisecond
	// thinkTime separates the waits of a cycle, so that the dashboard shows it forming.
	thinkTime = 500 * time.Millisecond

	poolKey     = "pool/database"
	poolLimit   = 3
	poolClients = 6
	pageClients = 4
)

// workers is the bank at work.
type workers struct {
	*bank
	nodes    []*client.Client
	services []*service // two
	narrator *narrator
	jobs     atomic.Int64
	moves    atomic.Int64
	audits   atomic.Int64
}

// run works until ctx ends or something goes wrong.
func (w *workers) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	repeat := func(rest time.Duration, job func(ctx context.Context, round int) error) {
		group.Go(func() error {
			for round := 0; ctx.Err() == nil; round++ {
				if err := job(ctx, round); err != nil && !expected(ctx, err) {
					return err
				}
				sleep.For(ctx, rest)
			}
			return nil
		})
	}
	repeat(betweenDeadlocks, func(ctx context.Context, round int) error {
		if round%4 == 1 {
			return w.deadlockServices(ctx)
		}
		return w.deadlockTransfers(ctx, round)
	})
	repeat(3*time.Second, w.auditor)
	for i := range poolClients {
		repeat(0, func(ctx context.Context, _ int) error { return w.statement(ctx, i) })
	}
	for i := range pageClients {
		repeat(200*time.Millisecond, func(ctx context.Context, _ int) error { return w.priceList(ctx, i) })
	}
	return group.Wait()
}

// expected reports whether a job failed only because the demo is ending, or
// because a visitor aborted or closed its session.
func expected(ctx context.Context, err error) bool {
	return errors.Is(err, ctx.Err()) || errors.Is(err, client.ErrAborted) || errors.Is(err, client.ErrSessionGone) || errors.Is(err, errCheckFailed)
}

// do runs a job as a session of one of the nodes.
func (w *workers) do(ctx context.Context, node int, name string, job func(context.Context, *client.Session) error) error {
	return w.nodes[node%len(w.nodes)].Do(ctx, job, client.WithName(name), client.WithLabels(map[string]string{"app": "bank"}))
}

func (w *workers) newName(kind string) string { return fmt.Sprintf("%s-%d", kind, w.jobs.Add(1)) }

// transfer is one of the moves that deadlock.
type transfer struct {
	kind     string
	from, to *account
}

// deadlockTransfers starts moves that lock the same accounts in opposite orders, each on
// its own node: a payment and its refund, or now and then a ring of three gifts.
func (w *workers) deadlockTransfers(ctx context.Context, round int) error {
	some, shop := rand.Perm(customers), w.shops[rand.IntN(shops)]
	a, b, c := w.customers[some[0]], w.customers[some[1]], w.customers[some[2]]
	transfers := []transfer{{"payment", a, shop}, {"refund", shop, a}}
	if round%4 == 2 {
		transfers = []transfer{{"gift", a, b}, {"gift", b, c}, {"gift", c, a}}
	}
	rand.Shuffle(len(transfers), func(i, j int) { transfers[i], transfers[j] = transfers[j], transfers[i] })

	var group errgroup.Group
	act := &act{narrator: w.narrator}
	for i, l := range transfers {
		think := act.pause(ctx, i)
		group.Go(func() error {
			return w.do(ctx, round+i, w.newName(l.kind), func(ctx context.Context, s *client.Session) error {
				err := move(ctx, s, l.from, l.to, 1+rand.Int64N(50), think, act.tell)
				if err == nil {
					w.moves.Add(1)
				}
				return err
			})
		})
	}
	return group.Wait()
}

// deadlockServices has each service review one customer, and call the other as it does.
func (w *workers) deadlockServices(ctx context.Context) error {
	customer := strconv.Itoa(1 + rand.IntN(customers))
	var group errgroup.Group
	act := &act{narrator: w.narrator}
	for i, here := range w.services {
		think := act.pause(ctx, i)
		group.Go(func() error {
			return here.locks.Do(ctx, func(ctx context.Context, s *client.Session) error {
				err := here.review(ctx, s, w.services[1-i], customer, think)
				act.tell(err)
				return err
			}, client.WithName(w.newName(here.name+"-review")))
		})
	}
	return group.Wait()
}

// act times one deadlock.
type act struct {
	narrator    *narrator
	lastRequest atomic.Pointer[time.Time]
}

// pause returns what a party does between its two locks. A rerun does not pause, so it gets through.
func (s *act) pause(ctx context.Context, party int) func() {
	return sync.OnceFunc(func() {
		sleep.For(ctx, thinkTime*time.Duration(party+1))
		s.lastRequest.Store(new(time.Now()))
	})
}

// tell narrates the deadlock that err tells of, if any.
func (s *act) tell(err error) {
	if lost, ok := errors.AsType[*client.DeadlockError](err); ok {
		s.narrator.deadlock(lost.Incident, time.Since(*s.lastRequest.Load()))
	}
}

func (w *workers) auditor(ctx context.Context, node int) error {
	sleep.For(ctx, thinkTime/2) // so that the first audit finds the bank at work
	err := w.do(ctx, node, w.newName("audit"), w.audit)
	if err == nil {
		w.audits.Add(1)
	}
	return err
}

// statement queues for one of the few database connections.
func (w *workers) statement(ctx context.Context, worker int) error {
	return w.do(ctx, worker, fmt.Sprintf("statements-%d", worker+1), func(ctx context.Context, s *client.Session) error {
		_, err := s.Permit(ctx, poolKey, poolLimit, 1)
		sleep.For(ctx, time.Second+rand.N(2*time.Second))
		return err
	})
}

// priceList reads the price list or, as the first worker, rewrites it.
func (w *workers) priceList(ctx context.Context, worker int) error {
	name, claim := fmt.Sprintf("storefront-%d", worker), client.Shared("price-list")
	if worker == 0 {
		name, claim = "repricer", client.Exclusive("price-list")
	}
	return w.do(ctx, worker, name, func(ctx context.Context, s *client.Session) error {
		_, err := s.Acquire(ctx, client.Forever, claim)
		sleep.For(ctx, time.Second+rand.N(time.Second))
		return err
	})
}
