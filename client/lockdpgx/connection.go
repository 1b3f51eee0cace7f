package lockdpgx

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/dbconn"
)

// dataKey is where a pgx connection keeps its connection.
const dataKey = "lockdpgx"

// cancelled is the field by which the server says that it has cancelled a statement.
var cancelled = []byte("\x00C57014\x00")

// connection stands between pgx and the server's answers. A tracer tells when a statement
// begins and ends, but only a read tells that its caller is blocked, and can change its error.
type connection struct {
	server             io.Reader
	*client.Connection // nil until it has joined its pool

	// running is what the caller runs. pgx reads on other goroutines too, such as to close.
	running atomic.Int32
	failed  error // the deadlock with which reads fail
}

// What a connection may be running.
const (
	nothing = iota
	query
	prepare  // that is no part of a query
	copyFrom // whose caller is blocked throughout, while another goroutine reads
)

func (c *connection) begin(ctx context.Context, what int32) {
	if c == nil {
		return
	}
	c.BeginStatement(ctx)
	c.running.Store(what)
	if what == copyFrom {
		c.Block()
	}
}

func (c *connection) isRunning(what int32) bool { return c != nil && c.running.Load() == what }

func end(conn *pgx.Conn) {
	if c := of(conn); c != nil {
		c.running.Store(nothing)
		_ = c.EndStatement(nil)
		c.SetInTransaction(conn.PgConn().TxStatus() != 'I')
	}
}

// of returns the connection of conn, or nil if that is in no pool yet.
func of(conn *pgx.Conn) *connection {
	if conn == nil {
		return nil
	}
	c, _ := conn.PgConn().CustomData()[dataKey].(*connection)
	if c == nil || c.Connection == nil {
		return nil
	}
	return c
}

// adopt names a new connection. If the server is no PostgreSQL that can tell the name,
// lockd still sees the pool.
func adopt(ctx context.Context, conn *pgx.Conn) error {
	pg := conn.PgConn()
	c, intercepted := pg.CustomData()[dataKey].(*connection)
	if !intercepted {
		return errors.New("lockdpgx: BeforeConnect was set after Attach: call Attach last")
	}
	selectOne := func(sql string) (string, error) {
		results, err := pg.Exec(ctx, sql).ReadAll()
		if err != nil || len(results) == 0 || len(results[0].Rows) == 0 {
			return "", errors.Join(err, pgx.ErrNoRows)
		}
		return string(results[0].Rows[0][0]), nil
	}
	named, err := dbconn.NamePostgres(selectOne, func(pid uint32) bool { return pid == pg.PID() })
	if err != nil && pg.IsClosed() {
		return err
	}
	c.Connection = client.NewConnection(client.Database{
		Name: named.Name, Pooled: named.Pooled, Libraries: libraries,
		Cancel: func(ctx context.Context) { _ = pg.CancelRequest(ctx) }, // it is called until it has worked
	})
	return nil
}

// Read fails with the deadlock in place of the server's word that it has cancelled a
// victim's statement. pgx then closes the connection.
func (c *connection) Read(p []byte) (int, error) {
	running := c.running.Load()
	if running == nothing {
		return c.server.Read(p)
	}
	if c.failed != nil {
		return 0, &readError{error: c.failed}
	}
	if running != copyFrom {
		c.Block()
		defer c.Unblock()
	}
	n, err := c.server.Read(p)
	if lost := c.Lost(); lost != nil && bytes.Contains(p[:n], cancelled) {
		c.failed = lost
		return 0, &readError{error: lost}
	}
	return n, err
}

// readError is a deadlock on its way through pgx. That peeks at answers, and there drops
// any error and closes the connection, unless the error is a time-out. So this is one when
// pgx first asks, and is none by the time that pgx passes it on.
type readError struct {
	error
	asked atomic.Bool
}

func (e *readError) Timeout() bool { return !e.asked.Swap(true) }
func (*readError) Temporary() bool { return false }
func (e *readError) Unwrap() error { return e.error }
