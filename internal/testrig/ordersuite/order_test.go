package ordersuite

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var apart = flag.Duration("apart", 0, "the time between the two services")

// start returns a cluster, and a client of each node.
func start(t testing.TB, size int) (nodes []*daemon.Daemon, clients []*client.Client) {
	nodes = daemontest.Start(t, size)
	for _, node := range nodes {
		c, err := client.New(client.Config{Addrs: []string{node.URL()}, GiveUpAfter: testenv.Patience})
		testenv.Check(t, err)
		t.Cleanup(func() { c.Close() })
		clients = append(clients, c)
	}
	return nodes, clients
}

// lines has where each function below last took its second lock.
var lines sync.Map

// lock is the wrapper that all of the program's code shares. It notes its caller's line.
func lock(ctx context.Context, s *client.Session, by, key string) error {
	_, _, line, _ := runtime.Caller(1)
	lines.Store(by, fmt.Sprintf("order_test.go:%d", line))
	_, err := s.Lock(ctx, key)
	return err
}

func lineOf(function string) string {
	line, _ := lines.Load(function)
	return line.(string)
}

func pay(ctx context.Context, c *client.Client, first, second string, between func()) error {
	return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if err := lock(ctx, s, "", first); err != nil {
			return err
		}
		between()
		return lock(ctx, s, "pay", second)
	})
}

func refund(ctx context.Context, c *client.Client, first, second string, between func()) error {
	return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if err := lock(ctx, s, "", first); err != nil {
			return err
		}
		between()
		return lock(ctx, s, "refund", second)
	})
}

func atOnce() {}

