package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/dbwatch"
)

func newWatchPostgresCommand() *cobra.Command {
	return watchCommand(dbwatch.Postgres, &cobra.Command{
		Use:   "watch-postgres DSN...",
		Short: "Report PostgreSQL's lock waits, to find deadlocks that span systems",
		Long: `Report the lock waits of PostgreSQL servers to lockd, which then finds the
deadlocks that run through both, or through several servers.

A transaction that runs SET LOCAL application_name = 'lockd:NAME' stands for the
lockd session with that id, or for whatever has that name on any watched server.
Cycles that a server can see by itself are left to it.

A server must be PostgreSQL 14 or later. The role needs pg_read_all_stats, and
pg_signal_backend for --cancel. PGPASSWORD or ~/.pgpass keeps its password out of ps.`,
		Example: `  lockd watch-postgres postgres://lockd_watch@db1/shop
  lockd watch-postgres --cancel "host=db1 user=lockd_watch" "host=db2 user=lockd_watch"`,
		Args: postgresArgs,
	})
}

func newWatchMySQLCommand() *cobra.Command {
	return watchCommand(dbwatch.MySQL, &cobra.Command{
		Use:   "watch-mysql DSN...",
		Short: "Report MySQL's or MariaDB's lock waits, to find deadlocks that span systems",
		Long: `Report the waits for rows, metadata locks and GET_LOCK of MySQL and MariaDB servers
to lockd, which then finds the deadlocks that run through both, or through several
servers.

A connection that runs SET @lockd = 'NAME' stands for the lockd session with that
id, or for whatever has that name on any watched server, until SET @lockd = NULL.
Cycles that a server can see by itself are left to it.

A server must be MySQL 8.0.14 or MariaDB 10.6, or later. The user needs PROCESS,
SELECT on performance_schema, and CONNECTION_ADMIN for --cancel. MYSQL_PWD keeps
its password out of ps.`,
		Example: `  lockd watch-mysql mysql://lockd_watch@db1
  lockd watch-mysql --cancel "lockd_watch@tcp(db1:3306)/" "lockd_watch@unix(/run/mysqld/mysqld.sock)/"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a DSN for each server, such as mysql://USER@HOST:PORT")
			}
			return nil
		},
	})
}

// loneSetting is one word of a connection string.
var loneSetting = regexp.MustCompile(`^\w+=\S*$`)

func postgresArgs(_ *cobra.Command, args []string) error {
	unquoted := slices.ContainsFunc(args, func(arg string) bool {
		return loneSetting.MatchString(arg) && !strings.HasPrefix(arg, "host=") && !strings.HasPrefix(arg, "service=")
	})
	if len(args) == 0 || len(args) > 1 && unquoted {
		return errors.New("give one argument for each server: a PostgreSQL URL, or a connection string in quotes")
	}
	return nil
}

// watchCommand makes cmd watch the servers that parse makes of its arguments.
func watchCommand(parse func(dsn string) (dbwatch.Server, error), cmd *cobra.Command) *cobra.Command {
	config := dbwatch.Config{Interval: dbwatch.DefaultInterval}
	flags := cmd.Flags()
	flags.BoolVar(&config.Cancel, "cancel", false, "let lockd break a deadlock by cancelling a waiting query")
	names := flags.StringArray("source", nil, "a server's `NAME` in incidents, once for each DSN (default: from its host and port)")
	flags.BoolVar(&config.TrustConnectionTags, "trust-connection-tags", false, "believe a tag that outlasts its transaction; safe only if no client uses a pooler")
	flags.BoolVar(&config.ShowQueries, "show-queries", false, "log the text of a cancelled query, which may hold private data")
	durationVar(flags, &config.Interval, "interval", "the `DURATION` of the pause between two looks at a server")
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		config.Servers, err = watchedServers(parse, args, *names)
		if err != nil {
			return usagef("%w", err)
		}
		if config.Interval < dbwatch.MinInterval || config.Interval > dbwatch.MaxInterval {
			return usagef("--interval: %v is out of range: give %v to %v", config.Interval, dbwatch.MinInterval, dbwatch.MaxInterval)
		}
		config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return dbwatch.Watch(ctx, c, config)
	})
}

func watchedServers(parse func(dsn string) (dbwatch.Server, error), dsns, names []string) (servers []dbwatch.Server, err error) {
	if len(names) > 0 && len(names) != len(dsns) {
		return nil, fmt.Errorf("--source: give it once for each of the %d servers, in their order, or not at all", len(dsns))
	}
	for i, dsn := range dsns {
		server, err := parse(dsn)
		if err != nil {
			return nil, fmt.Errorf("DSN %d: %w", i+1, err)
		}
		if len(names) > 0 && strings.TrimSpace(names[i]) != "" {
			server.Name = strings.TrimSpace(names[i])
		}
		if len(server.Name) > dbwatch.MaxNameBytes {
			return nil, fmt.Errorf("--source: give a name of at most %d bytes", dbwatch.MaxNameBytes)
		}
		if slices.ContainsFunc(servers, func(other dbwatch.Server) bool { return other.Name == server.Name }) {
			return nil, fmt.Errorf("two servers are called %q: give a server once, whatever its databases, or name each with --source", server.Name)
		}
		servers = append(servers, server)
	}
	return servers, nil
}
