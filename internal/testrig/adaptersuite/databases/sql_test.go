package databases

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdsql"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// limitedConnector refuses a connection beyond its limit. A limit in the server would
// also count the backends that are closed and have yet to leave.
type limitedConnector struct {
	driver.Connector
	limit int64
	open  atomic.Int64
}

func (c *limitedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	counted := countedConn{conn.(*stdlib.Conn), &c.open}
	if c.open.Add(1) > c.limit {
		return nil, errors.Join(errors.New("too many connections are open"), counted.Close())
	}
	return counted, nil
}

type countedConn struct {
	*stdlib.Conn
	open *atomic.Int64
}

func (c countedConn) Close() error {
	defer c.open.Add(-1)
	return c.Conn.Close()
}

// The pool stalls again and again, so its waiters are called to the gate, where some give up.
func TestTheLimitHoldsWhileAPoolStalls(t *testing.T) {
	for _, idle := range []int{0, 2} {
		config, err := pgx.ParseConfig(dbtest.Postgres(t).DSN(dbtest.App))
		testenv.Check(t, err)
		db := lockdsql.OpenDB(&limitedConnector{Connector: stdlib.GetConnector(*config), limit: 2}, shop)
		defer db.Close()
		db.SetMaxOpenConns(2)
		db.SetMaxIdleConns(idle)
		prepared, err := db.PrepareContext(t.Context(), "SELECT $1::int[]")
		testenv.Check(t, err)
		defer prepared.Close()
		var inside atomic.Int64
		hold := func(context.Context) error {
			defer inside.Add(-1)
			if inside.Add(1) > 2 {
				return errors.New("three have a connection")
			}
			time.Sleep(50 * time.Millisecond)
			return nil
		}
		query := func(ctx context.Context) error {
			_, err := prepared.ExecContext(ctx, []int32{1}) // which only the driver's own checker takes
			return err
		}
		impatient := func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(40*time.Millisecond, cancel) // a deadline can fail a dial before ctx tells of it
			conn, err := db.Conn(ctx)
			if err != nil && ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return err
			}
			return conn.Close()
		}
		noVictim(t, slices.Repeat([]work{request(sqlPool(db).transaction(hold), query), request(sleep(20*time.Millisecond), impatient)}, 6)...)
		testenv.Eventually(t, "the pool is as it was", func() bool {
			stats := db.Stats()
			return stats.MaxOpenConnections == 2 && stats.InUse == 0 && stats.OpenConnections <= idle
		})
	}
}

func TestAPoolThatClosesEndsItsWaits(t *testing.T) {
	db := openSQL(t, "pgx", dbtest.Postgres(t).DSN(dbtest.App), 1, shop)
	p, met, failed := sqlPool(db), meeting(2), meeting(2)
	closePool := func(context.Context) error { return db.Close() }
	errs := together(t.Context(), request(p.transaction(met, outlastAPoolDeadlock, closePool, failed)), func(ctx context.Context) error {
		return errors.Join(request(met, p.alone("SELECT 1"))(ctx), failed(ctx))
	})
	if len(errs) != 1 || errs[0].Error() != "sql: database is closed" {
		t.Errorf("got %v", errs)
	}
}

func TestRawGivesTheDriversConnection(t *testing.T) {
	database := dbtest.Postgres(t)
	for _, driverName := range []string{"postgres", "pgx"} {
		conn, err := openSQL(t, driverName, database.DSN(dbtest.App)+"&application_name=shop", 1, shop).Conn(t.Context())
		testenv.Check(t, err)
		defer conn.Close()
		var name string
		testenv.Check(t, conn.QueryRowContext(t.Context(), "SHOW application_name").Scan(&name), conn.Raw(func(raw any) error {
			if _, isPgx := lockdsql.Unwrap(raw).(*stdlib.Conn); isPgx != (driverName == "pgx") || name != "shop" {
				t.Errorf("%s: got a %T named %q", driverName, lockdsql.Unwrap(raw), name)
			}
			return nil
		}))
	}
}

func TestAQueryThatLocksHasTheDriversRowsAndColumnTypes(t *testing.T) {
	database := dbtest.Postgres(t)
	read := func(c *client.Client) (text string) {
		rows, err := openSQL(t, "postgres", database.DSN(dbtest.App), 1, c).QueryContext(t.Context(),
			"SELECT id::numeric(5, 2) FROM accounts WHERE id < 3 FOR UPDATE; SELECT 'a'::varchar(7)")
		testenv.Check(t, err)
		defer rows.Close()
		for more := true; more; more = rows.NextResultSet() {
			columns, err := rows.ColumnTypes()
			testenv.Check(t, err)
			text += fmt.Sprint(*columns[0])
			for rows.Next() {
				var value string
				testenv.Check(t, rows.Scan(&value))
				text += value
			}
		}
		testenv.Check(t, rows.Err())
		return text
	}
	if got, want := read(shop), read(nil); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// MariaDB answers a cancelled GET_LOCK with NULL, and no error.
func TestAVictimsGetLockFails(t *testing.T) {
	const getLock, releaseLock = "SELECT get_lock(DATABASE(), 100)", "DO release_lock(DATABASE())"
	playAll(t, stacks[3:5], []scenario{{"by Exec and by Query", func(t *testing.T, db shopDatabase) {
		p := db.open(t, 2, shop)
		for _, second := range []work{p.alone(getLock), p.reading(getLock)} {
			oneVictim(t, outcome{final: true}, request(p.transaction(within(getLock), func(ctx context.Context) error {
				return errors.Join(second(ctx), within(releaseLock)(ctx))
			})))
		}
	}}})
}

func TestOpenRefusesAnUnknownDriver(t *testing.T) {
	if _, err := lockdsql.Open("postgress", "", shop); err == nil {
		t.Error("it opened")
	}
}
