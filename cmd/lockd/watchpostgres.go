package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/pgwatch"
)

func newWatchPostgresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch-postgres DSN",
		Short: "Report a PostgreSQL server's lock waits, to find deadlocks that span systems",
		Long: `Report a PostgreSQL server's lock waits to lockd, which then finds the deadlocks
that run through both, or through several servers. Run one watcher per server.

A transaction that runs SET LOCAL application_name = 'lockd:NAME' stands for the
lockd session with that id, or for whatever has that name on any watched server.
Cycles wholly inside one server are left to it.

The server must be PostgreSQL 14 or later. The role needs pg_read_all_stats, and
pg_signal_backend for --cancel. PGPASSWORD or ~/.pgpass keeps its password out of ps.`,
		Example: `  lockd watch-postgres postgres://lockd_watch@db1/shop
  lockd watch-postgres --cancel "host=db2 user=lockd_watch dbname=billing"`,
		Args: oneArg("a PostgreSQL URL, or a connection string in quotes"),
	}
	config := pgwatch.Config{Interval: pgwatch.DefaultInterval}
	flags := cmd.Flags()
	flags.BoolVar(&config.Cancel, "cancel", false, "let lockd break a deadlock by cancelling a waiting query")
	flags.StringVar(&config.Name, "source", "", "the server's `NAME` in incidents, different for each watcher (default postgres-HOST:PORT)")
	flags.BoolVar(&config.TrustConnectionTags, "trust-connection-tags", false, "believe a tag that outlasts its transaction; safe only if no client uses a pooler")
	flags.BoolVar(&config.ShowQueries, "show-queries", false, "log the text of a cancelled query, which may hold private data")
	durationVar(flags, &config.Interval, "interval", "the `DURATION` of the pause between two looks at the server")
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		config.Server, err = pgwatch.ParseDSN(args[0])
		if err != nil {
			return usagef("%w", err)
		}
		config.Name = strings.TrimSpace(config.Name)
		if config.Name == "" {
			config.Name, err = pgwatch.DefaultName(config.Server)
			if err != nil {
				return usagef("name the server with --source, since this machine's name is unknown: %w", err)
			}
		}
		if len(config.Name) > pgwatch.MaxNameBytes {
			return usagef("--source: give a name of at most %d bytes", pgwatch.MaxNameBytes)
		}
		if config.Interval < pgwatch.MinInterval || config.Interval > pgwatch.MaxInterval {
			return usagef("--interval: %v is out of range: give %v to %v", config.Interval, pgwatch.MinInterval, pgwatch.MaxInterval)
		}
		config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return pgwatch.Watch(ctx, c, config)
	})
}
