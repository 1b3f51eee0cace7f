//go:build unix

package dbwatch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/dbconn"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var mysqlKinds = map[string]func(testing.TB) *dbtest.Database{"MySQL": dbtest.MySQL, "MariaDB": dbtest.MariaDB}

const errInterrupted, errDeadlock = 1317, 1213

// my is a database on a real MySQL or MariaDB server, and a lockd node.
type my struct {
	testing.TB
	db      *dbtest.Database
	admin   *sql.DB
	mariaDB bool
	lockd   *client.Client
}

func onMySQL(t testing.TB, db *dbtest.Database, lockd *client.Client) *my {
	m := &my{TB: t, db: db, admin: db.Open(dbtest.Admin), lockd: lockd}
	testenv.Check(t, m.admin.QueryRow("SELECT VERSION() LIKE '%MariaDB%'").Scan(&m.mariaDB))
	return m
}

func (m *my) server() Server { return named(m, MySQL, m.db.URL(dbtest.Watcher), "my") }

func (m *my) watch(lockd Lockd) *testenv.Log {
	return watch(m, lockd, Config{Cancel: true}, m.server())
}

type myConn struct {
	*my
	conn *sql.Conn
	id   connID
}

// begin starts a transaction that is tagged as the manual says, and runs statements in it.
func (m *my) begin(tag string, statements ...string) myConn {
	return m.beginAs(dbtest.App, tag, statements...)
}

func (m *my) beginAs(user, tag string, statements ...string) myConn {
	c := myConn{my: m, conn: must(m.db.Open(user).Conn(m.Context()))(m)}
	testenv.Check(m, c.conn.QueryRowContext(m.Context(), "SELECT CONNECTION_ID()").Scan(&c.id))
	m.Cleanup(c.end)
	must(c.conn.ExecContext(m.Context(), "SET @lockd = ?", tag))(m)
	return c.run("BEGIN").run(statements...)
}

func (c myConn) run(statements ...string) myConn {
	c.Helper()
	for _, statement := range statements {
		must(c.conn.ExecContext(c.Context(), statement))(c)
	}
	return c
}

// end returns once the server has dropped the connection, so that the next test does not see it.
func (c myConn) end() {
	testenv.Eventually(c, "a connection is gone", func() bool {
		_, err := c.admin.Exec(fmt.Sprint("KILL ", c.id))
		return isMySQLError(err, errNoSuchThread)
	})
	_ = c.conn.Close()
}

// start runs a statement, which is prepared if it has arguments.
func (c myConn) start(statement string, args ...any) <-chan error {
	return async(func() error {
		_, err := c.conn.ExecContext(context.Background(), statement, args...)
		return err
	})
}

// block returns once a statement waits for a lock. It leaves INNODB_TRX alone, which
// would never be renewed.
func (c myConn) block(statement string) <-chan error {
	rowWaits := func() (n int) {
		testenv.Check(c, c.admin.QueryRow("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_waits'").Scan(new(string), &n))
		return n
	}
	before := rowWaits()
	done := c.start(statement)
	testenv.Eventually(c, "a query waits", func() (waits bool) {
		testenv.Check(c, c.admin.QueryRow("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE ID = ? AND (STATE = 'User lock' OR STATE LIKE 'Waiting for%lock')", c.id).Scan(&waits))
		return waits || rowWaits() > before
	})
	return done
}

func row(id int) string {
	return fmt.Sprint("UPDATE accounts SET balance = balance + 1 /* private */ WHERE id = ", id)
}

func wantInterrupted(t testing.TB, done <-chan error) {
	t.Helper()
	if err := result(t, done); !isMySQLError(err, errInterrupted) {
		t.Fatalf("got %v, want a killed query", err)
	}
}

// A server's cases share it, and so take turns.
func TestMySQLAndMariaDB(t *testing.T) {
	t.Parallel()
	for kind, newDatabase := range mysqlKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			for name, test := range map[string]func(*my){
				"a key against each kind of lock":             keyAgainstEachLock,
				"a cycle with PostgreSQL":                     cycleWithPostgres,
				"a cycle of two kinds of lock is broken":      mixedCycle,
				"a cycle of rows is left to the server":       cycleOfRows,
				"a session that waits for itself is final":    sessionWaitsForItself,
				"a tag that a service shares is not believed": serviceSharesATag,
				"nor is one that was left behind":             tagLeftBehind,
				"only the wait that was seen is cancelled":    onlyThatWait,
				"who is in the way":                           whoIsInTheWay,
				"an old copy of INNODB_TRX is not believed":   oldCopy,
				"ordered traffic causes no incident":          orderedTraffic,
				"the watcher reconnects":                      reconnects,
				"a fault of setup is named":                   faultOfSetup,
				"a query that it may not kill is spared":      protectedQuery,
			} {
				t.Run(name, func(t *testing.T) { test(onMySQL(t, newDatabase(t), startNode(t))) })
			}
		})
	}
}

