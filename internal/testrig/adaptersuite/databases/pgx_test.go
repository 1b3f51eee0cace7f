package databases

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockd/lockd/client/lockdpgx"
	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

type countingTracer struct{ queries, releases atomic.Int64 }

func (*countingTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (c *countingTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {
	c.queries.Add(1)
}

func (c *countingTracer) TraceRelease(*pgxpool.Pool, pgxpool.TraceReleaseData) { c.releases.Add(1) }

func TestAttachKeepsWhatTheUserSet(t *testing.T) {
	config, tracer := pgxConfig(t, dbtest.Postgres(t).DSN(dbtest.App), 1), new(countingTracer)
	config.ConnConfig.Tracer = tracer
	config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
		config.RuntimeParams["application_name"] = "shop"
		return nil
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET work_mem = '7MB'")
		return err
	}
	lockdpgx.Attach(config, shop)
	lockdpgx.Attach(config, shop)
	p := openPgx(t, config)
	var settings string
	noVictim(t, do(func(ctx context.Context) error {
		return p.QueryRow(ctx, "SELECT current_setting('application_name') || ' ' || current_setting('work_mem')").Scan(&settings)
	}))
	if settings != "shop 7MB" || tracer.queries.Load() != 2 || tracer.releases.Load() != 1 {
		t.Errorf("got %q, %d queries and %d releases", settings, tracer.queries.Load(), tracer.releases.Load())
	}
	oneVictim(t, outcome{final: true}, do(pgxPool(p).transaction(pgxPool(p).alone("SELECT 1"))))
}

func TestEveryWayOfPgxToRunAStatement(t *testing.T) {
	config := pgxConfig(t, watch(t, dbtest.Postgres(t)).DSN(dbtest.App), 2)
	lockdpgx.Attach(config, shop)
	p := openPgx(t, config)
	for name, statement := range map[string]work{
		"query": func(ctx context.Context) error {
			return p.QueryRow(ctx, "SELECT id FROM accounts WHERE id = $1", 1).Scan(nil)
		},
		"batch": func(ctx context.Context) error {
			var batch pgx.Batch
			batch.Queue(credit(1))
			return p.SendBatch(ctx, &batch).Close()
		},
		"copy": func(ctx context.Context) error {
			_, err := p.CopyFrom(ctx, pgx.Identifier{"accounts"}, []string{"id"}, pgx.CopyFromRows([][]any{{101}}))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			oneVictim(t, outcome{final: true}, do(pgxPool(p).transaction(within("LOCK TABLE accounts"), statement)))
		})
	}
}

func TestConnectionsThatAreNotThePoolsDoNotFillIt(t *testing.T) {
	config := pgxConfig(t, dbtest.Postgres(t).DSN(dbtest.App), 1)
	lockdpgx.Attach(config, shop)
	first, second := openPgx(t, config), openPgx(t, config.Copy())
	for name, take := range map[string]func(context.Context) (func(), error){
		"another pool's": func(ctx context.Context) (func(), error) {
			conn, err := second.Acquire(ctx)
			return conn.Release, err
		},
		"hijacked": func(ctx context.Context) (func(), error) {
			conn, err := first.Acquire(ctx)
			if err != nil {
				return nil, err
			}
			own := conn.Hijack()
			return func() { testenv.Check(t, own.Close(ctx)) }, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			taken, full := meeting(2), meeting(2)
			noVictim(t, steps(taken, pgxPool(first).transaction(full, outlastAPoolDeadlock)), do(func(ctx context.Context) error {
				giveBack, err := take(ctx)
				if err != nil {
					return err
				}
				defer giveBack()
				return steps(taken, full, pgxPool(first).alone("SELECT 1"))(ctx)
			}))
		})
	}
}
