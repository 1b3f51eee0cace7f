//go:build unix

package dbwatch

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/dbconn"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// countingLockd counts the reports that have a wait.
type countingLockd struct {
	Lockd
	reports atomic.Int64
	cancels atomic.Bool // lockd has ordered a query cancelled
}

func (c *countingLockd) Report(ctx context.Context, source string, report wire.SourceReport) (wire.SourceOrders, error) {
	if len(report.Waits) > 0 {
		c.reports.Add(1)
	}
	orders, err := c.Lockd.Report(ctx, source, report)
	if len(orders.Cancel) > 0 {
		c.cancels.Store(true)
	}
	return orders, err
}

// awaitReports waits for n more of them, and wants no query cancelled.
func (c *countingLockd) awaitReports(t testing.TB, n int64) {
	n += c.reports.Load()
	testenv.Eventually(t, "the waits are reported again and again", func() bool { return c.reports.Load() >= n || c.cancels.Load() })
	if c.cancels.Load() {
		t.Fatal("lockd cancels a query that is in no deadlock")
	}
}

// enoughToConfirm is several times the reports that confirm a deadlock.
const enoughToConfirm = 25

// A chain of three waits ends at a connection that is free to go on. It would
// be a cycle if that connection were taken for the first.
func TestTagsThatPostgreSQLMakesAlikeCostNoQuery(t *testing.T) {
	t.Parallel()
	long := "lockd:" + strings.Repeat("x", 54)
	for name, test := range map[string]struct {
		first, last string
		doubt       doubt
	}{
		"not ASCII":                 {"lockd:注文", "lockd:返金", doubtMangled},
		"cut":                       {long + "xxx-1", long + "xxx-2", doubtCut},
		"cut at a wide character":   {long + "😀", long + "😎", ""}, // either doubt, by the server's version
		"different after a bracket": {"lockd:job(a)1", "lockd:job(a)2", doubtUnclear},
	} {
		t.Run(name, func(t *testing.T) {
			lockd, p := startLockd(t), startPostgres(t)
			counter := &countingLockd{Lockd: lockd[0]}
			log := p.watch(counter, "db", Config{Cancel: true})
			first, middle, last := p.holding("app", test.first), p.holding("app", "lockd:middle", 1), p.holding("app", test.last, 2)
			firstQuery, middleQuery := p.blockOn(first, 1), p.blockOn(middle, 2)
			counter.awaitReports(t, enoughToConfirm)
			testenv.Check(t, last.Close(t.Context()), result(t, middleQuery), middle.Close(t.Context()), result(t, firstQuery))
			if log.Count("ignoring a tag") != 1 || log.Count(strings.Split(string(test.doubt), ";")[0]) == 0 {
				t.Errorf("want one warning that %s", test.doubt)
			}
		})
	}
}

// startPgBouncer puts a pool of one connection in front of the server, and returns
// a function that connects to it with an application_name, or with none.
func (p *pg) startPgBouncer() func(application string) *pgx.Conn {
	pooled := p.db.PgBouncer(1)
	return func(application string) *pgx.Conn {
		config := must(pgx.ParseConfig(pooled.DSN(dbtest.App) + "&default_query_exec_mode=exec"))(p)
		if application != "" {
			config.RuntimeParams["application_name"] = application
		}
		return p.keepOpen(must(pgx.ConnectConfig(p.Context(), config))(p))
	}
}