func keyAgainstEachLock(m *my) {
	log := m.watch(m.lockd)
	table := "table " + m.db.Name + ".accounts"
	for i, test := range []struct{ holds, wants, resource string }{
		{row(1), row(1), "row 1 of " + table},
		{"INSERT INTO accounts VALUES (500, 0)", "INSERT INTO accounts VALUES (500, 0)", "row 500 of " + table},
		{"SELECT * FROM accounts WHERE id = 2 LOCK IN SHARE MODE", row(2), "row 2 of " + table},
		{row(3), "SELECT * FROM accounts WHERE id = 3 LOCK IN SHARE MODE", "row 3 of " + table},
		{"SELECT * FROM accounts", "ALTER TABLE accounts ADD note int", table},
		{"DO GET_LOCK('report', 100)", "SELECT GET_LOCK('report', 100)", "named lock report"},
	} {
		older, younger := session(m, m.lockd), session(m, m.lockd, "k")
		holder, waiter := m.begin(older.Tag(), test.holds), m.begin(younger.ID())
		query, lock := waiter.block(test.wants), askFor(m, older, "k")
		if m.mariaDB && strings.Contains(test.wants, "GET_LOCK") {
			_ = result(m, query) // it gives NULL
		} else {
			wantInterrupted(m, query)
		}
		testenv.Check(m, younger.Close(m.Context()), result(m, lock), older.Close(m.Context()))
		testenv.Eventually(m, "there is a new incident", func() bool { return len(incidents(m, m.lockd)) > i })
		if all := incidents(m, m.lockd); len(all) != i+1 || all[0].Victim != younger.ID() || all[0].Cycle[0].Key != test.resource {
			m.Errorf("%s: incident %d is: %s", test.wants, len(all), all[0].Summary)
		}
		holder.end()
		waiter.end()
	}
	if log.Count("private")+log.Count("WARN") > 0 {
		m.Error("the log has a query's text, or a warning")
	}
}

// withPostgres has two sessions lock a row on each server, in opposite orders. The
// wait in MySQL closes the cycle, and loses.
func (m *my) withPostgres(p *pg) time.Duration {
	ctx, winner, loser := m.Context(), session(m, m.lockd), session(m, m.lockd)
	winnerHere, winnerThere := m.begin(winner.ID(), row(1)), p.holding("app", winner.Tag())
	loserThere, loserHere := p.holding("app", loser.Tag(), 1), m.begin(loser.ID())
	query, began := p.blockOn(winnerThere, 1), time.Now()
	wantInterrupted(m, loserHere.start("UPDATE accounts SET balance = 1 WHERE id = ?", 1))
	took := time.Since(began)
	testenv.Check(m, loserThere.Close(ctx), result(m, query), winnerThere.Close(ctx), winner.Close(ctx), loser.Close(ctx))
	winnerHere.end()
	loserHere.end()
	return took
}

func cycleWithPostgres(m *my) {
	p := startPostgres(m)
	m.watch(m.lockd)
	p.watch(m.lockd, "pg", Config{Cancel: true})
	m.withPostgres(p)
	testenv.Eventually(m, "there is an incident", func() bool { return len(incidents(m, m.lockd)) > 0 })
	if all := incidents(m, m.lockd); len(all) != 1 || all[0].Cycle[0].Source != "my" || all[0].Cycle[1].Source != "pg" {
		m.Errorf("incident %d is: %s", len(all), all[0].Summary)
	}
}

// InnoDB sees one of these waits and the server the other, so neither sees a cycle.
func mixedCycle(m *my) {
	m.watch(m.lockd)
	first, second := m.begin("", row(1)), m.begin("", "DO GET_LOCK('report', 100)")
	second.block(row(1))
	_ = result(m, first.start("SELECT GET_LOCK('report', 100)"))
	onlyIncident(m, m.lockd, fmt.Sprintf("app (connection %d of my)", first.id))
}

