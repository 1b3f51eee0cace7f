package clientsuite

import (
	"context"
	"errors"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// cluster serves every test that leaves its nodes running. A short lease makes a client
// impatient for good, so a test that wants one connects its own.
var cluster struct {
	URLs   []string
	Client *client.Client
}

func TestMain(m *testing.M) {
	if key := os.Getenv(joinerKey); key != "" {
		runJoiner(key)
		return
	}
	dir, err := os.MkdirTemp("", "lockd-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	nodes, err := daemon.StartLocal(ctx, dir, 3)
	if err != nil {
		log.Panic(err)
	}
	for _, node := range nodes {
		defer node.Close()
	}
	cluster.URLs = daemontest.URLs(nodes)
	cluster.Client, err = client.New(client.Config{Addrs: cluster.URLs})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Client.Close()
	m.Run()
}

var lastKey atomic.Int64

func newKey() string { return "key/" + strconv.FormatInt(lastKey.Add(1), 10) }

// must returns a function that fails the test if the call failed, or else gives its result.
func must[T any](result T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return result
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantCode(t testing.TB, got error, want wire.Code) {
	t.Helper()
	if e, ok := errors.AsType[*client.Error](got); !ok || e.Code != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func connect(t testing.TB, addrs ...string) *client.Client {
	c := must(client.New(client.Config{Addrs: addrs}))(t)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// sessionOn opens a session, with a client of its own, on one of the shared nodes.
func sessionOn(t testing.TB, node int, options ...client.Option) *client.Session {
	return must(connect(t, cluster.URLs[node]).NewSession(t.Context(), options...))(t)
}

// later runs f in the background.
func later(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func lockLater(ctx context.Context, s *client.Session, key string) <-chan error {
	return later(func() error { return errOf(s.Lock(ctx, key)) })
}

// state describes a key as the cluster has it, such as "shared shared | exclusive".
func state(t testing.TB, c *client.Client, key string) string {
	t.Helper()
	var words []string
	for _, lock := range must(c.Locks(t.Context(), wire.LockQuery{Key: key}))(t).Locks {
		for _, h := range lock.Holders {
			words = append(words, h.Mode.String()+strings.Repeat("+", int(h.Count)))
		}
		for _, w := range lock.Waiters {
			words = append(words, "|", w.Mode.String())
		}
	}
	return strings.Join(words, " ")
}

func wantState(t testing.TB, key, want string) {
	t.Helper()
	if got := state(t, cluster.Client, key); got != want {
		t.Fatalf("%s is %q, want %q", key, got, want)
	}
}

func awaitState(t testing.TB, key, want string) {
	t.Helper()
	testenv.Eventually(t, key+" is "+strconv.Quote(want), func() bool { return state(t, cluster.Client, key) == want })
}
