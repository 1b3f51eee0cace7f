package clientsuite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// secured starts three nodes that know three services' tokens. It returns them,
// and a function that gives a service a client of one.
func secured(t testing.TB) (nodes []*daemon.Daemon, as func(service string, node int) *client.Client) {
	secret := func(service string) string { return strings.Repeat(service, 8) }
	nodes = daemontest.Start(t, 3, func(cfg *daemon.Config) {
		for _, service := range []string{"orders", "billing", "stock"} {
			cfg.Tokens = append(cfg.Tokens, api.Token{Name: service, Role: api.Client, Secret: secret(service)})
		}
	})
	return nodes, func(service string, node int) *client.Client {
		urls := daemontest.URLs(nodes)
		c := must(client.New(client.Config{Addrs: append(urls[node:], urls[:node]...), Token: secret(service)}))(t)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
}

func listen(t testing.TB, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// service starts an HTTP server whose handler takes one step.
func service(t testing.TB, c *client.Client, handle step) (url string) {
	return listen(t, c.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(r.Context()); err != nil {
			http.Error(w, "it failed", http.StatusInternalServerError)
		}
	})))
}

// get calls a service, and tells no more of a failure than that there was one.
func get(c *client.Client, url string, header ...string) step {
	caller := &http.Client{}
	if c != nil {
		caller.Transport = c.Transport(http.DefaultTransport)
	}
	return func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"/charge?card=secret", nil) // the URL is a server's
		for i := 0; i < len(header); i += 2 {
			request.Header.Add(header[i], header[i+1])
		}
		response, err := caller.Do(request)
		if err == nil {
			defer response.Body.Close()
			_, err = io.ReadAll(response.Body)
		}
		if err != nil || response.StatusCode != http.StatusOK {
			return errors.New("the call failed")
		}
		return nil
	}
}

func TestACallThatNeedsTheCallersKeyIsAFinalDeadlockOnce(t *testing.T) {
	_, as := secured(t)
	orders, billing, runs := as("orders", 0), as("billing", 1), 0
	charge := get(orders, service(t, billing, touch(billing, "account")))
	err := holding(patient(t), orders, "account", func(ctx context.Context) error {
		runs++
		return charge(ctx)
	})
	wantFinal(t, err)
	wantRuns(t, fmt.Sprint(runs), "1")
	lost, _ := errors.AsType[*client.DeadlockError](err)
	if call := lost.Incident.Cycle[0]; call.Via != wire.ViaCall || !strings.HasPrefix(call.What, "GET ") || !strings.HasSuffix(call.What, "/charge") {
		t.Errorf("the call is told as %+v", call)
	}
	var incidents []*wire.Incident
	testenv.Eventually(t, "the history has it", func() bool {
		incidents = must(orders.Deadlocks(t.Context(), client.DeadlockQuery{}))(t).Deadlocks
		return len(incidents) > 0 && state(t, orders, "account") == ""
	})
	if len(incidents) != 1 {
		t.Fatalf("%d incidents", len(incidents))
	}
}

func TestOppositeOrdersAcrossTwoServicesWithDifferentTokensLoseOneHolder(t *testing.T) {
	_, as := secured(t)
	orders, billing := as("orders", 0), as("billing", 1)
	wantRuns(t, collide(t,
		party{orders, "order", get(orders, service(t, billing, touch(billing, "account")))},
		party{billing, "account", get(billing, service(t, orders, touch(orders, "order")))}), "[1 2]")
}

func TestThreeServicesInARingLoseOne(t *testing.T) {
	_, as := secured(t)
	orders, billing, stock := as("orders", 0), as("billing", 1), as("stock", 2)
	wantRuns(t, collide(t,
		party{orders, "order", get(orders, service(t, billing, beneath(billing, 2, touch(billing, "account"))))},
		party{billing, "account", awaited(get(billing, service(t, stock, touch(stock, "item"))))},
		party{stock, "item", beneath(stock, 1, get(stock, service(t, orders, awaited(touch(orders, "order")))))}), "[1 1 2]")
}

