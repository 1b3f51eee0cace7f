//go:build unix

package dbwatch

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var trafficFor = flag.Duration("traffic", 2*time.Second, "how long the test of correctly ordered traffic runs")

func result(t testing.TB, done <-chan error) error {
	t.Helper()
	select {
	case err := <-done:
		return err
	case <-time.After(testenv.Patience):
		t.Fatal("a wait did not end")
		return nil
	}
}

func wantCancelled(t testing.TB, err error) {
	t.Helper()
	if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "57014" {
		t.Fatalf("got %v, want a cancelled query", err)
	}
}

func incidents(t testing.TB, c *client.Client) []*wire.Incident {
	return must(c.Deadlocks(t.Context(), client.DeadlockQuery{}))(t).Deadlocks
}

func onlyIncident(t testing.TB, c *client.Client, victim string) *wire.Incident {
	t.Helper()
	testenv.Eventually(t, "there is an incident", func() bool { return len(incidents(t, c)) > 0 })
	all := incidents(t, c)
	if i := all[0]; len(all) != 1 || i.Victim != victim {
		t.Fatalf("got %d incidents, the last with victim %q, want %q: %s", len(all), i.Victim, victim, i.Summary)
	}
	t.Log(all[0].Summary, all[0].Reason, all[0].Cause, all[0].Cure)
	return all[0]
}

// keyAndRow is a session that holds a key, and one that holds a row. The first is older.
type keyAndRow struct {
	*pg
	keyHolder, rowHolder *client.Session
	keyConn, rowConn     *pgx.Conn
}

func newKeyAndRow(p *pg, lockd []*client.Client, keyPriority int64, keyRole string) keyAndRow {
	k := keyAndRow{pg: p}
	k.keyHolder = must(lockd[0].NewSession(p.Context(), client.WithName("transfer"), client.WithPriority(keyPriority)))(p)
	k.rowHolder = must(lockd[1].NewSession(p.Context(), client.WithName("refund")))(p)
	must(k.keyHolder.Lock(p.Context(), "account/1"))(p)
	k.keyConn, k.rowConn = p.holding(keyRole, k.keyHolder.Tag()), p.holding("app", k.rowHolder.Tag(), 1)
	return k
}

func (k keyAndRow) askForKey() <-chan error {
	return askFor(k, k.rowHolder, "account/1")
}

// rowHolderLoses closes the cycle, checks the victim, and lets the other finish.
func (k keyAndRow) rowHolderLoses(queued ...func()) time.Duration {
	query, began := k.blockOn(k.keyConn, 1), time.Now()
	if err := result(k, k.askForKey()); !errors.Is(err, client.ErrDeadlock) {
		k.Fatalf("got %v, want a deadlock", err)
	}
	took, ctx := time.Since(began), k.Context()
	testenv.Check(k, k.rowConn.Close(ctx), k.rowHolder.Close(ctx))
	for _, finish := range queued {
		finish()
	}
	testenv.Check(k, result(k, query), k.keyConn.Close(ctx), k.keyHolder.Close(ctx))
	return took
}

func TestAKeyAgainstARowCostsOneVictim(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		cancel bool
		role   string
	}{"without cancel": {false, "app"}, "where the query is a superuser's": {true, "admin"}} {
		t.Run(name, func(t *testing.T) {
			lockd, p := startLockd(t), startPostgres(t)
			p.watch(lockd[2], "db", Config{Cancel: test.cancel})
			k := newKeyAndRow(p, lockd, -1, test.role) // the query would lose if it could be cancelled
			victim := k.rowHolder.ID()
			k.rowHolderLoses()
			if step := onlyIncident(t, lockd[0], victim).Cycle[1]; step.Key != "row (0,1) of table accounts" || step.Name != "transfer" {
				t.Errorf("the outside step is %+v", step)
			}
		})
	}
}