func cycleOfRows(m *my) {
	m.watch(m.lockd)
	first, second := m.begin("first", row(1)), m.begin("second", row(2))
	one := first.block(row(2))
	errs := []error{result(m, second.start(row(1))), result(m, one)}
	if !slices.Contains(errs, nil) || !isMySQLError(errs[0], errDeadlock) && !isMySQLError(errs[1], errDeadlock) || len(incidents(m, m.lockd)) > 0 {
		m.Fatalf("got %v, want only the server's own deadlock", errs)
	}
}

func sessionWaitsForItself(m *my) {
	s := session(m, m.lockd)
	m.begin(s.ID(), row(1))
	query := m.begin(s.ID()).block("CREATE INDEX by_balance ON accounts (balance)")
	m.watch(m.lockd) // any sooner, and a thread that is slow to fall idle could pass for a second query
	wantInterrupted(m, query)
	if !onlyIncident(m, m.lockd, s.ID()).Final {
		m.Error("it is not final")
	}
}

const severalConfirmations = 8 // looks at rows

func serviceSharesATag(m *my) {
	counter := &countingLockd{Lockd: m.lockd}
	tag := session(m, m.lockd).ID()
	first, middle, last := m.begin(tag), m.begin("", row(1)), m.begin(tag, row(2))
	first.block(row(1))
	middle.block(row(2))
	last.run(row(3))
	m.watch(counter) // any sooner, and that update would race settleFor
	wantBlindSpot(m, m.lockd, "not one thread of work")
	counter.awaitReports(m, severalConfirmations)
}

// A job forgets to take back its tag, and a stranger gets its connection.
func tagLeftBehind(m *my) {
	counter := &countingLockd{Lockd: m.lockd}
	m.watch(counter)
	m.begin("", "DO GET_LOCK('busy', 100)")
	m.begin("").block("DO GET_LOCK('busy', 100)") // so that every look is counted
	job, holder := session(m, m.lockd), session(m, m.lockd, "k")
	conn := m.begin(job.ID(), row(2))
	counter.awaitReports(m, 2)
	conn.run("COMMIT")
	counter.awaitReports(m, int64(outlastsAfter/DefaultInterval)+10)
	conn.run("BEGIN", row(1))
	m.begin(holder.ID()).block(row(1))
	lock := askFor(m, job, "k")
	wantBlindSpot(m, m.lockd, "SET @lockd = NULL")
	counter.awaitReports(m, severalConfirmations)
	if len(lock) > 0 {
		m.Error("the job was a victim")
	}
}

func onlyThatWait(m *my) {
	db, ctx := open(m, m.server()), m.Context()
	first, _, waiter := m.begin("", row(1)), m.begin("", row(2)), m.begin("")
	query := waiter.block("UPDATE accounts SET balance = 7 WHERE id IN (1, 2)")
	stale := must(db.observe(ctx))(m).waits[0]
	first.end()
	var next lockWait
	testenv.Eventually(m, "the same statement waits for its next row", func() bool {
		waits := must(db.observe(ctx))(m).waits
		if len(waits) > 0 {
			next = waits[0]
		}
		return strings.HasPrefix(next.resource, "row 2")
	})
	if cancelled, _, err := stale.cancel(ctx, false); cancelled || err != nil || next.id == stale.id {
		m.Fatalf("the next wait was taken for the first: %v", err)
	}
	if cancelled, text, err := next.cancel(ctx, true); !cancelled || !strings.Contains(text, "balance = 7") || err != nil {
		m.Fatalf("got %v, %q, %v", cancelled, text, err)
	}
	wantInterrupted(m, query)
}