func TestADeadlockIsFoundThroughAServiceWithoutLocks(t *testing.T) {
	_, as := secured(t)
	orders, gateway, billing := as("orders", 0), as("stock", 1), as("billing", 2)
	middle := service(t, gateway, get(gateway, service(t, billing, touch(billing, "account"))))
	wantFinal(t, holding(patient(t), orders, "account", get(orders, middle)))
	testenv.Eventually(t, "no session is left", func() bool {
		return len(must(gateway.Sessions(t.Context(), wire.SessionQuery{}))(t).Sessions) == 0
	})
}

func TestAServiceWithoutLocksWorksWhileLockdIsDown(t *testing.T) {
	c, down := cluster.Client, connect(t, testenv.FreeAddr())
	slow := service(t, c, func(context.Context) error { time.Sleep(50 * time.Millisecond); return nil })
	check(t, holding(patient(t), c, newKey(), get(c, service(t, down, beneath(down, 1, get(down, slow))))))
}

func TestACallerThatReadsTheBodyIsWaiting(t *testing.T) {
	c, key := cluster.Client, newKey()
	afterHeader := func(then step) (url string) {
		return listen(t, c.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush() // a failure would show as no deadlock
			_ = then(r.Context())
		})))
	}
	wantFinal(t, holding(patient(t), c, key, get(c, afterHeader(touch(c, key)))))

	// One that reads only after it has unlocked is not, once it has the header.
	hasHeader, gotHeader := context.WithCancel(t.Context())
	defer gotHeader()
	url := afterHeader(func(ctx context.Context) error { <-hasHeader.Done(); return touch(c, key)(ctx) })
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		response, err := c.Transport(nil).RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))(t))
		check(t, err)
		defer response.Body.Close()
		gotHeader()
		staysWaiting(t, ctx, key)
		check(t, s.Unlock(ctx, key))
		return errOf(io.ReadAll(response.Body))
	}))
}

// staysWaiting checks that someone waits for key, which the Do in ctx holds, for
// longer than breaking a deadlock would take.
func staysWaiting(t *testing.T, ctx context.Context, key string) {
	t.Helper()
	awaitState(t, key, "exclusive | exclusive")
	time.Sleep(300 * time.Millisecond)
	check(t, touch(cluster.Client, newKey())(ctx)) // which the child of a victim could not
	wantState(t, key, "exclusive | exclusive")
}

func TestAVictimsCallEndsEvenUnderWithoutCancel(t *testing.T) {
	c, key := cluster.Client, newKey()
	charge := get(c, service(t, c, touch(c, key)))
	wantFinal(t, holding(patient(t), c, key, func(ctx context.Context) error { return charge(context.WithoutCancel(ctx)) }))
}

func TestAVictimCanUndoItsWorkByASlowCall(t *testing.T) {
	c := cluster.Client
	refund := get(c, service(t, c, func(context.Context) error { time.Sleep(50 * time.Millisecond); return nil }))
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		_, _, err := lose(t, ctx, s)
		wantErr(t, err, client.ErrDeadlock)
		check(t, refund(ctx))
		return nil
	}))
}

func TestACallThatItsCallerGaveUpIsNoWait(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	arrived, served := make(chan struct{}), make(chan error, 1)
	url := service(t, c, func(ctx context.Context) error {
		close(arrived)
		<-ctx.Done()
		served <- touch(c, key)(context.WithoutCancel(ctx))
		return nil
	})
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		id := strings.TrimPrefix(s.Tag(), client.TagPrefix)
		declared := func() bool { return len(must(c.Session(t.Context(), id))(t).Awaits) > 0 }
		impatient, giveUp := context.WithCancel(ctx)
		go func() {
			defer giveUp()
			<-arrived
			testenv.Eventually(t, "the call is declared", declared)
		}()
		if get(c, url)(impatient) == nil {
			t.Error("the call succeeded")
		}
		staysWaiting(t, ctx, key)
		testenv.Eventually(t, "the wait is withdrawn", func() bool { return !declared() })
		return nil
	}))
	check(t, <-served)
}

