// Package dbconn names database connections. An adapter and a watcher each work out
// a connection's name, and lockd matches the two.
package dbconn

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
)

// PostgresName is the name of a backend, as an expression over pg_stat_activity. Up
// to the slash it is the session id, %c, which is all that postgres_fdw can pass on.
// The rest tells apart the backends of two servers that were started together.
const PostgresName = `to_hex(floor(extract(epoch FROM backend_start))::bigint) || '.' || to_hex(pid) || '/' || to_char(backend_start, 'US')`

// MySQLServer is an expression that tells a MySQL or MariaDB server from all others.
const MySQLServer = `CONCAT(@@hostname, ':', @@port, ':', @@datadir)`

// MySQLName returns the name of a connection, given what MySQLServer is there.
func MySQLName(server string, id uint64) string {
	sum := sha256.Sum256([]byte(server))
	return "mysql-" + hex.EncodeToString(sum[:8]) + "-" + strconv.FormatUint(id, 10)
}

// A connection to a pooler has one backend after another. Only application_name
// follows it to each, so it has its name there.
const pooledPrefix = "lockd-conn-"

var pooledPattern = regexp.MustCompile(pooledPrefix + `[0-9a-f]{16}`)

// PooledName returns the name of the connection to a pooler that an application_name
// tells of, or "".
func PooledName(application string) string { return pooledPattern.FindString(application) }

// Postgres is a PostgreSQL connection, as its adapter knows it.
type Postgres struct {
	Name   string
	Pooled bool // it leads to a pooler
}

// NamePostgres names a new connection. selectOne runs a query and returns its one
// value. isOwn reports whether the server gave a process id as the connection's own,
// which a pooler never does.
func NamePostgres(selectOne func(query string) (string, error), isOwn func(pid uint32) bool) (Postgres, error) {
	answer, err := selectOne(`SELECT pid || ' ' || coalesce(` + PostgresName + `, '') FROM pg_stat_activity WHERE pid = pg_backend_pid()`)
	if err != nil {
		return Postgres{}, err
	}
	var pid uint32
	var name string
	if _, err := fmt.Sscan(answer, &pid, &name); err == nil && isOwn(pid) {
		return Postgres{Name: name}, nil
	}
	name = fmt.Sprintf("%s%016x", pooledPrefix, rand.Uint64())
	// The backend may still have another connection's name. PostgreSQL keeps 63 bytes.
	own := `regexp_replace(current_setting('application_name'), ' ?` + pooledPattern.String() + `', '', 'g')`
	_, err = selectOne(`SELECT set_config('application_name', ltrim(left(` + own + `, 35) || ' ` + name + `'), false)`)
	if err != nil {
		return Postgres{}, err
	}
	return Postgres{Name: name, Pooled: true}, nil
}

// Cancel returns a statement by which another connection of the same role cancels
// this one's wait for a lock, and counts what it has cancelled.
//
// A pooler can pass a name on to a stranger. So there it cancels only a query that waits,
// and none if two do.
func (p Postgres) Cancel() string {
	const count = `SELECT count(pg_cancel_backend(pid)) FROM `
	if !p.Pooled {
		return count + `pg_stat_activity WHERE state = 'active' AND ` + PostgresName + ` = '` + p.Name + `'`
	}
	return count + `(SELECT pid, count(*) OVER () AS alike FROM pg_stat_activity
		WHERE (wait_event_type = 'Lock' OR wait_event = 'SafeSnapshot') AND application_name LIKE '%` + p.Name + `%') waiting WHERE alike = 1`
}
