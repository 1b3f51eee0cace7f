//go:build unix

package dbwatch

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// These are the waits that pg_blocking_pids does not show, or not whose they are.

const tagRemotes = "postgres_fdw.application_name=lockd:%c"

func (p *pg) run(conn *pgx.Conn, statements ...string) *pgx.Conn {
	p.Helper()
	for _, statement := range statements {
		must(conn.Exec(p.Context(), statement))(p)
	}
	return conn
}

func (p *pg) start(conn *pgx.Conn, statement string) <-chan error {
	return async(p.statement(conn, statement))
}

func (p *pg) statement(conn *pgx.Conn, statement string) func() error {
	return func() error {
		_, err := conn.Exec(p.Context(), statement)
		return err
	}
}

// linkTo makes the table "far" stand for another server's accounts.
func (p *pg) linkTo(other *pg) {
	host, port, _ := net.SplitHostPort(other.db.Addr)
	p.db.Exec("CREATE EXTENSION postgres_fdw",
		fmt.Sprintf("CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'postgres')", host, port),
		"CREATE USER MAPPING FOR app SERVER other OPTIONS (user 'app', password '"+dbtest.Password+"')",
		"CREATE FOREIGN TABLE far (id int, balance int) SERVER other OPTIONS (table_name 'accounts')",
		"GRANT ALL ON far TO app")
}

const updateFar = "UPDATE far SET balance = 1 WHERE id = 1"

func TestCyclesThroughPostgresFDW(t *testing.T) {
	t.Parallel()
	c, east, west := startNode(t), startPostgres(t, tagRemotes), startPostgres(t, tagRemotes)
	east.linkTo(west)
	west.linkTo(east)
	east.watch(c, "east", Config{Cancel: true})
	west.watch(c, "west", Config{Cancel: true})
	ctx := t.Context()

	// With no tag, each locks its own server's row and then the other's.
	older, younger := east.holding("app", "", 1), west.holding("app", "", 1)
	olderQuery := east.start(older, updateFar)
	testenv.Eventually(t, "the first waits", func() bool { return must(c.Sources(ctx))(t)[1].Waits > 0 })
	wantCancelled(t, result(t, west.start(younger, updateFar)))
	testenv.Check(t, younger.Close(ctx), result(t, olderQuery))
	east.run(older, "COMMIT")

	// A session has a remote row, and waits for a key whose holder wants that row.
	holder, s := session(t, c, "k"), session(t, c)
	east.run(east.holding("app", s.Tag()), updateFar)
	west.blockOn(west.holding("app", holder.Tag()), 1)
	wantDeadlock(t, askFor(t, s, "k"))
	testenv.Eventually(t, "there are two incidents", func() bool { return len(incidents(t, c)) == 2 })
}

func TestALoopBackThroughPostgresFDWIsFinal(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	p.linkTo(p)
	p.watch(c, "db", Config{Cancel: true})
	wantBlindSpot(t, c, "postgres_fdw.application_name")
	p.db.Exec("ALTER DATABASE postgres SET postgres_fdw.application_name = 'lockd:%c'")
	conn := p.holding("app", "shop", 1)
	wantCancelled(t, result(t, p.start(conn, updateFar)))
	if incident := onlyIncident(t, c, fmt.Sprintf("shop (pid %d of db)", conn.PgConn().PID())); !incident.Final {
		t.Error("it is not final")
	}
}

func TestAPreparedTransactionIsFoundByItsIDOrReported(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	p.watch(c, "db", Config{Cancel: true})
	holder, s := session(t, c, "k"), session(t, c)
	p.run(p.holding("app", "", 2), "PREPARE TRANSACTION 'order-17'")
	p.blockOn(p.holding("app", ""), 2)
	wantStuck(t, c, "order-17 (prepared transaction", "ROLLBACK PREPARED")

	p.run(p.holding("app", "", 1), "PREPARE TRANSACTION 'order-18 "+s.Tag()+"'")
	p.blockOn(p.holding("app", holder.Tag()), 1)
	wantDeadlock(t, askFor(t, s, "k"))
	onlyIncident(t, c, s.ID())
}

func TestADeferrableWaitIsPartOfACycle(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	p.watch(c, "db", Config{Cancel: true})
	writer, reader := session(t, c), session(t, c, "k")
	tag := func(s *client.Session) string { return "SET LOCAL application_name = '" + s.Tag() + "'" }
	p.run(p.connect("app"), "BEGIN ISOLATION LEVEL SERIALIZABLE", tag(writer), "UPDATE accounts SET balance = 1 WHERE id = 1")
	conn := p.run(p.connect("app"), "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE", tag(reader))
	query := p.block(conn, p.statement(conn, "SELECT sum(balance) FROM accounts"))
	askFor(t, writer, "k")
	wantCancelled(t, result(t, query))
	if key := onlyIncident(t, c, reader.ID()).Cycle[0].Key; key != "a safe snapshot" {
		t.Errorf("it waited for %q", key)
	}
}

func TestAStandbysWaitForAReplayedLockIsReported(t *testing.T) {
	t.Parallel()
	c, primary := startNode(t), startPostgres(t)
	standby := onPostgres(t, primary.db.Standby())
	watch(t, c, Config{Cancel: true}, primary.server("primary"), standby.server("standby"))
	primary.run(primary.holding("app", ""), "LOCK TABLE accounts")
	primary.db.Exec("SELECT pg_switch_wal()") // which sends the lock on its way
	testenv.Eventually(t, "the lock is replayed", func() (held bool) {
		testenv.Check(t, standby.admin.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE mode = 'AccessExclusiveLock')").Scan(&held))
		return held
	})
	standby.start(standby.connect("app"), "SELECT count(*) FROM accounts")
	wantStuck(t, c, "`table accounts` in `standby`", "transaction on its primary")
	wantBlindSpot(t, c, "replayed from its primary")
}

func TestTheWatcherRestartsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	server := named(t, Postgres, p.db.PgBouncer(1).DSN(dbtest.Watcher), "db")
	for range 2 {
		log, stop := watchUntilStopped(t, c, Config{Cancel: true}, server)
		k := newKeyAndRow(p, []*client.Client{c, c}, -1, "app")
		query, lock := p.blockOn(k.keyConn, 1), k.askForKey()
		wantCancelled(t, result(t, query))
		ctx := t.Context()
		testenv.Check(t, k.keyHolder.Close(ctx), result(t, lock), k.rowHolder.Close(ctx), k.rowConn.Close(ctx), k.keyConn.Close(ctx))
		if log.Count("WARN") > 0 { // before the stop, which may cut short the answer to its cancel
			t.Fatalf("the watcher had trouble:\n%s", log)
		}
		stop()
	}
}

func TestAProxyThatRepeatsEveryReportHidesNoDeadlock(t *testing.T) {
	t.Parallel()
	c, p := startNode(t), startPostgres(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, to := range []io.Writer{io.Discard, io.Discard, w} {
			again, _ := http.NewRequestWithContext(r.Context(), r.Method, c.Addrs()[0]+r.URL.Path, bytes.NewReader(body))
			again.Header = r.Header
			if answer, err := http.DefaultClient.Do(again); err == nil {
				_, _ = io.Copy(to, answer.Body)
				_ = answer.Body.Close()
			}
		}
	}))
	t.Cleanup(proxy.Close)
	behind := must(client.New(client.Config{Addrs: []string{proxy.URL}}))(t)
	t.Cleanup(func() { _ = behind.Close() })
	p.watch(behind, "db", Config{})
	newKeyAndRow(p, []*client.Client{c, c}, 0, "app").rowHolderLoses()
}