func inversions(t testing.TB, c *client.Client, want int) []wire.Inversion {
	t.Helper()
	found, err := c.Inversions(t.Context())
	if err != nil || len(found) != want {
		t.Fatalf("want %d inversions, got %+v (%v)", want, found, err)
	}
	return found
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func TestTenDeadlocksLeadToOnePatternAndTwoLines(t *testing.T) {
	t.Parallel()
	_, clients := start(t, 3)
	users := strings.Fields("ann bob cy dee eve flo gus hal ida jo")
	shops := strings.Fields("acme bakery cafe deli emporium florist grocer hatter inn joiner")
	for i, user := range users {
		var holding sync.WaitGroup
		holding.Add(2)
		meet := func() func() { return sync.OnceFunc(func() { holding.Done(); holding.Wait() }) }
		paid := make(chan error)
		go func() { paid <- pay(t.Context(), clients[i%3], user, shops[i], meet()) }()
		testenv.Check(t, refund(t.Context(), clients[(i+1)%3], shops[i], user, meet()), <-paid)
	}
	patterns, err := clients[2].Patterns(t.Context())
	if err != nil || len(patterns) != 1 || patterns[0].Count != 10 {
		t.Fatalf("want one pattern of ten, got %+v (%v)", patterns, err)
	}
	contains(t, patterns[0].Cause, lineOf("pay")+"`", lineOf("refund")+"`")
	contains(t, patterns[0].Cure, "`jo`", "`joiner`", "order_test.go:")
	page, err := clients[1].Deadlocks(t.Context(), client.DeadlockQuery{Pattern: patterns[0].Pattern})
	if err != nil || len(page.Deadlocks) != 10 {
		t.Errorf("the pattern has %d incidents (%v)", len(page.Deadlocks), err)
	}
	t.Log(patterns[0].Cause, patterns[0].Cure)
}

func TestAVictimIsToldTheOrderThatMostCodeFollows(t *testing.T) {
	t.Parallel()
	_, clients := start(t, 1)
	c := clients[0]
	testenv.Check(t, refund(t.Context(), c, "account/ann", "ledger/ann", atOnce))
	for i := range 20 {
		testenv.Check(t, pay(t.Context(), c, fmt.Sprint("ledger/", i), "account/bob", atOnce))
	}
	var holding sync.WaitGroup
	holding.Add(2)
	meet := func() func() { return sync.OnceFunc(func() { holding.Done(); holding.Wait() }) }
	paid := make(chan error)
	go func() { paid <- pay(t.Context(), c, "ledger/1", "account/cy", meet()) }()
	testenv.Check(t, refund(t.Context(), c, "account/cy", "ledger/1", meet()), <-paid)
	incident, err := c.Deadlock(t.Context(), "1")
	testenv.Check(t, err)
	contains(t, incident.Cure, "`ledger/*` before `account/*`", lineOf("refund")+"`, which takes `ledger/*` while it holds `account/*`")
}

func TestTwoServicesGiveOneInversionUntilItIsDismissed(t *testing.T) {
	t.Parallel()
	nodes, clients := start(t, 3)
	testenv.Check(t, pay(t.Context(), clients[0], "account/ann", "ledger/7", atOnce))
	time.Sleep(*apart)
	testenv.Check(t, refund(t.Context(), clients[1], "ledger/8", "account/bob", atOnce))
	for event, err := range clients[2].Events(t.Context(), "0") { // without anybody's asking
		testenv.Check(t, err)
		if event.Inversion == nil {
			t.Fatalf("got the event %+v", event)
		}
		contains(t, event.Inversion.Summary, lineOf("pay"), lineOf("refund"))
		break
	}

	for i := range 3 {
		testenv.Check(t, pay(t.Context(), clients[i], "account/cy", "ledger/1", atOnce), refund(t.Context(), clients[i], "ledger/1", "account/dee", atOnce))
	}
	found := inversions(t, clients[2], 1)[0]
	if usual, odd := found.Sides[0], found.Sides[1]; found.Count != 4 || usual.HeldKind != "account/*" || !odd.Departs || odd.Program == "" {
		t.Errorf("got %+v", found)
	}
	contains(t, found.Cure, "`account/*` before `ledger/*`", lineOf("refund"))
	contains(t, metrics(t, nodes[2]), "\nlockd_inversions 1\n")

	testenv.Check(t, clients[1].DismissInversion(t.Context(), found.ID))
	testenv.Check(t, refund(t.Context(), clients[0], "ledger/2", "account/eve", atOnce))
	inversions(t, clients[2], 0)
	if problem, ok := errors.AsType[*client.Error](clients[0].DismissInversion(t.Context(), found.ID)); !ok || problem.Code != wire.CodeNotFound {
		t.Errorf("a second dismissal gave %v", problem)
	}
}

func metrics(t *testing.T, node *daemon.Daemon) string {
	response, err := http.Get(node.URL() + "/metrics")
	testenv.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Check(t, err)
	return string(text)
}

func TestNotesAndInversionsOutliveTheDetector(t *testing.T) {
	t.Parallel()
	nodes, clients := start(t, 3)
	var at int
	testenv.Eventually(t, "there is a detector", func() bool {
		cluster, err := clients[0].Cluster(t.Context())
		testenv.Check(t, err)
		at = slices.IndexFunc(cluster.Nodes, func(n wire.Node) bool { return n.Name == cluster.Detector })
		return at >= 0
	})
	detector, other := clients[at], clients[(at+1)%3]
	testenv.Check(t, pay(t.Context(), detector, "cart/1", "stock/1", atOnce), refund(t.Context(), detector, "stock/2", "cart/2", atOnce))
	testenv.Check(t, pay(t.Context(), detector, "account/1", "ledger/1", atOnce))
	before := inversions(t, other, 1)[0]

	testenv.Check(t, nodes[at].Close())
	testenv.Check(t, refund(t.Context(), other, "ledger/2", "account/2", atOnce))
	var told []string
	for event, err := range other.Events(t.Context(), "0") {
		testenv.Check(t, err)
		told = append(told, event.Inversion.ID)
		if len(told) == 2 {
			break
		}
	}
	if after := inversions(t, other, 2); after[1].ID != before.ID || !slices.Equal(told, []string{before.ID, after[0].ID}) {
		t.Errorf("%+v became %+v, with events for %v", before, after, told)
	}
}

func TestWhatCountsAsAnOrder(t *testing.T) {
	t.Parallel()
	_, clients := start(t, 1)
	c := clients[0]
	holding := func(key string, then func(context.Context, *client.Session) error) {
		t.Helper()
		testenv.Check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
			_, err := s.Lock(ctx, key)
			return errors.Join(err, then(ctx, s))
		}))
	}
	inHelper := func(ctx context.Context, keys ...string) error {
		return c.Do(ctx, func(ctx context.Context, s *client.Session) (err error) {
			for _, key := range keys {
				err = errors.Join(err, errOf(s.Lock(ctx, key)))
			}
			return err
		})
	}
	testenv.Check(t, pay(t.Context(), c, "account/1", "ledger/2", atOnce))

	holding("ledger/3", func(ctx context.Context, s *client.Session) error { return errOf(s.TryLock(ctx, "account/4")) })
	holding("other", func(ctx context.Context, s *client.Session) error {
		return errOf(s.LockAll(ctx, "ledger/5", "account/6"))
	})
	holding("ledger/7", func(ctx context.Context, s *client.Session) error {
		return errors.Join(s.Unlock(ctx, "ledger/7"), errOf(s.Lock(ctx, "account/8")))
	})
	testenv.Check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		return errors.Join(errOf(s.RLock(ctx, "account/9")), errOf(s.Lock(ctx, "ledger/10")), c.Do(ctx, func(ctx context.Context, s *client.Session) error {
			return errOf(s.RLock(ctx, "account/9")) // it only borrows
		}))
	}))
	inversions(t, c, 0)

	holding("ledger/11", func(ctx context.Context, s *client.Session) error {
		many := make([]string, 100)
		for i := range many {
			many[i] = fmt.Sprint("item/", i)
		}
		return errors.Join(errOf(s.LockAll(ctx, many...)), inHelper(ctx, "account/12"))
	})
	if odd := inversions(t, c, 1)[0].Sides[1]; odd.HeldKey != "ledger/11" || odd.Key != "account/12" {
		t.Errorf("an ancestor's oldest hold gave %+v", odd)
	}
}

func errOf[T any](_ T, err error) error { return err }
