package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// The users of every server, and the password of them all.
const (
	Admin    = "admin"   // may do anything
	App      = "app"     // may do anything in the test's database
	Watcher  = "watcher" // has the rights that the manual gives to lockd's watcher
	Password = "hunter2-secret"
)

// The names of the drivers in database/sql.
const (
	postgresDriver = "pgx"
	mysqlDriver    = "mysql"
)

// Database is a test's database.
type Database struct {
	Driver string // for sql.Open
	Addr   string // HOST:PORT
	Name   string

	t testing.TB
}

var databases atomic.Int64

// newDatabase makes a database beside d, and fills it.
func (d *Database) newDatabase(t testing.TB, options string) *Database {
	t.Helper()
	fresh := &Database{Driver: d.Driver, Addr: d.Addr, Name: fmt.Sprint("test", databases.Add(1)), t: t}
	testenv.Check(t, d.exec(Admin, "CREATE DATABASE "+fresh.Name+options))
	fresh.fill()
	return fresh
}

func (d *Database) fill() {
	d.t.Helper()
	rows := make([]string, 100)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0)", i+1)
	}
	testenv.Check(d.t, d.exec(App,
		"CREATE TABLE accounts (id int PRIMARY KEY, balance int)",
		"INSERT INTO accounts VALUES "+strings.Join(rows, ",")))
}

// URL is the database's address for a user, as postgres://… or mysql://….
func (d *Database) URL(user string) string {
	if d.Driver == mysqlDriver {
		return fmt.Sprintf("mysql://%s:%s@%s/%s", user, Password, d.Addr, d.Name)
	}
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, Password, d.Addr, d.Name)
}

// DSN is the database's address for a user, in the form that its Go driver takes.
func (d *Database) DSN(user string) string {
	if d.Driver == mysqlDriver {
		return fmt.Sprintf("%s:%s@tcp(%s)/%s", user, Password, d.Addr, d.Name)
	}
	return d.URL(user)
}

// Open returns a pool of a user's connections, which lasts until the test ends.
func (d *Database) Open(user string) *sql.DB {
	d.t.Helper()
	pool, err := sql.Open(d.Driver, d.DSN(user))
	testenv.Check(d.t, err)
	d.t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Exec runs statements as Admin, in order and on one connection.
func (d *Database) Exec(statements ...string) {
	d.t.Helper()
	testenv.Check(d.t, d.exec(Admin, statements...))
}

func (d *Database) exec(user string, statements ...string) error {
	pool, err := sql.Open(d.Driver, d.DSN(user))
	if err != nil {
		return err
	}
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	for _, statement := range statements {
		if _, err := pool.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}
