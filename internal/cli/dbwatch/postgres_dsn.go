package dbwatch

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

var (
	urlPattern         = regexp.MustCompile(`^(\S*?)://`)
	errInvalidPostgres = errors.New(`it is not valid: give "postgres://USER@HOST:PORT/DATABASE" or "host=HOST user=USER dbname=DATABASE", with only values that libpq knows for sslmode and the like`)
)

// Postgres reads a connection string or URL as libpq does.
func Postgres(dsn string) (Server, error) {
	dsn = strings.TrimSpace(dsn)
	if url := urlPattern.FindStringSubmatch(dsn); url != nil {
		if url[1] != "postgres" && url[1] != "postgresql" {
			return Server{}, errInvalidPostgres
		}
		if err := checkURL(dsn[len(url[0]):]); err != nil {
			return Server{}, err
		}
	}
	config, err := pgx.ParseConfig(dsn)
	if missing, ok := errors.AsType[*os.PathError](err); ok {
		return Server{}, missing
	}
	if err != nil {
		return Server{}, errInvalidPostgres
	}
	if strings.Contains(config.Host, "@") {
		return Server{}, errors.New("its host has an @: in a password write that as %40")
	}
	config.RuntimeParams["application_name"] = "lockd watch-postgres"
	// Behind a pooler, a prepared statement would outlive the watcher, or be missing.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	name, err := defaultName("postgres", config.Host, strconv.Itoa(int(config.Port)))
	return Server{name, func(ctx context.Context, cancels bool) (database, error) {
		return connectPostgres(ctx, config, cancels)
	}}, err
}
