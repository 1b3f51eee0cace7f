package databases

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdpgx"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// keyAgainstPool returns a key's holder, and as many waiters for it as p has connections.
// They all do closing just before their cycle closes.
func keyAgainstPool(p pool, size int, closing work) []work {
	key, met := newKey(), meeting(size+1)
	return append(slices.Repeat([]work{do(p.transaction(met, closing, lock(key)))}, size), do(lock(key), met, closing, p.alone("SELECT 1")))
}

// keyAgainstRow returns the bodies of two Dos that take a key and a row in opposite orders.
func keyAgainstRow(p pool, row int, closing work) (keyFirst, rowFirst work) {
	key, met := newKey(), meeting(2)
	return steps(lock(key), met, closing, p.alone(credit(row))), p.transaction(within(credit(row)), met, closing, lock(key))
}

// rivals puts each of two bodies in a Do, the older one first. The victim's rerun waits until
// the other is done. PostgreSQL would let it take back a row whose waiter has yet to wake,
// which is a second deadlock.
func rivals(older, younger work) []work {
	begun, done := meeting(2), make(chan struct{})
	finish := sync.OnceFunc(func() { close(done) })
	rival := func(body work) work {
		rerun := false
		awaitTurn := func(ctx context.Context) error {
			if rerun {
				select {
				case <-done:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			rerun = true
			return nil
		}
		return func(ctx context.Context) error {
			defer finish()
			return do(awaitTurn, body)(ctx)
		}
	}
	return []work{rival(steps(begun, older)), steps(begun, rival(younger))}
}

func sleep(d time.Duration) work {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

// callTo returns a call to another service, which does w under Handler.
func callTo(t *testing.T, w work) work {
	server := httptest.NewServer(billing.Handler(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if err := w(r.Context()); err != nil {
			http.Error(answer, err.Error(), http.StatusConflict)
		}
	})))
	t.Cleanup(server.Close)
	caller := &http.Client{Transport: shop.Transport(nil)}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/charge", nil)
		if err != nil {
			return err
		}
		response, err := caller.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
}

func TestEachKindOfDeadlockCostsOneVictim(t *testing.T) {
	playAll(t, stacks, []scenario{
		{"a key's holder needs a connection", func(t *testing.T, db shopDatabase) {
			oneVictim(t, outcome{cure: "before the connection"}, keyAgainstPool(db.open(t, 2, shop), 2, nothing)...)
		}},
		{"every request asks for a second connection", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 3, shop)
			each := request(p.transaction(meeting(3), p.alone("SELECT 1")))
			oneVictim(t, outcome{fails: true, cure: "pass its transaction down"}, each, each, each)
		}},
		{"a key against a row, whose statement is the victim", func(t *testing.T, db shopDatabase) {
			keyFirst, rowFirst := keyAgainstRow(db.open(t, 4, shop), 1, nothing)
			oneVictim(t, outcome{cure: "before the transaction begins"}, rivals(rowFirst, keyFirst)...)
			wantBalance(t, db.Database, 1, 2)
		}},
		{"a key against a row, whose holder is the victim", func(t *testing.T, db shopDatabase) {
			keyFirst, rowFirst := keyAgainstRow(db.open(t, 4, shop), 2, nothing)
			oneVictim(t, outcome{cure: "before the transaction begins"}, rivals(keyFirst, rowFirst)...)
			wantBalance(t, db.Database, 2, 2)
		}},
		{"a second connection waits for the first", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 4, shop)
			oneVictim(t, outcome{final: true, cure: "in the open transaction"}, request(p.transaction(within(credit(3)), p.alone(credit(3)))))
			wantBalance(t, db.Database, 3, 0)
		}},
		{"a query waits for the first connection, after some rows", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 4, shop)
			oneVictim(t, outcome{final: true}, request(p.transaction(within(credit(6)), p.reading("SELECT id FROM accounts ORDER BY id FOR UPDATE"))))
		}},
		{"a query waits for the first connection, after rows that the server has sent", func(t *testing.T, db shopDatabase) {
			p, wide := db.open(t, 4, shop), "SELECT concat(repeat('x', 4000), id) FROM accounts ORDER BY id FOR UPDATE"
			oneVictim(t, outcome{final: true}, request(p.transaction(within(credit(60)), p.reading(wide))))
		}},
		{"an index build waits for the first connection", func(t *testing.T, db shopDatabase) {
			p, build := db.open(t, 4, shop), "CREATE INDEX CONCURRENTLY by_balance ON accounts (balance)"
			if db.driver == "mysql" {
				build = "CREATE INDEX by_balance ON accounts (balance)"
			}
			oneVictim(t, outcome{final: true, cure: "end the transaction first"}, do(p.transaction(within(credit(4)), p.alone(build))))
		}},
		{"a service calls another that needs its row", func(t *testing.T, db shopDatabase) {
			charge := callTo(t, db.open(t, 4, billing).transaction(within(credit(5))))
			oneVictim(t, outcome{final: true, cure: "End the transaction before"}, request(db.open(t, 4, shop).transaction(within(credit(5)), charge)))
		}},
	})
}

