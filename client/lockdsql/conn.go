package lockdsql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"time"
)

const (
	// maxHandedAge is the age up to which a link goes from one conn to another. That
	// starts its lifetime afresh, so an older one is closed instead.
	maxHandedAge = 5 * time.Second
	// maxAbandonable bounds the contexts that one checkout keeps for its queries.
	maxAbandonable = 256
)

// conn is a connection as database/sql knows it. It has every optional method, and does
// what database/sql would where the driver lacks one.
type conn struct {
	connector *connector
	link      *link  // nil while it is empty; see gate
	offer     *offer // until it has been put into the pool, empty
	// refusal is why it is empty although it is checked out. Every use fails with it.
	refusal error
	out     bool // it is checked out, with a link
	fit     bool // it came back sound
	broken  bool
	// contexts ends those that were made for this checkout's statements.
	contexts []context.CancelFunc
}

// connect gets the conn a link, and checks it out.
func (c *conn) connect(ctx context.Context) error {
	k := c.connector
	waiting := k.pool.BeginTaking(ctx)
	l, err := k.obtain(waiting)
	if err != nil {
		k.pool.EndTaking(waiting, nil)
		return err
	}
	c.link, c.out = l, true
	k.gate.noteBusy(1)
	k.pool.EndTaking(waiting, l.tracked)
	return nil
}

func (k *connector) obtain(ctx context.Context) (*link, error) {
	l, err := k.gate.enter(ctx)
	if err != nil {
		return nil, err
	}
	if l != nil {
		if !errors.Is(reset(ctx, l.Conn), driver.ErrBadConn) {
			return l, nil
		}
		_ = l.Close()
	}
	l, err = k.dial(ctx)
	if err != nil {
		_ = k.gate.leave(nil, false)
	}
	return l, err
}

func reset(ctx context.Context, inner driver.Conn) error {
	if resetter, ok := inner.(driver.SessionResetter); ok {
		return resetter.ResetSession(ctx)
	}
	return nil
}

// ResetSession is called at the start of a checkout.
func (c *conn) ResetSession(ctx context.Context) error {
	c.offer = nil
	switch {
	case ctx.Value(offerKey{}) != nil:
		return nil
	case c.link != nil:
		_ = c.use(ctx)
		return reset(ctx, c.link.Conn)
	}
	c.refusal = c.connect(ctx)
	if c.refusal != nil && (ctx.Err() != nil || errors.Is(c.refusal, errClosed)) {
		return driver.ErrBadConn // the pool then finds the cause itself
	}
	return nil // it would ignore any other error
}

// use begins the checkout, unless it has begun.
func (c *conn) use(ctx context.Context) error {
	if c.link == nil {
		return c.refusal
	}
	if !c.out {
		c.out, c.fit = true, false
		c.connector.gate.noteBusy(1)
		c.connector.pool.Give(ctx, c.link.tracked)
	}
	return nil
}

// release ends the checkout, and reports whether some wait at the gate.
func (c *conn) release() (crowded bool) {
	if !c.out {
		return c.connector.gate.noteBusy(0)
	}
	c.out = false
	c.link.tracked.Release()
	for _, cancel := range c.contexts {
		cancel()
	}
	c.contexts = nil
	return c.connector.gate.noteBusy(-1)
}

// IsValid is called at the end of a checkout.
func (c *conn) IsValid() bool {
	if c.link == nil {
		return c.offer != nil
	}
	validator, validates := c.link.Conn.(driver.Validator)
	c.fit = !c.broken && (!validates || validator.IsValid())
	crowded := c.release()
	return c.fit && !crowded
}

func (c *conn) Close() error {
	if c.link == nil {
		if c.offer != nil {
			c.offer.dropped.Store(true)
		}
		return nil
	}
	c.release()
	return c.connector.gate.leave(c.link, c.fit && time.Since(c.link.dialled) < maxHandedAge)
}

// run runs a statement, which blocks its caller until it returns.
func run[T any](ctx context.Context, c *conn, statement func(context.Context) (T, error)) (result T, err error) {
	if err := c.use(ctx); err != nil {
		return result, err
	}
	l := c.link
	l.tracked.BeginStatement(ctx)
	defer func() { err = l.tracked.EndStatement(err) }()
	if l.pooled && len(c.contexts) < maxAbandonable {
		var abandon context.CancelFunc
		ctx, abandon = context.WithCancel(ctx) // rows go on using it
		c.contexts = append(c.contexts, abandon)
		l.abandon.Store(&abandon)
		defer l.abandon.Store(nil)
	}
	l.tracked.Block()
	return statement(ctx)
}

// runExec is run for a statement that has no rows.
func runExec(ctx context.Context, c *conn, text string, exec func(context.Context) (driver.Result, error)) (driver.Result, error) {
	return run(ctx, c, func(ctx context.Context) (driver.Result, error) {
		result, err := exec(ctx)
		return result, cmp.Or(err, c.lostNamedLock(text))
	})
}

// lostNamedLock returns the deadlock for which a GET_LOCK has been cancelled, or nil.
// MariaDB gives no error for that, so the victim could go on as if it had the lock.
func (c *conn) lostNamedLock(text string) error {
	lost := c.link.tracked.Lost()
	if lost == nil || !strings.Contains(strings.ToUpper(text), "GET_LOCK") {
		return nil
	}
	c.broken = true // it may have got the lock at the last moment
	return lost
}

func (c *conn) Ping(ctx context.Context) error {
	if err := c.use(ctx); err != nil {
		return err
	}
	if pinger, ok := c.link.Conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *conn) CheckNamedValue(value *driver.NamedValue) error {
	if c.link == nil {
		return nil // the statement fails with the refusal
	}
	if checker, ok := c.link.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return runExec(ctx, c, query, func(ctx context.Context) (driver.Result, error) {
		switch inner := c.link.Conn.(type) {
		case driver.ExecerContext:
			return inner.ExecContext(ctx, query, args)
		case plainExecer:
			return withoutContext(ctx, args, func(values []driver.Value) (driver.Result, error) { return inner.Exec(query, values) })
		}
		return nil, driver.ErrSkip
	})
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return runQuery(ctx, c, query, func(ctx context.Context) (driver.Rows, error) {
		switch inner := c.link.Conn.(type) {
		case driver.QueryerContext:
			return inner.QueryContext(ctx, query, args)
		case plainQueryer:
			return withoutContext(ctx, args, func(values []driver.Value) (driver.Rows, error) { return inner.Query(query, values) })
		}
		return nil, driver.ErrSkip
	})
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := run(ctx, c, func(ctx context.Context) (driver.Stmt, error) {
		if inner, ok := c.link.Conn.(driver.ConnPrepareContext); ok {
			return inner.PrepareContext(ctx, query)
		}
		return c.link.Prepare(query)
	})
	if err != nil {
		return nil, err
	}
	if converter, ok := prepared.(columnConverter); ok {
		return convertingStmt{&stmt{prepared, c, query}, converter}, nil
	}
	return &stmt{prepared, c, query}, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if err := c.use(ctx); err != nil {
		return nil, err
	}
	begun, err := begin(ctx, c.link.Conn, options)
	if err != nil {
		return nil, err
	}
	c.link.tracked.SetInTransaction(true)
	return &tx{begun, ctx, c}, nil
}