func whoIsInTheWay(m *my) {
	m.db.Exec("CREATE TABLE audit (id int)")
	db, want := open(m, m.server()), map[connID][]connID{}
	waits := func(statement string, blockers ...connID) connID {
		c := m.begin("")
		c.block(statement)
		want[c.id] = blockers
		return c.id
	}
	holder := m.begin("", row(1), "SELECT * FROM audit")
	waits(row(1), holder.id)
	waits(row(1), holder.id) // and not for the one ahead
	alter := waits("ALTER TABLE audit ADD note int", holder.id)
	waits("SELECT * FROM audit", alter)

	reader := m.begin("", "SELECT * FROM accounts WHERE id = 2 LOCK IN SHARE MODE").id
	m.begin("", "SELECT * FROM accounts WHERE id = 3 LOCK IN SHARE MODE")
	if m.mariaDB {
		reader = someReader
	}
	waits(row(2), reader)

	prepared := m.begin("", "COMMIT", "XA START 'x'", row(4), "XA END 'x'", "XA PREPARE 'x'")
	prepared.end()
	defer m.db.Exec("XA ROLLBACK 'x'")
	waits(row(4), noConnection)

	// The prepared transaction can keep its connection's id for a moment.
	var seen observation
	got := map[connID][]connID{}
	defer m.Log("the blockers are", got)
	testenv.Eventually(m, fmt.Sprint("the blockers are ", want), func() bool {
		seen = must(db.observe(m.Context()))(m)
		clear(got)
		for _, w := range reportableWaits(seen.waits) {
			got[w.waiter] = w.blockers
		}
		return maps.EqualFunc(got, want, slices.Equal)
	})
	var server string
	testenv.Check(m, m.admin.QueryRow("SELECT "+dbconn.MySQLServer).Scan(&server))
	if name := seen.connections[holder.id].name; name != dbconn.MySQLName(server, uint64(holder.id)) {
		m.Errorf("an adapter would not know %q", name)
	}
}

// A wait has ended, but another reader keeps the copy that shows it from being renewed.
func oldCopy(m *my) {
	db, ctx := open(m, m.server()), m.Context()
	holder, waiter := m.begin("", row(1)), m.begin("")
	m.begin("", row(2))
	m.begin("").block(row(2))
	query := waiter.block(row(1))
	testenv.Eventually(m, "both waits are seen", func() bool { return len(must(db.observe(ctx))(m).waits) == 2 })
	reading, stop := context.WithCancel(ctx)
	reader := async(func() (err error) {
		for tick := time.Tick(10 * time.Millisecond); err == nil && reading.Err() == nil; <-tick {
			_, err = m.admin.Exec("SELECT COUNT(*) FROM information_schema.INNODB_TRX")
		}
		return err
	})
	holder.end()
	testenv.Check(m, result(m, query))
	waiter.start("DO SLEEP(100)")
	testenv.Eventually(m, "the watcher knows that it is blind", func() bool {
		seen := must(db.observe(ctx))(m)
		if slices.ContainsFunc(seen.waits, func(w lockWait) bool { return w.waiter == waiter.id }) {
			m.Fatal("it sees a wait that has ended")
		}
		return len(seen.cannotSee) > 0
	})
	stop()
	testenv.Check(m, result(m, reader))
}

// keyAgainstRow closes a cycle with a wait for a key, which loses.
func (m *my) keyAgainstRow() time.Duration {
	ctx, older, younger := m.Context(), session(m, m.lockd, "k"), session(m, m.lockd)
	holder, waiter := m.begin(younger.ID(), row(1)), m.begin(older.ID())
	query, began := waiter.block(row(1)), time.Now()
	wantDeadlock(m, askFor(m, younger, "k"))
	took := time.Since(began)
	holder.end()
	testenv.Check(m, result(m, query), older.Close(ctx), younger.Close(ctx))
	waiter.end()
	return took
}

// orderedTraffic takes a key, a row, a named lock and another key. Each session goes from
// one connection of a pool to the next, and tags them as the manual says.
func orderedTraffic(m *my) {
	m.watch(m.lockd)
	pool, ctx, end := m.db.Open(dbtest.App), m.Context(), time.Now().Add(*trafficFor)
	pool.SetMaxIdleConns(12)
	work := func(s *client.Session, rng *rand.Rand) error {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		exec := func(statement string) error { return errorOf(conn.ExecContext(ctx, statement)) }
		outer, inner := fmt.Sprint("outer/", rng.IntN(16)), fmt.Sprint("inner/", rng.IntN(2))
		err = errors.Join(errorOf(s.Lock(ctx, outer)), exec("SET @lockd = '"+s.ID()+"'"), exec("BEGIN"), exec(row(1+rng.IntN(6))),
			exec(fmt.Sprintf("DO GET_LOCK('n%d', 100)", rng.IntN(3))), errorOf(s.Lock(ctx, inner)))
		if rng.IntN(100) == 0 {
			time.Sleep(3 * copyLasts) // long enough for the waits behind it to be confirmed
		}
		return errors.Join(err, exec("DO RELEASE_ALL_LOCKS()"), exec("COMMIT"), exec("SET @lockd = NULL"), s.Unlock(ctx, outer, inner))
	}
	var workers errgroup.Group
	for i := range uint64(12) {
		s, rng := session(m, m.lockd), rand.New(rand.NewPCG(i, 0))
		workers.Go(func() (err error) {
			for err == nil && time.Now().Before(end) {
				err = work(s, rng)
			}
			return err
		})
	}
	testenv.Check(m, workers.Wait())
	if all := incidents(m, m.lockd); len(all) > 0 {
		m.Fatalf("%d incidents, such as: %s", len(all), all[0].Summary)
	}
	wantEveryTagBelieved(m, m.lockd)
}