// A job's client comes and goes, and a stranger gets its server connection and
// locks a row. The job waits for a key whose holder waits for that row.
func TestATagThatAPoolerPassesOnCostsNoQuery(t *testing.T) {
	t.Parallel()
	for _, recipe := range []string{"PGAPPNAME", "SET LOCAL"} {
		t.Run(recipe, func(t *testing.T) {
			lockd, p, ctx := startLockd(t), startPostgres(t), t.Context()
			connect, counter := p.startPgBouncer(), &countingLockd{Lockd: lockd[0]}
			log := p.watch(counter, "db", Config{Cancel: true})
			p.holding("app", "", 9)
			p.blockOn(p.holding("app", ""), 9) // so that every look is counted
			job, holder := must(lockd[0].NewSession(ctx))(t), must(lockd[1].NewSession(ctx))(t)

			if recipe == "PGAPPNAME" {
				conn := connect(job.Tag())
				testenv.Check(t, update(ctx, conn, 2), conn.Close(ctx))
			} else {
				conn := connect("")
				testenv.Check(t, begin(ctx, conn, job.Tag()), update(ctx, conn, 2))
				must(conn.Exec(ctx, "COMMIT"))(t)
			}
			counter.awaitReports(t, 2)
			stranger := connect("")
			must(stranger.Exec(ctx, "BEGIN"))(t)
			testenv.Check(t, update(ctx, stranger, 1))
			var inherited string
			testenv.Check(t, stranger.QueryRow(ctx, "SHOW application_name").Scan(&inherited))
			t.Logf("the stranger is called %q", inherited) // the job's tag, before PgBouncer 1.22

			must(holder.Lock(ctx, "k"))(t)
			query := p.blockOn(p.holding("app", holder.Tag()), 1)
			lock := async(func() error {
				_, err := job.Lock(ctx, "k")
				return err
			})
			counter.awaitReports(t, enoughToConfirm)
			must(stranger.Exec(ctx, "COMMIT"))(t)
			testenv.Check(t, result(t, query), holder.Close(ctx), result(t, lock))
			if warned := log.Count("SET LOCAL") == 1; warned != (inherited != "") || recipe == "SET LOCAL" && warned {
				t.Errorf("the stranger is called %q, and the watcher warned: %v", inherited, warned)
			}
		})
	}
}

func TestARealDeadlockIsBrokenHoweverItIsTagged(t *testing.T) {
	t.Parallel()
	direct := func(p *pg, tag string) *pgx.Conn {
		return p.keepOpen(must(pgx.Connect(p.Context(), p.dsn("app")+"&application_name="+tag))(p))
	}
	for _, way := range []string{"through a pooler", "at login", "at login, after a transaction"} {
		t.Run(way, func(t *testing.T) {
			lockd, p, ctx := startLockd(t), startPostgres(t), t.Context()
			counter := &countingLockd{Lockd: lockd[0]}
			p.watch(counter, "db", Config{TrustConnectionTags: strings.HasSuffix(way, "transaction")})
			holder, job := must(lockd[0].NewSession(ctx))(t), must(lockd[1].NewSession(ctx))(t)
			var conn *pgx.Conn
			if way == "through a pooler" {
				conn = p.startPgBouncer()("")
				testenv.Check(t, begin(ctx, conn, job.Tag()))
			} else {
				conn = direct(p, job.Tag())
				if way != "at login" {
					p.holding("app", "", 9)
					p.blockOn(p.holding("app", ""), 9)
					testenv.Check(t, update(ctx, conn, 2))
					counter.awaitReports(t, 2)
				}
				must(conn.Exec(ctx, "BEGIN"))(t)
			}
			testenv.Check(t, update(ctx, conn, 1))
			must(holder.Lock(ctx, "k"))(t)
			p.blockOn(p.holding("app", holder.Tag()), 1)
			err := result(t, async(func() error {
				_, err := job.Lock(ctx, "k")
				return err
			}))
			if !errors.Is(err, client.ErrDeadlock) {
				t.Errorf("got %v, want a deadlock", err)
			}
		})
	}
}

// Each time, a service's request waits for a stranger, who waits for another of its
// requests. That one is free to go on.
func TestATagThatAServiceSharesCostsNoQuery(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"a name", "a session's id, running two queries"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			c, p, ctx := startNode(t), startPostgres(t), t.Context()
			counter, tag := &countingLockd{Lockd: c}, "lockd:billing"
			if way != "a name" {
				tag = session(t, c).Tag()
			}
			first, middle, last := p.holding("app", tag), p.holding("app", "", 1), p.holding("app", tag, 2)
			firstQuery, middleQuery := p.blockOn(first, 1), p.blockOn(middle, 2)
			if way != "a name" {
				testenv.Check(t, update(ctx, last, 3))
			}
			p.watch(counter, "db", Config{Cancel: true}) // any sooner, and that update would race settleFor
			counter.awaitReports(t, enoughToConfirm)
			wantBlindSpot(t, c, "not one thread of work")
			testenv.Check(t, last.Close(ctx), result(t, middleQuery), middle.Close(ctx), result(t, firstQuery))
		})
	}
}

