package lockdsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// runQuery is run for a statement that has rows.
func runQuery(ctx context.Context, c *conn, text string, query func(context.Context) (driver.Rows, error)) (driver.Rows, error) {
	return run(ctx, c, func(ctx context.Context) (driver.Rows, error) {
		inner, err := query(ctx)
		if err != nil {
			return nil, err
		}
		lost := c.link.tracked.Lost()
		if lost == nil && !mayLockRows(text) {
			return inner, nil
		}
		if err := c.lostNamedLock(text); err != nil {
			return nil, errors.Join(err, inner.Close())
		}
		return &rows{Rows: inner, ctx: ctx, link: c.link, abandon: c.link.abandon.Load(), lost: lost}, nil
	})
}

// mayLockRows is true of a query with FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE, and of
// a few others. It spares the rest a cost for each row.
func mayLockRows(query string) bool {
	for i := range len(query) {
		for _, word := range [...]string{"for", "share"} {
			end := i + len(word)
			if query[i]|0x20 == word[0] && end < len(query) && query[end] <= ' ' && strings.EqualFold(query[i:end], word) {
				return true
			}
		}
	}
	return false
}

// rows are those of a query that is not over when its first rows come. It may yet wait for
// a later row. And the server's word that it has cancelled a query comes after its rows.
type rows struct {
	driver.Rows
	ctx     context.Context
	link    *link
	abandon *context.CancelFunc
	lost    error // the deadlock for which the query has been cancelled
}

// read runs one more part of the query.
func (r *rows) read(part func() error) error {
	tracked := r.link.tracked
	tracked.BeginStatement(r.ctx)
	r.link.abandon.Store(r.abandon)
	tracked.Block()
	err := part()
	r.link.abandon.Store(nil)
	r.lost = cmp.Or(r.lost, tracked.Lost())
	_ = tracked.EndStatement(nil)
	if err == nil || r.lost == nil || errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("%w: %w", r.lost, err)
}

func (r *rows) Next(row []driver.Value) error {
	return r.read(func() error { return r.Rows.Next(row) })
}

func (r *rows) Close() error { return r.read(r.Rows.Close) }

func (r *rows) HasNextResultSet() bool {
	inner, ok := r.Rows.(driver.RowsNextResultSet)
	return ok && inner.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if inner, ok := r.Rows.(driver.RowsNextResultSet); ok {
		return r.read(inner.NextResultSet)
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	if inner, ok := r.Rows.(driver.RowsColumnTypeScanType); ok {
		return inner.ColumnTypeScanType(i)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string {
	if inner, ok := r.Rows.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return inner.ColumnTypeDatabaseTypeName(i)
	}
	return ""
}

func (r *rows) ColumnTypeLength(i int) (length int64, known bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeLength); ok {
		return inner.ColumnTypeLength(i)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(i int) (nullable, known bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypeNullable); ok {
		return inner.ColumnTypeNullable(i)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, known bool) {
	if inner, ok := r.Rows.(driver.RowsColumnTypePrecisionScale); ok {
		return inner.ColumnTypePrecisionScale(i)
	}
	return 0, 0, false
}