func errorOf[T any](_ T, err error) error { return err }

func reconnects(m *my) {
	log := watch(m, m.lockd, Config{}, named(m, MySQL, m.db.DSN(dbtest.Watcher), "my"))
	var id connID
	testenv.Check(m, m.admin.QueryRow("SELECT MAX(ID) FROM information_schema.PROCESSLIST WHERE USER = 'watcher'").Scan(&id))
	m.db.Exec(fmt.Sprint("KILL ", id))
	testenv.Eventually(m, "it is back", func() bool { return log.Count("msg=watching") == 2 })
	m.keyAgainstRow()
}

func faultOfSetup(m *my) {
	for dsn, want := range map[string][]string{
		m.db.URL(dbtest.App): {"GRANT PROCESS ON *.* TO 'app'@'%'", "GRANT SELECT ON performance_schema.*", "GRANT CONNECTION"},
		strings.Replace(m.db.DSN(dbtest.Watcher), "@", "x@", 1): {"Access denied"},
	} {
		wantRefusal(m, must(MySQL(dsn))(m), want)
	}
}

func wantRefusal(t testing.TB, server Server, want []string) {
	t.Helper()
	config := Config{Servers: []Server{server}, Cancel: true, Logger: slog.New(slog.DiscardHandler)}
	err := result(t, async(func() error { return Watch(t.Context(), nil, config) }))
	for _, part := range want {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), dbtest.Password) {
			t.Errorf("got %v, want %q and no password", err, part)
		}
	}
}

// On MySQL, the admin has SYSTEM_USER. Once the watcher knows, the other party loses.
func protectedQuery(m *my) {
	if m.mariaDB {
		return // which has no such users
	}
	m.watch(m.lockd)
	s := must(m.lockd.NewSession(m.Context(), client.WithPriority(1)))(m)
	m.begin(s.ID(), row(1))
	m.beginAs(dbtest.Admin, "job", row(2)).block(row(1))
	other := wire.SourceReport{CanCancel: true, Waits: []wire.SourceWait{{ID: "w", Waiter: s.ID(), Blocker: "job"}}}
	testenv.Eventually(m, "the other wait is to be ended", func() bool {
		return len(must(m.lockd.Report(m.Context(), "other", other))(m).Cancel) > 0
	})
}

func TestMariaDBWithItsDefaultsSaysWhatItCannotSee(t *testing.T) {
	t.Parallel()
	m := onMySQL(t, dbtest.NewMariaDB(t), startNode(t))
	m.watch(m.lockd)
	wantBlindSpot(t, m.lockd, "Tags in @lockd")
	wantBlindSpot(t, m.lockd, "GET_LOCK")
	holder := m.begin("", row(1))
	m.begin("").block(row(1))
	wantStuck(t, m.lockd, fmt.Sprintf("app (connection %d of my)", holder.id))
}

func BenchmarkMySQL(b *testing.B) {
	for kind, newDatabase := range mysqlKinds {
		start := func(b *testing.B) *my {
			m := onMySQL(b, newDatabase(b), startLockd(b)[0])
			m.watch(m.lockd)
			return m
		}
		b.Run(kind+"/KeyAgainstRow", func(b *testing.B) {
			m := start(b)
			measure(b, func(int) time.Duration { return m.keyAgainstRow() })
		})
		b.Run(kind+"/WithPostgres", func(b *testing.B) {
			m, p := start(b), startPostgres(b)
			p.watch(m.lockd, "pg", Config{Cancel: true})
			measure(b, func(int) time.Duration { return m.withPostgres(p) })
		})
	}
}