func TestAVictimsQueryIsCancelledAndItsSessionAborted(t *testing.T) {
	t.Parallel()
	lockd, p := startLockd(t), startPostgres(t)
	log := p.watch(lockd[2], "db", Config{Cancel: true})
	k := newKeyAndRow(p, lockd, -1, "app")
	victim, query, lock := k.keyHolder.ID(), p.blockOn(k.keyConn, 1), k.askForKey()
	wantCancelled(t, result(t, query))
	onlyIncident(t, lockd[0], victim)
	if state := must(lockd[0].Session(t.Context(), victim))(t).State; state != wire.Aborted {
		t.Errorf("the victim is %s", state)
	}
	testenv.Check(t, k.keyHolder.Close(t.Context()), result(t, lock))
	testenv.Eventually(t, "the log tells of it", func() bool { return log.Count("cancelled a query") > 0 })
	if log.Count("private") > 0 {
		t.Error("the log has the query's text")
	}
}

func TestABystanderInARowsQueueIsSpared(t *testing.T) {
	t.Parallel()
	lockd, p := startLockd(t), startPostgres(t)
	p.watch(lockd[2], "db", Config{Cancel: true})
	k := newKeyAndRow(p, lockd, 0, "app")
	victim, bystander := k.rowHolder.ID(), p.holding("app", "")
	query := p.blockOn(bystander, 1)
	k.rowHolderLoses(func() { testenv.Check(t, result(t, query), bystander.Close(t.Context())) })
	onlyIncident(t, lockd[0], victim)
}

func TestAnUntaggedConnectionCarriesAChain(t *testing.T) {
	t.Parallel()
	lockd, p := startLockd(t), startPostgres(t)
	p.watch(lockd[2], "db", Config{})
	k := newKeyAndRow(p, lockd, 0, "app")
	between := p.holding("app", "report", 2)
	p.blockOn(between, 1)
	p.blockOn(k.keyConn, 2)
	if err := result(t, k.askForKey()); !errors.Is(err, client.ErrDeadlock) {
		t.Fatalf("got %v, want a deadlock", err)
	}
	if cycle := onlyIncident(t, lockd[0], k.rowHolder.ID()).Cycle; len(cycle) != 3 || !strings.HasPrefix(cycle[2].Session, "report (pid ") {
		t.Errorf("the cycle is %+v", cycle)
	}
}

// acrossServers has two transactions lock a row on each of two servers, in
// opposite orders, and checks that the second one loses.
func acrossServers(t testing.TB, east, west *pg, winner, loser string) time.Duration {
	ctx := t.Context()
	winnerEast, winnerWest := east.holding("app", winner, 1), west.holding("app", winner)
	loserWest, loserEast := west.holding("app", loser, 1), east.holding("app", loser)
	query, began := west.blockOn(winnerWest, 1), time.Now()
	wantCancelled(t, result(t, async(func() error { return update(ctx, loserEast, 1) })))
	took := time.Since(began)
	testenv.Check(t, loserWest.Close(ctx), loserEast.Close(ctx), result(t, query), winnerEast.Close(ctx), winnerWest.Close(ctx))
	return took
}

func twoServers(t testing.TB) (lockd []*client.Client, east, west *pg, log *testenv.Log) {
	lockd, east, west = startLockd(t), startPostgres(t), startPostgres(t)
	west.watch(lockd[1], "west", Config{Cancel: true})
	return lockd, east, west, east.watch(lockd[0], "east", Config{Cancel: true, ShowQueries: true})
}

func TestACycleAcrossTwoServersCostsOneVictim(t *testing.T) {
	t.Parallel()
	lockd, east, west, log := twoServers(t)
	acrossServers(t, east, west, "billing lockd:tx-9", "lockd:tx-1")
	onlyIncident(t, lockd[2], "tx-1")
	testenv.Eventually(t, "the log has the query", func() bool { return log.Count("private") > 0 })
}

func TestASessionsPriorityCountsWithNoKeyInTheCycle(t *testing.T) {
	t.Parallel()
	lockd, east, west, _ := twoServers(t)
	for i := range lockd { // whichever node detects, some of them live elsewhere
		humble := must(lockd[i].NewSession(t.Context(), client.WithName("humble"), client.WithPriority(-1)))(t)
		proud := must(lockd[(i+1)%len(lockd)].NewSession(t.Context(), client.WithName("proud")))(t)
		acrossServers(t, east, west, proud.Tag(), humble.Tag())
		testenv.Eventually(t, "there is a new incident", func() bool { return len(incidents(t, lockd[0])) > i })
		if last := incidents(t, lockd[0])[0]; last.Cycle[0].Name != "humble" || !strings.Contains(last.Reason, "priority in the cycle (-1") {
			t.Fatalf("%s %s", last.Summary, last.Reason)
		}
	}
}

