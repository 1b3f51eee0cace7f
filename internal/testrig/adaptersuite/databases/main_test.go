package databases

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/dbwatch"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Two services and the watchers, each with a node of its own.
var shop, billing, watchers *client.Client

var (
	watching context.Context
	watched  = map[string]bool{} // by address
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	dir, err := os.MkdirTemp("", "lockd-test-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	nodes, err := daemon.StartLocal(ctx, dir, 3, func(*daemon.Config) {})
	if err != nil {
		log.Panic(err)
	}
	for _, node := range nodes {
		defer node.Close()
	}
	for i, c := range []**client.Client{&shop, &billing, &watchers} {
		*c, err = client.New(client.Config{Addrs: []string{nodes[i].URL()}})
		if err != nil {
			log.Panic(err)
		}
		defer (*c).Close()
	}
	watching, cancel = context.WithCancel(context.Background())
	defer cancel()
	m.Run()
}

// watch starts a watcher for a database's server, unless it has one. It may cancel nothing.
func watch(t testing.TB, db *dbtest.Database) *dbtest.Database {
	if watched[db.Addr] {
		return db
	}
	watched[db.Addr] = true
	parse := dbwatch.MySQL
	if db.Driver == "pgx" {
		parse = dbwatch.Postgres
	}
	server, err := parse(db.URL(dbtest.Watcher))
	testenv.Check(t, err)
	config := dbwatch.Config{Servers: []dbwatch.Server{server}, Interval: dbwatch.DefaultInterval, Logger: slog.New(slog.DiscardHandler)}
	go func() {
		if err := dbwatch.Watch(watching, watchers, config); err != nil {
			log.Panic(err)
		}
	}()
	return db
}

// work is what a service does for a request.
type work func(context.Context) error

func nothing(context.Context) error { return nil }

// steps does one thing after another.
func steps(all ...work) work {
	return func(ctx context.Context) error {
		for _, step := range all {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

var lastKey atomic.Int64

func newKey() string { return "key/" + strconv.FormatInt(lastKey.Add(1), 10) }

type sessionKey struct{}

// do runs some steps in a Do.
func do(all ...work) work {
	return func(ctx context.Context) error {
		return shop.Do(ctx, func(ctx context.Context, s *client.Session) error {
			return steps(all...)(context.WithValue(ctx, sessionKey{}, s))
		})
	}
}

// lock locks a key in the innermost do.
func lock(key string) work {
	return func(ctx context.Context) error {
		_, err := ctx.Value(sessionKey{}).(*client.Session).Lock(ctx, key)
		return err
	}
}

// request runs some steps as Handler does for a request from a stranger. Like a real
// handler, it gives them a context with a time-out.
func request(all ...work) work {
	return func(ctx context.Context) (err error) {
		client.Serve(ctx, shop, "", func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
			defer cancel()
			err = steps(all...)(ctx)
		})
		return err
	}
}

// meeting returns a step that waits until it has been reached so often. After that it is no wait.
func meeting(size int) work {
	var arrived atomic.Int64
	met := make(chan struct{})
	return func(ctx context.Context) error {
		if arrived.Add(1) == int64(size) {
			close(met)
		}
		select {
		case <-met:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// together runs each on a goroutine of its own, and returns the errors.
func together(ctx context.Context, all ...work) []error {
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i, w := range all {
		group.Go(func() { errs[i] = w(ctx) })
	}
	group.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// incidentsFromNow returns what lists the incidents since, newest first.
func incidentsFromNow(t testing.TB) func() []*wire.Incident {
	list := func() []*wire.Incident {
		page, err := watchers.Deadlocks(t.Context(), client.DeadlockQuery{})
		testenv.Check(t, err)
		return page.Deadlocks
	}
	before := list()
	return func() []*wire.Incident {
		now := list()
		if len(before) == 0 {
			return now
		}
		if i := slices.IndexFunc(now, func(i *wire.Incident) bool { return i.ID == before[0].ID }); i >= 0 {
			return now[:i]
		}
		return now
	}
}

// outcome is how a deadlock must end.
type outcome struct {
	final bool
	fails bool // the victim is not rerun, and so returns ErrDeadlock
	cure  string
}

// oneVictim runs some work that deadlocks, and checks that this cost one victim.
func oneVictim(t testing.TB, want outcome, all ...work) *wire.Incident {
	t.Helper()
	incidents := incidentsFromNow(t)
	errs := together(t.Context(), all...)
	if fails := want.fails || want.final; fails != (len(errs) > 0) || len(errs) > 1 || fails && !errors.Is(errs[0], client.ErrDeadlock) {
		t.Fatalf("got %v, want %+v", errs, want)
	}
	testenv.Eventually(t, "there is an incident", func() bool { return len(incidents()) > 0 })
	found := incidents()
	incident := found[0]
	if len(found) != 1 || incident.Final != want.final || !strings.Contains(incident.Cure, want.cure) {
		t.Fatalf("got %d incidents, the last %+v; want one, %+v", len(found), incident, want)
	}
	for _, step := range incident.Cycle {
		if step.Source == "" && !strings.Contains(step.Site, "_test.go:") || step.Via == "" && !strings.Contains(step.HeldSite, "_test.go:") {
			t.Errorf("a step lacks a site: %+v", step)
		}
	}
	t.Log(incident.Summary, incident.Cause, incident.Cure)
	return incident
}

// noVictim runs some work that is in no deadlock.
func noVictim(t testing.TB, all ...work) {
	t.Helper()
	incidents := incidentsFromNow(t)
	if errs := together(t.Context(), all...); len(errs) > 0 || len(incidents()) > 0 {
		t.Fatalf("got %v and %d incidents", errs, len(incidents()))
	}
}