// awaited runs each on a goroutine of its own, in Await.
func awaited(all ...work) work {
	return func(ctx context.Context) error {
		errs := make([]error, len(all))
		var group sync.WaitGroup
		for i, w := range all {
			group.Go(func() { errs[i] = w(ctx) })
		}
		return client.Await(ctx, func() error {
			group.Wait()
			return errors.Join(errs...)
		})
	}
}

func TestDeadlocksThroughLayers(t *testing.T) {
	playAll(t, adapters, []scenario{
		{"a request holds the connection and its Do waits", func(t *testing.T, db shopDatabase) {
			p, key, begun, met := db.open(t, 1, shop), newKey(), meeting(2), meeting(2)
			oneVictim(t, outcome{fails: true}, do(begun, lock(key), met, p.alone("SELECT 1")), steps(begun, request(p.transaction(met, do(lock(key))))))
		}},
		{"an outer Do holds the connection and reruns", func(t *testing.T, db shopDatabase) {
			p, key, met := db.open(t, 1, shop), newKey(), meeting(2)
			oneVictim(t, outcome{}, rivals(steps(lock(key), met, p.alone("SELECT 1")), p.transaction(met, do(lock(key))))...)
		}},
		{"a helper drains a pool of one", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 1, shop)
			oneVictim(t, outcome{final: true}, do(p.transaction(do(p.alone("SELECT 1")))))
		}},
		{"an inner Do loses in an outer one's transaction", func(t *testing.T, db shopDatabase) {
			p, key, met := db.open(t, 4, shop), newKey(), meeting(2)
			oneVictim(t, outcome{}, rivals(
				p.transaction(within(credit(1)), met, lock(key)),
				p.transaction(within(credit(2)), do(lock(key), met, within(credit(1)))))...)
			wantBalance(t, db.Database, 1, 2)
			wantBalance(t, db.Database, 2, 1)
		}},
		{"a victim's goroutine leaves no statement behind", func(t *testing.T, db shopDatabase) {
			p, key, met := db.open(t, 4, shop), newKey(), meeting(2)
			oneVictim(t, outcome{}, rivals(p.transaction(within(credit(3)), met, lock(key)), steps(lock(key), met, awaited(p.alone(credit(3)))))...)
			wantBalance(t, db.Database, 3, 2)
		}},
		{"goroutines each ask for a second connection", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 2, shop)
			each := p.transaction(meeting(2), p.alone("SELECT 1"))
			oneVictim(t, outcome{fails: true}, request(awaited(each, each)))
		}},
		{"a request awaits a goroutine that needs its connection", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 1, shop)
			oneVictim(t, outcome{final: true}, request(p.transaction(awaited(p.alone("SELECT 1")))))
		}},
		{"a request that tries again is told again", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 1, shop)
			lose := func(ctx context.Context) error {
				if err := p.exec(ctx, "SELECT 1"); !errors.Is(err, client.ErrDeadlock) {
					return errors.Join(errors.New("no deadlock"), err)
				}
				return nil
			}
			incidents := incidentsFromNow(t)
			if errs := together(t.Context(), request(p.transaction(lose, lose))); len(errs) > 0 {
				t.Fatal(errs)
			}
			testenv.Eventually(t, "both are incidents", func() bool { return len(incidents()) == 2 })
		}},
		{"a stranger's request counts under Handler", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 1, billing)
			lost := make(chan error, 1)
			call := callTo(t, func(ctx context.Context) error {
				lost <- p.transaction(p.alone("SELECT 1"))(ctx)
				return nil
			})
			oneVictim(t, outcome{final: true}, steps(call, func(context.Context) error { return <-lost }))
		}},
		{"a crowd that keeps draining the pool gets through", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 3, shop)
			each := do(p.transaction(meeting(3), within("SELECT 1"), p.alone("SELECT 1")))
			testenv.Check(t, together(t.Context(), slices.Repeat([]work{each}, 8)...)...)
			// Incidents are listed in order, so those of the crowd come before this one's.
			incidents, one := incidentsFromNow(t), db.open(t, 1, shop)
			together(t.Context(), do(one.transaction(one.alone("SELECT 1"))))
			testenv.Eventually(t, "the last is listed", func() bool { return len(incidents()) > 0 && incidents()[0].Final })
		}},
		{"transactions that are tagged by hand as well", func(t *testing.T, db shopDatabase) {
			p, key, met := db.open(t, 4, shop), newKey(), meeting(2)
			tag := func(ctx context.Context) error {
				return within("SET LOCAL application_name = '" + ctx.Value(sessionKey{}).(*client.Session).Tag() + "'")(ctx)
			}
			oneVictim(t, outcome{},
				rivals(p.transaction(tag, within(credit(4)), met, lock(key)), steps(lock(key), met, p.transaction(tag, within(credit(4)))))...)
			wantBalance(t, db.Database, 4, 2)
		}},
	})
}

