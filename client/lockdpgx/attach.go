package lockdpgx

import (
	"context"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockd/lockd/client"
)

// libraries stand between a program and its connections.
var libraries = []string{"github.com/jackc/"}

// Attach has the pools that are made from config tell lockd of their connections. Call it
// after setting the config's own tracer and hooks, which go on working.
func Attach(config *pgxpool.Config, c *client.Client) {
	own := config.ConnConfig.Tracer
	if isAttached(own) {
		return
	}
	t := &tracer{client: c}
	config.ConnConfig.Tracer = t
	if own != nil {
		config.ConnConfig.Tracer = multitracer.New(own, t)
	}

	before, after := config.BeforeConnect, config.AfterConnect
	config.BeforeConnect = func(ctx context.Context, config *pgx.ConnConfig) error {
		if before != nil {
			if err := before(ctx, config); err != nil {
				return err
			}
		}
		intercept(config)
		return nil
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if after != nil {
			if err := after(ctx, conn); err != nil {
				return err
			}
		}
		return adopt(ctx, conn)
	}
}

func isAttached(t pgx.QueryTracer) bool {
	if several, ok := t.(*multitracer.Tracer); ok {
		return slices.ContainsFunc(several.QueryTracers, isAttached)
	}
	_, ours := t.(*tracer)
	return ours
}

// intercept has a connection that is about to be made read through a connection of ours.
func intercept(config *pgx.ConnConfig) {
	build, afterConnect := config.BuildFrontend, config.AfterConnect
	var latest *connection // each host that is tried gets one
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		latest = &connection{server: r}
		return build(latest, w)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		conn.CustomData()[dataKey] = latest
		if afterConnect == nil {
			return nil
		}
		return afterConnect(ctx, conn)
	}
}
