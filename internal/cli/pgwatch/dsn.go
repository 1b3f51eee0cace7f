package pgwatch

import (
	"errors"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ParseDSN reads a connection string or URL as libpq does. Its errors never
// quote dsn, since a password can be anywhere in one that is malformed.
func ParseDSN(dsn string) (*pgx.ConnConfig, error) {
	dsn = strings.TrimSpace(dsn)
	if _, rest, isURL := strings.Cut(dsn, "://"); isURL {
		// Part of such a password would pass for the port or the database, and
		// be shown when the connection fails.
		if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[:end], ":") && strings.Contains(rest[end:], "@") {
			return nil, errors.New("the DSN has an @ after a /, ? or #: in a password write those as %2F, %3F and %23, and elsewhere write @ as %40")
		}
	}
	config, err := pgx.ParseConfig(dsn)
	if missing, ok := errors.AsType[*os.PathError](err); ok {
		return nil, missing
	}
	if err != nil {
		return nil, errors.New(`the DSN is not valid: give "postgres://USER@HOST:PORT/DATABASE" or "host=HOST user=USER dbname=DATABASE", with only values that libpq knows for sslmode and the like`)
	}
	config.RuntimeParams["application_name"] = "lockd watch-postgres"
	return config, nil
}

// DefaultName names a server by its address. A server on this machine goes by
// the machine's name, so that watchers beside different servers do not collide.
func DefaultName(config *pgx.ConnConfig) (string, error) {
	host := config.Host
	if host == "localhost" || strings.HasPrefix(host, "/") || net.ParseIP(host).IsLoopback() {
		var err error
		host, err = os.Hostname()
		if err != nil {
			return "", err
		}
	}
	return "postgres-" + net.JoinHostPort(host, strconv.Itoa(int(config.Port))), nil
}