// A phantom would be found in less than these.
var (
	outlastAPoolDeadlock = sleep(150 * time.Millisecond)
	outlastARowDeadlock  = sleep(400 * time.Millisecond)
)

// background returns a step that starts w with the context that it is given, and one that waits for w unseen.
func background(w work) (start, join work) {
	done := make(chan error, 1)
	start = func(ctx context.Context) error {
		go func() { done <- w(ctx) }()
		return nil
	}
	return start, func(context.Context) error { return <-done }
}

func TestNoPhantoms(t *testing.T) {
	playAll(t, adapters, []scenario{
		{"one holder can finish", func(t *testing.T, db shopDatabase) {
			p, met := db.open(t, 3, shop), meeting(3)
			greedy := do(p.transaction(met, p.alone("SELECT 1")))
			noVictim(t, greedy, greedy, do(p.transaction(met, outlastAPoolDeadlock)))
		}},
		{"lockd is down", func(t *testing.T, db shopDatabase) {
			c, err := client.New(client.Config{Addrs: []string{testenv.FreeAddr()}, GiveUpAfter: 50 * time.Millisecond})
			testenv.Check(t, err)
			defer c.Close()
			slow := db.open(t, 1, c).transaction(within("SELECT pg_sleep(0.4)"))
			noVictim(t, func(ctx context.Context) error {
				return c.Do(ctx, func(ctx context.Context, _ *client.Session) error { return slow(ctx) })
			})
		}},
		{"one holder is unknown", func(t *testing.T, db shopDatabase) {
			p, met := db.open(t, 2, shop), meeting(2)
			noVictim(t, do(p.transaction(met, p.alone("SELECT 1"))), p.transaction(met, outlastAPoolDeadlock))
		}},
		{"background work waits for its starter's connection", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 1, shop)
			start, join := background(p.alone("SELECT 1"))
			noVictim(t, do(p.transaction(start, outlastAPoolDeadlock), join))
		}},
		{"background work has the connection that its starter waits for", func(t *testing.T, db shopDatabase) {
			p, met := db.open(t, 1, shop), meeting(2)
			start, join := background(p.transaction(met, outlastAPoolDeadlock))
			noVictim(t, do(start, met, p.alone("SELECT 1"), join))
		}},
		{"background work waits for its starter's row", func(t *testing.T, db shopDatabase) {
			p := db.open(t, 2, shop)
			start, join := background(p.alone(credit(1)))
			noVictim(t, do(p.transaction(within(credit(1)), start, outlastARowDeadlock), join))
		}},
		{"a transaction is handed to another goroutine", func(t *testing.T, db shopDatabase) {
			p, met := db.open(t, 1, shop), meeting(2)
			noVictim(t, do(func(ctx context.Context) error {
				exec, end, err := p.begin(ctx)
				if err != nil {
					return err
				}
				use := func(ctx context.Context) error { return exec(ctx, "SELECT 1") }
				start, join := background(steps(use, met, outlastAPoolDeadlock, func(context.Context) error { return end(true) }))
				return steps(start, met, p.alone("SELECT 1"), join)(ctx)
			}))
		}},
	})
}

// PgBouncer leaves an application_name on its one backend for the stranger, who has none.
func TestANameThatPgBouncerPassesOnMeansNothing(t *testing.T) {
	db := watch(t, dbtest.Postgres(t))
	url := db.PgBouncer(1).DSN(dbtest.App) + "&default_query_exec_mode=exec"
	config := pgxConfig(t, url, 1)
	lockdpgx.Attach(config, shop)
	ours, strangers := openPgx(t, config), pgxPool(openPgx(t, pgxConfig(t, url, 1)))
	direct := shopDatabase{db, "", db.DSN(dbtest.App)}.open(t, 1, shop)
	key, used, locked := newKey(), meeting(2), meeting(3)
	holdsIdleConnection := do(func(ctx context.Context) error {
		conn, err := ours.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
		if _, err := conn.Exec(ctx, "SELECT 1"); err != nil {
			return err
		}
		return steps(used, locked, lock(key))(ctx)
	})
	noVictim(t, holdsIdleConnection,
		steps(used, strangers.transaction(within(credit(1)), locked, outlastARowDeadlock)),
		do(lock(key), locked, direct.alone(credit(1))))
}
