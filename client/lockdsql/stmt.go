package lockdsql

import (
	"context"
	"database/sql/driver"
	"errors"
)

// The methods of drivers that are older than contexts.
type (
	plainExecer interface {
		Exec(query string, args []driver.Value) (driver.Result, error)
	}
	plainQueryer interface {
		Query(query string, args []driver.Value) (driver.Rows, error)
	}
	plainBeginner interface{ Begin() (driver.Tx, error) }
	plainStmt     interface {
		Exec(args []driver.Value) (driver.Result, error)
		Query(args []driver.Value) (driver.Rows, error)
	}
	columnConverter interface {
		ColumnConverter(index int) driver.ValueConverter
	}
)

// withoutContext calls one of those methods.
func withoutContext[T any](ctx context.Context, args []driver.NamedValue, call func([]driver.Value) (T, error)) (result T, err error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if arg.Name != "" {
			return result, errors.New("lockdsql: the driver takes no named parameters")
		}
		values[i] = arg.Value
	}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	return call(values)
}

type stmt struct {
	driver.Stmt
	conn *conn
	text string
}

type convertingStmt struct {
	*stmt
	columnConverter
}

func (s *stmt) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := s.Stmt.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return s.conn.CheckNamedValue(value)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return runExec(ctx, s.conn, s.text, func(ctx context.Context) (driver.Result, error) {
		if inner, ok := s.Stmt.(driver.StmtExecContext); ok {
			return inner.ExecContext(ctx, args)
		}
		return withoutContext(ctx, args, plainStmt(s.Stmt).Exec)
	})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return runQuery(ctx, s.conn, s.text, func(ctx context.Context) (driver.Rows, error) {
		if inner, ok := s.Stmt.(driver.StmtQueryContext); ok {
			return inner.QueryContext(ctx, args)
		}
		return withoutContext(ctx, args, plainStmt(s.Stmt).Query)
	})
}

func begin(ctx context.Context, inner driver.Conn, options driver.TxOptions) (driver.Tx, error) {
	if beginner, ok := inner.(driver.ConnBeginTx); ok {
		return beginner.BeginTx(ctx, options)
	}
	if options != (driver.TxOptions{}) {
		return nil, errors.New("lockdsql: the driver has no isolation levels and no read-only transactions")
	}
	return plainBeginner(inner).Begin()
}

type tx struct {
	inner driver.Tx
	ctx   context.Context
	conn  *conn
}

// Commit can wait for a row too, to check a deferred constraint.
func (t *tx) Commit() error {
	defer t.conn.link.tracked.SetInTransaction(false)
	_, err := run(t.ctx, t.conn, func(context.Context) (struct{}, error) { return struct{}{}, t.inner.Commit() })
	return err
}

func (t *tx) Rollback() error {
	c := t.conn
	c.link.tracked.SetInTransaction(false)
	_, resets := c.link.Conn.(driver.SessionResetter)
	_, validates := c.link.Conn.(driver.Validator)
	// database/sql closes the connection of a cancelled transaction unless it has both.
	c.broken = c.broken || t.ctx.Err() != nil && (!resets || !validates)
	return t.inner.Rollback()
}
