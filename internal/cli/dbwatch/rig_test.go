//go:build unix

package dbwatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

// pg is a database on a real PostgreSQL server.
type pg struct {
	testing.TB
	db    *dbtest.Database
	admin *pgx.Conn
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func startPostgres(t testing.TB, settings ...string) *pg {
	return onPostgres(t, dbtest.NewPostgres(t, settings...))
}

func onPostgres(t testing.TB, db *dbtest.Database) *pg {
	p := &pg{TB: t, db: db}
	p.admin = p.connect(dbtest.Admin)
	return p
}

func (p *pg) dsn(role string) string { return p.db.DSN(role) }

func (p *pg) connect(role string) *pgx.Conn {
	return p.keepOpen(must(pgx.Connect(p.Context(), p.dsn(role)))(p))
}

// keepOpen makes a connection last until the test ends. One that nothing refers
// to would be closed by the garbage collector, and lose its locks.
func (p *pg) keepOpen(conn *pgx.Conn) *pgx.Conn {
	socket := conn.PgConn().Conn()
	p.Cleanup(func() { _ = socket.Close() })
	return conn
}

// begin starts a transaction that is tagged as the manual says.
func begin(ctx context.Context, conn *pgx.Conn, tag string) error {
	_, err := conn.Exec(ctx, "BEGIN")
	if err == nil {
		_, err = conn.Exec(ctx, "SELECT set_config('application_name', $1, true)", tag)
	}
	return err
}

func update(ctx context.Context, conn *pgx.Conn, account int) error {
	_, err := conn.Exec(ctx, "UPDATE accounts SET balance = balance + 1 /* private */ WHERE id = $1", account)
	return err
}

// holding returns a connection in a tagged transaction that has locked some accounts.
func (p *pg) holding(role, tag string, accounts ...int) *pgx.Conn {
	conn := p.connect(role)
	err := begin(p.Context(), conn, tag)
	for _, account := range accounts {
		if err == nil {
			err = update(p.Context(), conn, account)
		}
	}
	return must(conn, err)(p)
}

// block runs work, and returns once that has made conn wait for a lock. A wait shows in
// pg_locks before it does in pg_stat_activity, and a watcher needs both.
func (p *pg) block(conn *pgx.Conn, work func() error) <-chan error {
	return p.runUntil(conn, work, `wait_event = 'SafeSnapshot' OR
		wait_event_type = 'Lock' AND EXISTS (SELECT FROM pg_locks WHERE pid = $1 AND waitstart IS NOT NULL)`)
}

// sleep returns once conn runs a long query that waits for no lock.
func (p *pg) sleep(conn *pgx.Conn) {
	p.runUntil(conn, p.statement(conn, "SELECT pg_sleep(100)"), "wait_event = 'PgSleep'")
}

// runUntil runs work, and returns once conn's row of pg_stat_activity meets a condition.
func (p *pg) runUntil(conn *pgx.Conn, work func() error, condition string) <-chan error {
	pid, done := conn.PgConn().PID(), async(work)
	testenv.Eventually(p, "a query has "+condition, func() (met bool) {
		err := p.admin.QueryRow(p.Context(), "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND ("+condition+"))", pid).Scan(&met)
		return must(met, err)(p)
	})
	return done
}

func (p *pg) blockOn(conn *pgx.Conn, account int) <-chan error {
	return p.block(conn, func() error { return update(p.Context(), conn, account) })
}

func async(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func (p *pg) server(name string) Server { return named(p, Postgres, p.dsn(dbtest.Watcher), name) }

func (p *pg) watch(lockd Lockd, name string, config Config) *testenv.Log {
	return watch(p, lockd, config, p.server(name))
}

func named(t testing.TB, parse func(string) (Server, error), dsn, name string) Server {
	server := must(parse(dsn))(t)
	server.Name = name
	return server
}

// watch runs a watcher until the test ends.
func watch(t testing.TB, lockd Lockd, config Config, servers ...Server) *testenv.Log {
	log, _ := watchUntilStopped(t, lockd, config, servers...)
	return log
}

func watchUntilStopped(t testing.TB, lockd Lockd, config Config, servers ...Server) (log *testenv.Log, stop func()) {
	log = new(testenv.Log)
	config.Servers, config.Interval, config.Logger = servers, DefaultInterval, log.Logger()
	ctx, cancel := context.WithCancel(t.Context())
	done := async(func() error { return Watch(ctx, lockd, config) })
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil || t.Failed() || log.Count(dbtest.Password) > 0 {
			t.Errorf("the watcher ended with %v, and logged:\n%s", err, log)
		}
	})
	t.Cleanup(stop)
	testenv.Eventually(t, "the watcher is watching", func() bool { return log.Count("msg=watching") >= len(servers) || len(done) > 0 })
	if len(done) > 0 {
		t.FailNow()
	}
	return log, stop
}

// startLockd returns a client of each node of a cluster of three.
func startLockd(t testing.TB) []*client.Client { return startNodes(t, 3) }

// startNode returns a client of a single node, which reports a holder as stuck at once.
func startNode(t testing.TB) *client.Client {
	return startNodes(t, 1, func(c *daemon.Config) { c.Node.StuckAfter = time.Millisecond })[0]
}

func startNodes(t testing.TB, n int, tweak ...func(*daemon.Config)) (clients []*client.Client) {
	for _, node := range daemontest.Start(t, n, tweak...) {
		c := must(client.New(client.Config{Addrs: []string{node.URL()}}))(t)
		t.Cleanup(func() { _ = c.Close() })
		clients = append(clients, c)
	}
	return clients
}

func session(t testing.TB, c *client.Client, keys ...string) *client.Session {
	s := must(c.NewSession(t.Context()))(t)
	for _, key := range keys {
		must(s.Lock(t.Context(), key))(t)
	}
	return s
}

func askFor(t testing.TB, s *client.Session, key string) <-chan error {
	return async(func() error {
		_, err := s.Lock(t.Context(), key)
		return err
	})
}

func wantDeadlock(t testing.TB, done <-chan error) {
	t.Helper()
	if err := result(t, done); !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("got %v, want a deadlock", err)
	}
}

// wantStuck waits for a stuck report that has some texts.
func wantStuck(t testing.TB, c *client.Client, texts ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("something is stuck with %q", texts), func() bool {
		return slices.ContainsFunc(must(c.Stuck(t.Context()))(t), func(s wire.Stuck) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s.Summary, text) })
		})
	})
}

// wantBlindSpot waits until a source says that it cannot see something.
func wantBlindSpot(t testing.TB, c *client.Client, text string) {
	t.Helper()
	testenv.Eventually(t, "a source cannot see "+text, func() bool {
		listed := fmt.Sprint(must(c.Sources(t.Context()))(t))
		if strings.Contains(listed, dbtest.Password) {
			t.Fatalf("the sources show a password: %s", listed)
		}
		return strings.Contains(listed, text)
	})
}