// Two requests of a service that shares a session's id meet at a row, and the first commits.
// Later two meet again, and stand still for long.
func TestASessionThatHasFreedItsOwnRowCostsNoQuery(t *testing.T) {
	t.Parallel()
	c, p, ctx := startNode(t), startPostgres(t), t.Context()
	counter, tag := &countingLockd{Lockd: c}, session(t, c).Tag()
	first, second := p.holding("app", tag, 1), p.holding("app", tag)
	query := p.blockOn(second, 1)
	// However slow the machine is, the first has ended before a second look can confirm anything.
	commit := sync.OnceFunc(func() {
		if _, err := first.Exec(ctx, "COMMIT"); err != nil {
			t.Error(err)
		}
	})
	p.watch(interrupted{counter, commit}, "db", Config{Cancel: true})
	testenv.Check(t, result(t, query), second.Close(ctx))

	third := p.holding("app", tag, 1)
	query = p.blockOn(p.holding("app", tag), 1)
	counter.awaitReports(t, 2*enoughToConfirm)
	wantBlindSpot(t, c, "not one thread of work")
	testenv.Check(t, third.Close(ctx), result(t, query))
}

// interrupted does something before each report.
type interrupted struct {
	Lockd
	before func()
}

func (i interrupted) Report(ctx context.Context, source string, report wire.SourceReport) (wire.SourceOrders, error) {
	i.before()
	return i.Lockd.Report(ctx, source, report)
}

// The pooler has left one adapter's name on two backends.
func TestANameOnTwoBackendsIsABlindSpot(t *testing.T) {
	t.Parallel()
	const name = "lockd-conn-9f3a0c5d2e7b9146"
	c, p := startNode(t), startPostgres(t)
	p.watch(c, "db", Config{})
	p.holding("app", name, 1)
	p.blockOn(p.holding("app", name), 1)
	wantBlindSpot(t, c, "PgBouncer 1.22")
}

func TestAnAdaptersCancelSparesThoseWhoInheritedItsName(t *testing.T) {
	t.Parallel()
	named, p := dbconn.Postgres{Name: "lockd-conn-9f3a0c5d2e7b9146", Pooled: true}, startPostgres(t)
	wantCancels := func(want int) {
		t.Helper()
		var got int
		testenv.Check(t, p.connect("app").QueryRow(t.Context(), named.Cancel()).Scan(&got))
		if got != want {
			t.Fatalf("it cancelled %d queries, want %d", got, want)
		}
	}
	p.holding("app", "", 1)
	p.sleep(p.holding("app", named.Name))
	own := p.blockOn(p.holding("app", named.Name), 1)
	wantCancels(1)
	wantCancelled(t, result(t, own))
	p.blockOn(p.holding("app", named.Name), 1)
	p.blockOn(p.holding("app", named.Name), 1)
	wantCancels(0)
}

func TestASessionThatWaitsForItsOwnRowIsFinal(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	p.watch(c, "db", Config{Cancel: true})
	attempts := 0
	err := c.Do(t.Context(), func(_ context.Context, s *client.Session) error {
		attempts++
		p.holding("app", s.Tag(), 1)
		second := p.holding("app", s.Tag())
		err := result(t, async(func() error { return update(t.Context(), second, 1) }))
		wantCancelled(t, err)
		if incident := onlyIncident(t, c, s.ID()); !incident.Final || !strings.Contains(incident.Cure, "same transaction") {
			t.Errorf("the incident is %+v", incident)
		}
		return err
	})
	if !errors.Is(err, client.ErrDeadlock) || attempts != 1 {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}

// No server sees the tag twice, and each has a watcher of its own.
func TestATagThatWaitsOnOneServerAndRunsOnAnotherCostsNoQuery(t *testing.T) {
	t.Parallel()
	c, east, west := startNode(t), startPostgres(t), startPostgres(t)
	counter := &countingLockd{Lockd: c}
	east.watch(counter, "east", Config{Cancel: true})
	west.watch(counter, "west", Config{Cancel: true})
	west.sleep(west.holding("app", "lockd:billing", 1))
	west.blockOn(west.holding("app", "lockd:tx-1"), 1)
	east.holding("app", "lockd:tx-1", 1)
	east.blockOn(east.holding("app", "lockd:billing"), 1)
	counter.awaitReports(t, 2*enoughToConfirm)
}
