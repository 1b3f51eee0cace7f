package dbwatch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/dbconn"
)

// minPostgres is the first with pg_locks.waitstart, which tells one wait from the next.
const minPostgres = 14_00_00

// postgres is a connection to a PostgreSQL server.
type postgres struct {
	conn *pgx.Conn
	// tagsRemotes tells that postgres_fdw tags the connections that it makes from here.
	tagsRemotes bool
}

func connectPostgres(ctx context.Context, config *pgx.ConnConfig, cancels bool) (database, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	// The classes are: not authorized, no such database, and a bad setting.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok &&
		(strings.HasPrefix(refusal.Code, "28") || strings.HasPrefix(refusal.Code, "3D") || strings.HasPrefix(refusal.Code, "42")) {
		return nil, setupError{fmt.Errorf("PostgreSQL refused the connection: %s", refusal.Message)}
	}
	if err != nil {
		return nil, err
	}
	p := &postgres{conn: conn}
	if err := p.check(ctx, cancels); err != nil {
		p.close(ctx)
		return nil, err
	}
	return p, nil
}

func (p *postgres) close(ctx context.Context) { _ = p.conn.Close(ctx) }

func (p *postgres) check(ctx context.Context, cancels bool) error {
	var version int
	var role string
	var sees, signals bool
	err := p.conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int, quote_ident(current_user),
		       pg_has_role('pg_read_all_stats', 'USAGE'), pg_has_role('pg_signal_backend', 'USAGE')`,
	).Scan(&version, &role, &sees, &signals)
	if err != nil {
		return err
	}
	if version < minPostgres {
		return setupError{fmt.Errorf("the server is PostgreSQL %d: watching needs 14 or later", version/1_00_00)}
	}
	var missing []error
	if !sees {
		missing = append(missing, fmt.Errorf("role %[1]s cannot see other roles' waits: run GRANT pg_read_all_stats TO %[1]s; (pg_monitor includes it)", role))
	}
	if cancels && !signals {
		missing = append(missing, fmt.Errorf("role %[1]s cannot cancel other roles' queries: run GRANT pg_signal_backend TO %[1]s; or leave out --cancel", role))
	}
	if len(missing) > 0 {
		return setupError{errors.Join(missing...)}
	}
	return nil
}

// remoteSetting makes postgres_fdw tag a remote connection with the id of the local one.
const remoteSetting = client.TagPrefix + "%c"

// remoteTag matches such an id, which is a start and a pid.
var remoteTag = regexp.MustCompile(`^[0-9a-f]{8}\.[0-9a-f]{1,8}$`)

const settingsQuery = `
	SELECT split_part(current_setting('server_version'), ' ', 1), pg_is_in_recovery(),
	       EXISTS (SELECT FROM pg_prepared_xacts WHERE gid NOT ILIKE '%` + client.TagPrefix + `%'),
	       EXISTS (SELECT FROM pg_extension WHERE extname = 'postgres_fdw'),
	       strpos(coalesce(current_setting('postgres_fdw.application_name', true), ''), $1) > 0 OR EXISTS (
	           SELECT FROM pg_db_role_setting, unnest(setconfig) setting
	           WHERE setting LIKE 'postgres_fdw.application_name=%' AND strpos(setting, $1) > 0)`

func (p *postgres) describe(ctx context.Context) (description, error) {
	var version string
	var standby, prepared, foreign bool
	err := p.conn.QueryRow(ctx, settingsQuery, remoteSetting).Scan(&version, &standby, &prepared, &foreign, &p.tagsRemotes)
	d := description{system: "PostgreSQL " + version}
	if standby {
		d.cannotSee = append(d.cannotSee, "Who holds a lock that this standby has replayed from its primary. A long wait for one is reported as stuck.")
	}
	if prepared {
		d.cannotSee = append(d.cannotSee, "Who will end a prepared transaction whose id has no lockd:NAME. A long wait for one is reported as stuck.")
	}
	if foreign && !p.tagsRemotes {
		d.cannotSee = append(d.cannotSee, "Waits through postgres_fdw. Set postgres_fdw.application_name = '"+remoteSetting+"', which needs PostgreSQL 15.")
	}
	return d, err
}

// backend is a row of backendsQuery.
type backend struct {
	PID                   connID
	Worker, Replays       bool // it helps a parallel query; it applies a primary's changes
	Application, Database string
	Name                  string
	Idle, Unused, Running bool
	Delegates             bool
	Statement             int64
	Lasting               bool // its transaction is no longer new
	WaitsFor              string
}

// The values of backend.WaitsFor that are waits for other backends.
const waitsForLock, waitsForSnapshot = "Lock", "SafeSnapshot"

// backendsQuery returns every backend while one waits, and otherwise only those that
// may have a tag, or, with $1, a remote connection.
const backendsQuery = `
	WITH a AS MATERIALIZED (
	    SELECT *, CASE WHEN wait_event_type = 'Lock' THEN 'Lock' WHEN wait_event = 'SafeSnapshot' THEN wait_event ELSE '' END AS waits_for,
	           coalesce(xact_start < statement_timestamp() - interval '10 ms', false) AS lasting
	    FROM pg_stat_activity)
	SELECT pid, coalesce(leader_pid <> pid, false), backend_type IS NOT DISTINCT FROM 'startup',
	       coalesce(application_name, ''), coalesce(datname, ''), coalesce(` + dbconn.PostgresName + `, ''),
	       state IS NOT DISTINCT FROM 'idle', query IS NOT DISTINCT FROM '',
	       state IS NOT DISTINCT FROM 'active' AND wait_event_type IS DISTINCT FROM 'Client', wait_event_type IS NOT DISTINCT FROM 'Extension',
	       CASE WHEN query_start < statement_timestamp() THEN (extract(epoch FROM query_start) * 1e6)::bigint ELSE 0 END,
	       lasting, waits_for
	FROM a
	WHERE application_name ILIKE '%` + client.TagPrefix + `%' OR $1 AND lasting OR EXISTS (SELECT FROM a WHERE waits_for <> '')`

func (p *postgres) observe(ctx context.Context) (observation, error) {
	rows, _ := p.conn.Query(ctx, backendsQuery, p.tagsRemotes) // rows carries the error
	backends, err := pgx.CollectRows(rows, pgx.RowToStructByPos[backend])
	if err != nil {
		return observation{}, err
	}
	o := observation{connections: postgresConnections(backends)}
	o.aliases = p.aliases(backends, o.connections)
	if hasInheritedName(backends) {
		o.cannotSee = []string{"Whose a connection is, when a pooler has passed an adapter's name on to another client. Give every client an application_name, or use PgBouncer 1.22 or later."}
	}
	waitedFor := map[string]bool{}
	for _, b := range backends {
		waitedFor[b.WaitsFor] = true
	}
	// Reading pg_locks briefly stops the server's lock manager, so it needs a reason.
	for _, kind := range postgresWaitKinds {
		if err == nil && waitedFor[kind.waitsFor] {
			err = p.addWaits(ctx, &o, kind)
		}
	}
	if err != nil {
		return o, err
	}
	return o, p.namePrepared(ctx, &o)
}

func postgresConnections(backends []backend) map[connID]connection {
	// A pooler can leave an adapter's name on a backend, so it must be in use only once.
	inUse := map[string]int{}
	for _, b := range backends {
		if !b.Idle && !b.Worker {
			inUse[dbconn.PooledName(b.Application)]++
		}
	}
	connections := make(map[connID]connection, len(backends))
	for _, b := range backends {
		c := connection{
			title: fmt.Sprint("pid ", b.PID), application: b.Application, name: b.Name, database: b.Database,
			label: b.Application, claimed: parseTag(b.Application, maxApplicationName),
			idle: b.Idle, unused: b.Unused, running: b.Running, delegates: b.Delegates, statement: b.Statement,
		}
		switch pooled := dbconn.PooledName(b.Application); {
		case b.Worker:
			continue
		case b.Replays:
			c.application = "replay"
			c.note = "This is a standby, and the lock is that of a transaction on its primary, which lockd cannot name. Look there for an ACCESS EXCLUSIVE lock, and end its transaction."
		case remoteTag.MatchString(c.claimed.tag):
			c.remote, c.name = true, c.claimed.tag
		case pooled != "" && inUse[pooled] > 1:
			c.name = ""
		case pooled != "":
			c.name = pooled
		}
		connections[b.PID] = c
	}
	return connections
}

// hasInheritedName reports whether two transactions have one adapter's name. New ones
// do not count, since a pooler needs a statement to replace a name.
func hasInheritedName(backends []backend) bool {
	seen := map[string]bool{}
	for _, b := range backends {
		name := dbconn.PooledName(b.Application)
		if name == "" || !b.Lasting || b.Worker {
			continue
		}
		if seen[name] {
			return true
		}
		seen[name] = true
	}
	return false
}

// aliases gives the backends that may be using postgres_fdw the tag that their remote
// connections have. A remote transaction ends with the local one, so the two are one party.
func (p *postgres) aliases(backends []backend, connections map[connID]connection) map[connID]string {
	loopedBack := map[string]bool{}
	for _, c := range connections {
		if c.remote {
			loopedBack[c.claimed.tag] = true
		}
	}
	aliases := map[connID]string{}
	for _, b := range backends {
		alias, _, _ := strings.Cut(b.Name, "/")
		if b.Lasting && !b.Worker && (p.tagsRemotes || loopedBack[alias]) {
			aliases[b.PID] = alias
		}
	}
	return aliases
}
