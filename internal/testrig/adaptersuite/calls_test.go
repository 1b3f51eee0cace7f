package adaptersuite

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestACallBackIntoTheCallersKeyIsFinal(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key := newKey()
		incident := finalDeadlock(t, key, serve(t, billing, holding(billing, key, nothing)))
		named := func(s wire.Step) bool {
			return s.Via == wire.ViaCall && strings.Contains(strings.ToLower(s.What), "/charge") && !strings.Contains(s.What, "secret")
		}
		if !slices.ContainsFunc(incident.Cycle, named) {
			t.Fatalf("no step names the call without its query: %+v", incident.Cycle)
		}
	})
}

func TestAVictimsCallEndsThoughItsContextCannot(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key := newKey()
		call := serve(t, billing, holding(billing, key, nothing))
		finalDeadlock(t, key, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), testenv.Patience)
			defer cancel()
			defer func() { testenv.Check(t, ctx.Err()) }()
			return call(ctx)
		})
	})
}

func TestAChainRunsThroughAServiceThatTakesNoLock(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key := newKey()
		finalDeadlock(t, key, serve(t, billing, serve(t, orders, holding(orders, key, nothing))))
	})
}

func TestOppositeOrdersAcrossServicesCostOneRerun(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		order, invoice := newKey(), newKey()
		var runs atomic.Int32
		var bothHold sync.WaitGroup
		bothHold.Add(2)
		together := func(call work) work {
			return func(ctx context.Context) error {
				if runs.Add(1) <= 2 {
					bothHold.Done()
					bothHold.Wait()
				}
				return call(ctx)
			}
		}
		charge := serve(t, billing, holding(billing, invoice, nothing))
		refund := serve(t, orders, holding(orders, order, nothing))
		placed := later(patient(t), holding(orders, order, together(charge)))
		refunded := later(patient(t), holding(billing, invoice, together(refund)))
		testenv.Check(t, <-placed, <-refunded)
		if runs.Load() != 3 {
			t.Fatalf("%d runs, want one each and a rerun", runs.Load())
		}
	})
}

func TestACallThatWasGivenUpIsNoWait(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key, givenUp, served := newKey(), make(chan struct{}), make(chan error, 1)
		var giveUp context.CancelFunc
		call := serve(t, billing, func(ctx context.Context) error {
			testenv.Eventually(t, "the wait is declared", func() bool { return len(waitsOfHolder(t, key)) > 0 })
			giveUp()
			<-givenUp
			// Only the caller's end says that it is over.
			testenv.Eventually(t, "the wait is withdrawn", func() bool { return len(waitsOfHolder(t, key)) == 0 })
			served <- holding(billing, key, nothing)(context.WithoutCancel(ctx))
			return nil
		})
		noVictim(t, key, func(ctx context.Context, meanwhile func()) {
			ctx, giveUp = context.WithCancel(ctx)
			if call(ctx) == nil {
				t.Error("the call was answered")
			}
			close(givenUp)
			meanwhile()
		})
		testenv.Check(t, <-served)
	})
}

func TestWorkThatAHandlerLeavesBehindIsNoWait(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key, served := newKey(), make(chan (<-chan error), 1)
		call := serve(t, billing, func(ctx context.Context) error {
			served <- later(context.WithoutCancel(ctx), holding(billing, key, nothing))
			return nil
		})
		noVictim(t, key, func(ctx context.Context, meanwhile func()) {
			testenv.Check(t, call(ctx))
			meanwhile()
		})
		testenv.Check(t, <-<-served)
	})
}

func TestACallOnAnotherGoroutineCostsAVictimOnlyUnderAwait(t *testing.T) {
	eachWay(t, func(t *testing.T, serve way) {
		key := newKey()
		call := serve(t, billing, holding(billing, key, nothing))
		var abandoned <-chan error
		noVictim(t, key, func(ctx context.Context, meanwhile func()) {
			abandoned = later(ctx, call)
			meanwhile()
		})
		// It is cancelled as it is answered. net/http may then close its connection with
		// that cause, though the next request has already taken it from the pool.
		<-abandoned
		finalDeadlock(t, key, func(ctx context.Context) error {
			answer := later(ctx, call)
			return client.Await(ctx, func() error { return <-answer })
		})
	})
}

func waitsOfHolder(t *testing.T, key string) []wire.DeclaredWait {
	page, err := operator.Locks(t.Context(), wire.LockQuery{Key: key})
	testenv.Check(t, err)
	session, err := operator.Session(t.Context(), page.Locks[0].Holders[0].Session)
	testenv.Check(t, err)
	return session.Awaits
}
