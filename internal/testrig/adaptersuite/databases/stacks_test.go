package databases

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/lib/pq" // the driver "postgres"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdpgx"
	"github.com/lockd/lockd/client/lockdsql"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// pool is what the tests need of either library.
type pool struct {
	exec func(ctx context.Context, statement string) error
	// query reads all of a statement's rows.
	query func(ctx context.Context, statement string) error
	// begin returns the transaction's exec, and what commits or rolls back.
	begin func(ctx context.Context) (func(context.Context, string) error, func(commit bool) error, error)
}

type transactionKey struct{}

// alone runs a statement on a connection of its own.
func (p pool) alone(statement string) work {
	return func(ctx context.Context) error { return p.exec(ctx, statement) }
}

// reading is alone for a statement that has rows.
func (p pool) reading(statement string) work {
	return func(ctx context.Context) error { return p.query(ctx, statement) }
}

// transaction runs some steps in one.
func (p pool) transaction(all ...work) work {
	return func(ctx context.Context) error {
		exec, end, err := p.begin(ctx)
		if err != nil {
			return err
		}
		if err := steps(all...)(context.WithValue(ctx, transactionKey{}, exec)); err != nil {
			_ = end(false)
			return err
		}
		return end(true)
	}
}

// within runs a statement in the innermost transaction.
func within(statement string) work {
	return func(ctx context.Context) error {
		return ctx.Value(transactionKey{}).(func(context.Context, string) error)(ctx, statement)
	}
}

func credit(id int) string {
	return fmt.Sprint("UPDATE accounts SET balance = balance + 1 WHERE id = ", id)
}

func wantBalance(t testing.TB, db *dbtest.Database, id, want int) {
	t.Helper()
	var got int
	plain := db.Open(dbtest.App)
	defer plain.Close()
	testenv.Check(t, plain.QueryRowContext(t.Context(), fmt.Sprint("SELECT balance FROM accounts WHERE id = ", id, " FOR UPDATE")).Scan(&got))
	if got != want {
		t.Errorf("account %d has %d, want %d", id, got, want)
	}
}

func pgxConfig(t testing.TB, url string, size int) *pgxpool.Config {
	config, err := pgxpool.ParseConfig(url)
	testenv.Check(t, err)
	config.MaxConns = int32(size)
	return config
}

func openPgx(t testing.TB, config *pgxpool.Config) *pgxpool.Pool {
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	testenv.Check(t, err)
	t.Cleanup(p.Close)
	return p
}

func pgxPool(p *pgxpool.Pool) pool {
	return pool{
		exec: func(ctx context.Context, statement string) error {
			_, err := p.Exec(ctx, statement)
			return err
		},
		query: func(ctx context.Context, statement string) error {
			rows, _ := p.Query(ctx, statement) // rows carries the error
			_, err := pgx.ForEachRow(rows, []any{nil}, func() error { return nil })
			return err
		},
		begin: func(ctx context.Context) (func(context.Context, string) error, func(bool) error, error) {
			tx, err := p.Begin(ctx)
			exec := func(ctx context.Context, statement string) error {
				_, err := tx.Exec(ctx, statement)
				return err
			}
			end := func(commit bool) error {
				if commit {
					return tx.Commit(ctx)
				}
				return tx.Rollback(ctx)
			}
			return exec, end, err
		},
	}
}

// openSQL leaves out the adapter if c is nil.
func openSQL(t testing.TB, driver, dsn string, size int, c *client.Client) *sql.DB {
	open := sql.Open
	if c != nil {
		open = func(driver, dsn string) (*sql.DB, error) { return lockdsql.Open(driver, dsn, c) }
	}
	db, err := open(driver, dsn)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

func sqlPool(db *sql.DB) pool {
	return pool{
		exec: func(ctx context.Context, statement string) error {
			_, err := db.ExecContext(ctx, statement)
			return err
		},
		query: func(ctx context.Context, statement string) error {
			rows, err := db.QueryContext(ctx, statement)
			if err != nil {
				return err
			}
			defer rows.Close()
			for err == nil && rows.Next() {
				err = rows.Scan(new(any))
			}
			return errors.Join(err, rows.Err())
		},
		begin: func(ctx context.Context) (func(context.Context, string) error, func(bool) error, error) {
			tx, err := db.BeginTx(ctx, nil)
			exec := func(ctx context.Context, statement string) error {
				_, err := tx.ExecContext(ctx, statement)
				return err
			}
			end := func(commit bool) error {
				if commit {
					return tx.Commit()
				}
				return tx.Rollback()
			}
			return exec, end, err
		},
	}
}

// stack is a library, a driver and a server.
type stack struct {
	name   string
	server func(testing.TB) *dbtest.Database
	driver string // of database/sql, or empty for pgxpool
	pooled bool   // through PgBouncer
}

var stacks = []stack{
	{"pgxpool", dbtest.Postgres, "", false},
	{"sql-pgx", dbtest.Postgres, "pgx", false},
	{"sql-pq", dbtest.Postgres, "postgres", false},
	{"sql-mariadb", dbtest.MariaDB, "mysql", false},
	{"sql-mysql", dbtest.MySQL, "mysql", false},
	{"pgxpool-pgbouncer", dbtest.Postgres, "", true},
	{"sql-pq-pgbouncer", dbtest.Postgres, "postgres", true},
}

// One stack of each adapter is enough for what does not depend on the server.
var adapters = stacks[:2]

// shopDatabase is a fresh database of a stack, with a watcher.
type shopDatabase struct {
	*dbtest.Database
	driver, dsn string
}

func (s stack) start(t testing.TB) shopDatabase {
	db := watch(t, s.server(t))
	dsn := db.DSN(dbtest.App)
	if s.pooled {
		dsn = db.PgBouncer(8).DSN(dbtest.App)
	}
	if s.pooled && s.driver == "" {
		dsn += "&default_query_exec_mode=exec"
	}
	return shopDatabase{db, s.driver, dsn}
}

// open leaves out the adapter if c is nil.
func (db shopDatabase) open(t testing.TB, size int, c *client.Client) pool {
	if db.driver != "" {
		return sqlPool(openSQL(t, db.driver, db.dsn, size, c))
	}
	config := pgxConfig(t, db.dsn, size)
	if c != nil {
		lockdpgx.Attach(config, c)
	}
	return pgxPool(openPgx(t, config))
}

// scenario is a test on one database.
type scenario struct {
	name string
	play func(t *testing.T, db shopDatabase)
}

func playAll(t *testing.T, on []stack, scenarios []scenario) {
	for _, s := range on {
		t.Run(s.name, func(t *testing.T) {
			db := s.start(t)
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) { scenario.play(t, db) })
			}
		})
	}
}