// The callee can hear of a cancellation before the caller's goroutine has run again.
func TestACallWhoseContextHasEndedIsNoWaitEvenBeforeItReturns(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	served := make(chan error, 1)
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		id := strings.TrimPrefix(s.Tag(), client.TagPrefix)
		impatient, giveUp := context.WithCancel(ctx)
		_, call := client.BeginCall(impatient, "a slow call")
		defer call.End()
		testenv.Eventually(t, "the call is declared", func() bool { return len(must(c.Session(t.Context(), id))(t).Awaits) > 0 })
		giveUp()
		go client.Serve(t.Context(), c, call.ID(), func(ctx context.Context) { served <- touch(c, key)(ctx) })
		staysWaiting(t, ctx, key)
		return nil
	}))
	check(t, <-served)
}

func TestPromptCallsSendNothingToLockd(t *testing.T) {
	const calls = 200
	tp := newTap(t, cluster.URLs[0], func(*wire.Answers) {})
	check(t, holding(patient(t), connect(t, tp.url), newKey(), func(ctx context.Context) error {
		for range calls {
			_, call := client.BeginCall(ctx, "a prompt call")
			call.End()
		}
		time.Sleep(50 * time.Millisecond) // for a wait that was left behind to be declared
		return nil
	}))
	if sent, _ := tp.sent(); len(sent) > calls/20 { // a busy machine makes a few slow
		t.Fatalf("%d calls sent %d messages", calls, len(sent))
	}
}

func TestAHeaderFromAStrangerHarmsNoSession(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	seen := make(chan http.Header, 1)
	recorder := listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		time.Sleep(30 * time.Millisecond) // so that the call is declared
		seen <- r.Header
	}))
	url := service(t, c, touch(c, key))
	var strangers []<-chan error
	check(t, c.Do(patient(t), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		check(t, get(c, recorder)(ctx))
		old := <-seen
		id := old.Get(client.CallHeader)
		for _, header := range [][]string{
			{client.CallHeader, id, "Baggage", old.Get("Baggage")},
			{client.CallHeader, id, client.CallHeader, id},
			{client.CallHeader, s.ID()},
			{client.CallHeader, "\xff\"%00"},
			{client.CallHeader, strings.Repeat("a", 100_000), "Baggage", strings.Repeat("lockd-call=,", 10_000)},
		} {
			strangers = append(strangers, later(func() error { return get(nil, url, header...)(t.Context()) }))
		}
		// The holder is in another call meanwhile.
		return get(c, service(t, c, func(context.Context) error {
			awaitState(t, key, "exclusive"+strings.Repeat(" | exclusive", len(strangers)))
			time.Sleep(300 * time.Millisecond)
			return nil
		}))(ctx)
	}))
	for _, served := range strangers {
		check(t, <-served)
	}
}

func TestBaggageThatAnUnseenServiceForwardsMakesOnlyASuspicion(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	billing := service(t, c, touch(c, key))
	charged := make(chan error, 1)
	unseen := listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		baggage := r.Header.Get("Baggage")
		go func() { charged <- get(nil, billing, "Baggage", baggage)(t.Context()) }()
		awaitSuspicion(t, key)
	}))
	runs := 0
	check(t, holding(patient(t), c, key, func(ctx context.Context) error {
		runs++
		return get(c, unseen, "Baggage", "user=alice")(ctx)
	}))
	check(t, <-charged)
	wantRuns(t, fmt.Sprint(runs), "1")
}

func TestADeclaredWaitSurvivesItsHome(t *testing.T) {
	nodes, as := secured(t)
	orders, billing := as("orders", 0), as("billing", 1)
	wantFinal(t, holding(patient(t), orders, "account", get(orders, service(t, billing, func(ctx context.Context) error {
		var caller wire.Session
		testenv.Eventually(t, "the call is declared", func() bool {
			caller = must(billing.Sessions(ctx, wire.SessionQuery{}))(t).Sessions[0]
			return len(caller.Awaits) > 0
		})
		return errors.Join(nodes[caller.Node[1]-'1'].Close(), touch(billing, "account")(ctx))
	}))))
}

func TestAnAdapterCanServeWithNoFunctionToWrap(t *testing.T) {
	c, key := cluster.Client, newKey()
	wantFinal(t, holding(patient(t), c, key, func(ctx context.Context) error {
		ctx, call := client.BeginCall(ctx, "a message")
		defer call.End()
		return <-later(func() error {
			ctx, end := client.BeginServing(client.Detach(ctx), c, call.ID())
			defer end()
			return touch(c, key)(ctx)
		})
	}))
}
