package adaptersuite

import (
	"context"
	"errors"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Two services and an operator, each with its own token and its own node.
var orders, billing, operator *client.Client

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lockd-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	tokens := []api.Token{
		{Name: "orders", Role: api.Client, Secret: "the-secret-of-orders"},
		{Name: "billing", Role: api.Client, Secret: "the-secret-of-billing"},
		{Name: "operator", Role: api.Operator, Secret: "the-secret-of-the-operator"},
	}
	nodes, err := daemon.StartLocal(ctx, dir, 3, func(c *daemon.Config) { c.Tokens = tokens })
	if err != nil {
		log.Panic(err)
	}
	for _, node := range nodes {
		defer node.Close()
	}
	for i, c := range []**client.Client{&orders, &billing, &operator} {
		*c, err = client.New(client.Config{Addrs: []string{nodes[i].URL()}, Token: tokens[i].Secret})
		if err != nil {
			log.Panic(err)
		}
		defer (*c).Close()
	}
	m.Run()
}

// work is what a service does for a request, and a call of that service.
type work func(context.Context) error

var lastKey atomic.Int64

func newKey() string { return "key/" + strconv.FormatInt(lastKey.Add(1), 10) }

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// holding runs then in a Do that has locked key.
func holding(c *client.Client, key string, then work) work {
	return func(ctx context.Context) error {
		return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
			if _, err := s.Lock(ctx, key); err != nil {
				return err
			}
			return then(ctx)
		})
	}
}

func nothing(context.Context) error { return nil }

// after does w once ready is closed. A caller counts as waiting until its send or receive
// has returned, so a callee that must not meet that wait starts only then.
func after(ready <-chan struct{}, w work) work {
	return func(ctx context.Context) error {
		select {
		case <-ready:
			return w(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func later(ctx context.Context, w work) <-chan error {
	result := make(chan error, 1)
	go func() { result <- w(ctx) }()
	return result
}

func awaitWaiter(t *testing.T, key string) {
	t.Helper()
	testenv.Eventually(t, key+" has a waiter", func() bool {
		page, err := operator.Locks(t.Context(), wire.LockQuery{Key: key})
		return err == nil && len(page.Locks) == 1 && len(page.Locks[0].Waiters) > 0
	})
}

// finalDeadlock checks that a caller that holds key, and then does call, loses once and for all.
func finalDeadlock(t *testing.T, key string, call work) *wire.Incident {
	t.Helper()
	runs := 0
	err := holding(orders, key, func(ctx context.Context) error {
		runs++
		return call(ctx)
	})(patient(t))
	lost, ok := errors.AsType[*client.DeadlockError](err)
	if !ok || lost.Incident == nil || !lost.Incident.Final || runs != 1 {
		t.Fatalf("got %v after %d runs, want a final deadlock after one", err, runs)
	}
	return lost.Incident
}

// noVictim checks that a caller that holds key is left alone while another session
// waits for it. The caller does start, which calls meanwhile at the point in question.
func noVictim(t *testing.T, key string, start func(ctx context.Context, meanwhile func())) {
	t.Helper()
	runs := 0
	err := holding(orders, key, func(ctx context.Context) error {
		runs++
		start(ctx, func() {
			awaitWaiter(t, key)
			// A phantom would be broken no later than these younger deadlocks.
			for range 3 {
				other := newKey()
				finalDeadlock(t, other, ways["Transport to Handler"](t, billing, holding(billing, other, nothing)))
			}
		})
		return context.Cause(ctx)
	})(patient(t))
	if err != nil || runs != 1 {
		t.Fatalf("got %v after %d runs, want no victim", err, runs)
	}
}