func TestACycleInsideOneServerIsLeftToIt(t *testing.T) {
	t.Parallel()
	lockd, p := startLockd(t), startPostgres(t)
	p.watch(lockd[0], "db", Config{Cancel: true})
	first, second := p.holding("app", "lockd:first", 1), p.holding("app", "lockd:second", 2)
	one, other := p.blockOn(first, 2), async(func() error { return update(t.Context(), second, 1) })
	err := errors.Join(result(t, one), result(t, other))
	if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "40P01" || len(incidents(t, lockd[0])) > 0 {
		t.Fatalf("got %v and %d incidents, want only PostgreSQL's own deadlock", err, len(incidents(t, lockd[0])))
	}
}

func TestOrderedTrafficCausesNoIncident(t *testing.T) {
	t.Parallel()
	lockd, east, west, _ := twoServers(t)
	var workers errgroup.Group
	var done atomic.Int64
	var pairs [24][]*pgx.Conn
	for i := range pairs {
		pairs[i] = []*pgx.Conn{east.connect("app"), west.connect("app")}
	}
	end := time.Now().Add(*trafficFor)
	for i, conns := range pairs {
		rng := rand.New(rand.NewPCG(uint64(i), 0))
		workers.Go(func() error {
			// One session does it all, so stale reports name parties that still exist.
			s, err := lockd[i%len(lockd)].NewSession(t.Context())
			for err == nil && time.Now().Before(end) {
				err = orderedWork(t.Context(), s, conns, rng)
				done.Add(1)
			}
			return err
		})
	}
	testenv.Check(t, workers.Wait())
	if all := incidents(t, lockd[0]); len(all) > 0 {
		t.Fatalf("%d incidents, such as: %s", len(all), all[0].Summary)
	}
	wantEveryTagBelieved(t, lockd[0])
	t.Logf("%d transactions", done.Load())
}

func wantEveryTagBelieved(t testing.TB, c *client.Client) {
	if listed := fmt.Sprint(must(c.Sources(t.Context()))(t)); strings.Contains(listed, "has the tag") {
		t.Errorf("the sources are %s", listed)
	}
}

// orderedWork takes an outer key, a row in the east, an inner key and a row in
// the west, so that each system has waits for holders that wait in the others.
func orderedWork(ctx context.Context, s *client.Session, conns []*pgx.Conn, rng *rand.Rand) error {
	keys := []string{fmt.Sprint("outer/", rng.IntN(16)), fmt.Sprint("inner/", rng.IntN(4))}
	for i, conn := range conns {
		if _, err := s.Lock(ctx, keys[i]); err != nil {
			return err
		}
		if err := errors.Join(begin(ctx, conn, s.Tag()), update(ctx, conn, 1+rng.IntN(6>>i))); err != nil {
			return err
		}
	}
	if rng.IntN(200) == 0 {
		time.Sleep(4 * DefaultInterval) // long enough for the waits behind it to be confirmed
	}
	for _, conn := range conns {
		if _, err := conn.Exec(ctx, "COMMIT"); err != nil {
			return err
		}
	}
	return s.Unlock(ctx, keys...)
}

