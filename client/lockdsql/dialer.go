package lockdsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/dbconn"
)

// link is one of the driver's connections.
type link struct {
	driver.Conn
	tracked *client.Connection
	dialled time.Time
	pooled  bool
	// abandon, unless nil, ends the context of the latest statement through a pooler.
	abandon atomic.Pointer[context.CancelFunc]
}

// dialer makes links, and names them if it knows the server's kind.
type dialer struct {
	driver.Connector
	server atomic.Pointer[server] // nil until a link has told
}

type server struct {
	kind     serverKind
	database string
}

type serverKind int

const (
	otherServer serverKind = iota
	postgresServer
	mysqlServer
)

func (d *dialer) databaseName() string {
	if s := d.server.Load(); s != nil {
		return s.database
	}
	return ""
}

func (d *dialer) dial(ctx context.Context) (*link, error) {
	inner, err := d.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{Conn: inner, dialled: time.Now()}
	database, err := d.name(ctx, l)
	if isBroken(ctx, err) {
		return nil, errors.Join(err, inner.Close())
	}
	database.Libraries = libraries
	l.tracked, l.pooled = client.NewConnection(database), database.Pooled
	return l, nil
}

// isBroken tells a failure of the connection from a server's refusal of our query.
// After that, lockd still sees the pool.
func isBroken(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, driver.ErrBadConn))
}

func (d *dialer) name(ctx context.Context, l *link) (client.Database, error) {
	ask := func(query string) (string, error) { return selectOne(ctx, l.Conn, query) }
	if d.server.Load() == nil {
		found, err := identify(ask)
		if isBroken(ctx, err) {
			return client.Database{}, err
		}
		d.server.Store(&found)
	}
	switch d.server.Load().kind {
	case postgresServer:
		named, err := dbconn.NamePostgres(ask, func(pid uint32) bool { return hasPID(reflect.ValueOf(l.Conn), pid, maxDepth) })
		return client.Database{Name: named.Name, Pooled: named.Pooled, Cancel: d.canceller(l, named.Cancel())}, err
	case mysqlServer:
		answer, err := ask(`SELECT CONCAT(CONNECTION_ID(), ' ', ` + dbconn.MySQLServer + `)`)
		var id uint64
		if _, failure := fmt.Sscan(answer, &id); failure != nil {
			return client.Database{}, err
		}
		_, where, _ := strings.Cut(answer, " ")
		return client.Database{Name: dbconn.MySQLName(where, id), Cancel: d.canceller(l, fmt.Sprint("KILL QUERY ", id))}, nil
	}
	return client.Database{}, nil
}

func identify(ask func(query string) (string, error)) (found server, err error) {
	version, err := ask("SELECT version()")
	if err != nil {
		return found, err
	}
	if strings.HasPrefix(version, "PostgreSQL") {
		found.kind = postgresServer
		found.database, err = ask("SELECT current_database()::text")
		return found, err
	}
	// ProxySQL answers this very query itself. The ids that it gives are not the server's.
	comment, err := ask("select @@version_comment limit 1")
	if err != nil || strings.Contains(comment, "ProxySQL") {
		return found, err
	}
	found.kind = mysqlServer
	found.database, err = ask("SELECT COALESCE(DATABASE(), '')")
	return found, err
}

// canceller returns what cancels the statement of l, by running another on a connection of
// its own. A pooler may have no room for that, and then the driver is left to cancel.
func (d *dialer) canceller(l *link, statement string) func(context.Context) {
	return func(ctx context.Context) {
		var count string
		if other, err := d.Connect(ctx); err == nil {
			count, _ = selectOne(ctx, other, statement) // it is called until it has worked
			_ = other.Close()
		}
		if abandon := l.abandon.Load(); abandon != nil && (count == "" || count == "0") {
			(*abandon)()
		}
	}
}

// selectOne returns the first value of a query's result.
func selectOne(ctx context.Context, c driver.Conn, query string) (string, error) {
	queryer, ok := c.(driver.QueryerContext)
	if !ok {
		return "", driver.ErrSkip
	}
	rows, err := queryer.QueryContext(ctx, query, nil)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, len(rows.Columns()))
	if err := rows.Next(row); err != nil || len(row) == 0 {
		return "", err
	}
	if text, ok := row[0].([]byte); ok {
		return string(text), nil
	}
	return fmt.Sprint(row[0]), nil
}

// maxDepth reaches the fields of pgx's connection, through one wrapper of the user's.
const maxDepth = 4

// hasPID reports whether the server gave pid to a driver's connection as its own. No driver
// tells through database/sql, so this looks among its fields. If it finds none, the
// connection is named as one through a pooler is, which is right in either case.
func hasPID(v reflect.Value, pid uint32, depth int) bool {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	for i := 0; v.Kind() == reflect.Struct && depth > 0 && i < v.NumField(); i++ {
		field, name := v.Field(i), strings.ToLower(v.Type().Field(i).Name)
		isPID := name == "pid" || name == "processid"
		switch {
		case isPID && field.CanInt():
			return field.Int() == int64(pid)
		case isPID && field.CanUint():
			return field.Uint() == uint64(pid)
		case strings.HasSuffix(name, "conn") && hasPID(field, pid, depth-1):
			return true
		}
	}
	return false
}
