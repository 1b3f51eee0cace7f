package dbwatch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// Server is a database server to watch. [Postgres] and [MySQL] make one from a DSN.
// Their errors never quote it, since a password can be anywhere in one that is malformed.
type Server struct {
	Name string // of its source; no two servers may share one
	// connect refuses a role that would miss waits in silence, or fail to end them.
	connect func(ctx context.Context, cancels bool) (database, error)
}

// defaultName names a server by its address. A server on this machine goes by
// the machine's name, so that watchers beside different servers do not collide.
func defaultName(kind, host, port string) (string, error) {
	if host == "localhost" || strings.HasPrefix(host, "/") || net.ParseIP(host).IsLoopback() {
		var err error
		host, err = os.Hostname()
		if err != nil {
			return "", fmt.Errorf("this machine's name is unknown: %w", err)
		}
	}
	return clip(kind+"-"+net.JoinHostPort(host, port), MaxNameBytes), nil
}

// checkURL refuses what follows a URL's "://" if part of a password in it would pass
// for the host, the port or the database, and be shown when the connection fails.
func checkURL(rest string) error {
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[:end], ":") && strings.Contains(rest[end:], "@") {
		return errors.New("it has an @ after a /, ? or #: in a password write those as %2F, %3F and %23, and elsewhere write @ as %40")
	}
	return nil
}