func TestTheWatcherReconnects(t *testing.T) {
	t.Parallel()
	lockd, p := startLockd(t), startPostgres(t)
	log := p.watch(lockd[2], "db", Config{})
	must(p.admin.Exec(t.Context(), "ALTER ROLE watcher NOLOGIN"))(t)
	must(p.admin.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'watcher'"))(t)
	testenv.Eventually(t, "it is refused", func() bool { return log.Count("refused the connection") > 0 })
	wantBlindSpot(t, lockd[0], "cannot read the server")
	must(p.admin.Exec(t.Context(), "ALTER ROLE watcher LOGIN"))(t)
	newKeyAndRow(p, lockd, 0, "app").rowHolderLoses()
}

func TestAFaultOfSetupIsNamed(t *testing.T) {
	t.Parallel()
	p := startPostgres(t)
	for dsn, want := range map[string][]string{
		p.dsn("app"): {"GRANT pg_read_all_stats TO app", "GRANT pg_signal_backend TO app"},
		strings.Replace(p.dsn("watcher"), dbtest.Password, dbtest.Password+"x", 1): {"password authentication failed"},
		strings.Replace(p.dsn("watcher"), "/postgres?", "/shop?", 1):               {`database "shop" does not exist`},
	} {
		wantRefusal(t, must(Postgres(dsn))(t), want)
	}
}

// open connects to a server as its watcher would.
func open(t testing.TB, server Server) database {
	db := must(server.connect(t.Context(), true))(t)
	t.Cleanup(func() { db.close(context.Background()) })
	must(db.describe(t.Context()))(t)
	return db
}

func TestOnlyTheWaitThatWasSeenIsCancelled(t *testing.T) {
	t.Parallel()
	p, ctx := startPostgres(t), t.Context()
	s, first, waiter := open(t, p.server("db")), p.holding("app", "", 1), p.holding("app", "")
	p.holding("app", "", 2)
	query := p.blockOn(waiter, 1)
	stale := must(s.observe(ctx))(t).waits[0]
	testenv.Check(t, first.Close(ctx), result(t, query))
	query = p.blockOn(waiter, 2)
	if cancelled, _, err := stale.cancel(ctx, false); cancelled || err != nil {
		t.Fatalf("the next wait was cancelled: %v", err)
	}
	if cancelled, text, err := must(s.observe(ctx))(t).waits[0].cancel(ctx, false); !cancelled || text != "" || err != nil {
		t.Fatalf("got %v, %q, %v", cancelled, text, err)
	}
	wantCancelled(t, result(t, query))
}

func TestResourcesAreNamed(t *testing.T) {
	t.Parallel()
	p, ctx := startPostgres(t), t.Context()
	must(p.admin.Exec(ctx, "CREATE TABLE audit ()"))(t)
	holder := p.holding("admin", "")
	var want []string
	for statement, resource := range map[string]string{
		"LOCK TABLE audit":                     "table audit",
		"SELECT pg_advisory_xact_lock(-7)":     "advisory lock -7",
		"SELECT pg_advisory_xact_lock(-1, 2)":  "advisory lock (-1,2)",
		"INSERT INTO accounts VALUES (999, 0)": "a row of transaction",
	} {
		must(holder.Exec(ctx, statement))(t)
		waiter := p.holding("admin", "")
		p.block(waiter, func() error {
			_, err := waiter.Exec(ctx, statement)
			return err
		})
		want = append(want, resource)
	}
	waits := must(open(t, p.server("db")).observe(ctx))(t).waits
	if !slices.EqualFunc(waits, want, func(w lockWait, resource string) bool { return strings.HasPrefix(w.resource, resource) }) {
		t.Errorf("got %+v, want %q", waits, want)
	}
}

// measure reports the time from the wait that closes a cycle to its victim's error.
func measure(b *testing.B, deadlock func(i int) time.Duration) {
	var times []time.Duration
	for b.Loop() {
		time.Sleep(rand.N(DefaultInterval)) // so as not to keep step with the watchers
		times = append(times, deadlock(len(times)))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
}

func BenchmarkKeyAgainstRow(b *testing.B) {
	lockd, p := startLockd(b), startPostgres(b)
	p.watch(lockd[2], "db", Config{Cancel: true})
	measure(b, func(int) time.Duration { return newKeyAndRow(p, lockd, 0, "app").rowHolderLoses() })
}

func BenchmarkAcrossTwoServers(b *testing.B) {
	_, east, west, _ := twoServers(b)
	measure(b, func(i int) time.Duration {
		return acrossServers(b, east, west, fmt.Sprint("lockd:old-", i), fmt.Sprint("lockd:young-", i))
	})
}
