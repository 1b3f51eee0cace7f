package lockdpgx

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockd/lockd/client"
)

// tracer hears of each checkout and statement.
type tracer struct {
	client *client.Client
	pools  sync.Map // a *client.Pool for each *pgxpool.Pool that was made from the config
}

func (t *tracer) poolOf(pool *pgxpool.Pool) *client.Pool {
	known, ok := t.pools.Load(pool)
	if !ok {
		name := pool.Config().ConnConfig.Database
		usage := func() client.PoolUsage {
			stat := pool.Stat()
			return client.PoolUsage{Name: name, InUse: int(stat.AcquiredConns()), Size: int(stat.MaxConns())}
		}
		known, _ = t.pools.LoadOrStore(pool, client.NewPool(t.client, client.PoolAdapter{Usage: usage, Libraries: libraries}))
	}
	return known.(*client.Pool)
}

func (t *tracer) TraceAcquireStart(ctx context.Context, pool *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	return t.poolOf(pool).BeginTaking(ctx)
}

func (t *tracer) TraceAcquireEnd(ctx context.Context, pool *pgxpool.Pool, data pgxpool.TraceAcquireEndData) {
	var taken *client.Connection
	if c := of(data.Conn); c != nil {
		taken = c.Connection
	}
	t.poolOf(pool).EndTaking(ctx, taken)
}

func (*tracer) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	if c := of(data.Conn); c != nil {
		c.Release()
	}
}

func (*tracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	of(conn).begin(ctx, query)
	return ctx
}

func (*tracer) TraceQueryEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceQueryEndData) { end(conn) }

func (*tracer) TraceBatchStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	of(conn).begin(ctx, query)
	return ctx
}

func (*tracer) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (*tracer) TraceBatchEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceBatchEndData) { end(conn) }

func (*tracer) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceCopyFromStartData) context.Context {
	of(conn).begin(ctx, copyFrom)
	return ctx
}

func (*tracer) TraceCopyFromEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceCopyFromEndData) {
	end(conn)
}

func (*tracer) TracePrepareStart(ctx context.Context, conn *pgx.Conn, _ pgx.TracePrepareStartData) context.Context {
	if c := of(conn); c.isRunning(nothing) {
		c.begin(ctx, prepare)
	}
	return ctx
}

func (*tracer) TracePrepareEnd(_ context.Context, conn *pgx.Conn, _ pgx.TracePrepareEndData) {
	if of(conn).isRunning(prepare) {
		end(conn)
	}
}
