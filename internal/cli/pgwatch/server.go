package pgwatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockd/lockd/client"
)

// minVersion is the first with pg_locks.waitstart, which tells one wait from the next.
const minVersion = 14_00_00

// server is a connection to the watched server.
type server struct{ *pgx.Conn }

// setupError is a fault that trying again will not mend.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

func connect(ctx context.Context, config *pgx.ConnConfig, cancels bool) (*server, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	// The classes are: not authorized, no such database, and a bad setting.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok &&
		(strings.HasPrefix(refusal.Code, "28") || strings.HasPrefix(refusal.Code, "3D") || strings.HasPrefix(refusal.Code, "42")) {
		return nil, setupError{fmt.Errorf("PostgreSQL refused the connection: %s", refusal.Message)}
	}
	if err != nil {
		return nil, err
	}
	s := &server{conn}
	if err := s.check(ctx, cancels); err != nil {
		_ = conn.Close(ctx) // the check's error says more
		return nil, err
	}
	return s, nil
}

// check refuses a role that would miss waits in silence, or fail to end them.
func (s *server) check(ctx context.Context, cancels bool) error {
	var version int
	var role string
	var sees, signals bool
	err := s.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int, quote_ident(current_user),
		       pg_has_role('pg_read_all_stats', 'USAGE'), pg_has_role('pg_signal_backend', 'USAGE')`,
	).Scan(&version, &role, &sees, &signals)
	if err != nil {
		return err
	}
	if version < minVersion {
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

// observation is the server's lock waits at about one moment.
type observation struct {
	connections map[int32]connection // by process id
	waits       []lockWait           // oldest first
}

// connection is a row of connectionsQuery.
type connection struct {
	PID         int32
	Application string
	Idle        bool // it is in no transaction
	Unused      bool // it has not yet run a statement
	Waiting     bool // for a lock
}

// lockWait is a row of waitsQuery.
type lockWait struct {
	PID         int32 // of the connection
	Worker      int32 // the process that waits, which differs in a parallel query
	Since       time.Time
	Began       *time.Time // its transaction
	Object      string     // equal for waits on the same lock
	InRowQueue  bool       // it waits for its turn to wait for a row
	Resource    string
	Cancellable bool
	Blockers    []int32
}

// connectionsQuery returns every connection while one waits for a lock, and
// otherwise only those that may have a tag.
const connectionsQuery = `
	SELECT pid, coalesce(application_name, ''), state IS NOT DISTINCT FROM 'idle',
	       query IS NOT DISTINCT FROM '', wait_event_type IS NOT DISTINCT FROM 'Lock'
	FROM pg_stat_activity
	WHERE application_name ILIKE '%` + client.TagPrefix + `%'
	   OR EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock')`

// A wait for a row shows as a wait for its holder's transaction, and the waiter's
// own tuple lock tells which row it is. Only tables of the database that we are
// connected to can be named.
const waitsQuery = `
	WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE NOT granted OR locktype = 'tuple')
	SELECT coalesce(a.leader_pid, a.pid), a.pid, w.waitstart, a.xact_start,
	       (w.locktype, w.database, w.relation, w.page, w.tuple, w.virtualxid, w.transactionid, w.classid, w.objid, w.objsubid)::text,
	       w.locktype = 'tuple',
	       coalesce(CASE
	           WHEN w.locktype = 'tuple' OR t.pid IS NOT NULL THEN
	               format('row (%s,%s) of %s', coalesce(t.page, w.page), coalesce(t.tuple, w.tuple), named.relation)
	           WHEN w.locktype = 'relation' THEN named.relation
	           WHEN w.locktype = 'transactionid' THEN 'a row of transaction ' || w.transactionid
	           WHEN w.locktype = 'virtualxid' THEN 'the end of transaction ' || w.virtualxid
	           WHEN w.locktype = 'advisory' AND w.objsubid = 1 THEN 'advisory lock ' || (w.classid::bigint << 32 | w.objid::bigint)
	           WHEN w.locktype = 'advisory' THEN format('advisory lock (%s,%s)', w.classid::int, w.objid::int)
	       END, concat_ws(' ', w.locktype, 'lock', 'on ' || named.relation)),
	       coalesce(NOT r.rolsuper, false) OR current_setting('is_superuser')::bool,
	       pg_blocking_pids(coalesce(a.leader_pid, a.pid))
	FROM locks w
	JOIN pg_stat_activity a ON a.pid = w.pid
	LEFT JOIN pg_roles r ON r.oid = a.usesysid
	LEFT JOIN locks t ON t.pid = w.pid AND t.granted AND w.locktype = 'transactionid'
	CROSS JOIN LATERAL (SELECT 'table ' || CASE
	    WHEN a.datname = current_database() THEN coalesce(t.relation, w.relation)::regclass::text
	    ELSE coalesce(t.relation, w.relation) || ' of database ' || a.datname
	END AS relation) named
	WHERE NOT w.granted AND w.waitstart IS NOT NULL
	ORDER BY w.waitstart, a.pid`

func (s *server) observe(ctx context.Context) (observation, error) {
	o := observation{connections: map[int32]connection{}}
	rows, _ := s.Query(ctx, connectionsQuery) // rows carries the error
	connections, err := pgx.CollectRows(rows, pgx.RowToStructByPos[connection])
	anyWaiting := false
	for _, c := range connections {
		o.connections[c.PID] = c
		anyWaiting = anyWaiting || c.Waiting
	}
	// Reading pg_locks briefly stops the server's lock manager, so it needs a reason.
	if err != nil || !anyWaiting {
		return o, err
	}
	rows, _ = s.Query(ctx, waitsQuery)
	o.waits, err = pgx.CollectRows(rows, pgx.RowToStructByPos[lockWait])
	return o, err
}

// cancel ends a query if it is still in the very wait that was observed. The
// test and the signal are one statement, which is as close as the server allows.
// The query's text leaves the server only if withText. It is read before the signal,
// after which the connection may be gone or on its next query.
func (s *server) cancel(ctx context.Context, w lockWait, withText bool) (cancelled bool, text string, err error) {
	err = s.QueryRow(ctx, `
		WITH waiting AS MATERIALIZED (
		    SELECT coalesce((SELECT query FROM pg_stat_activity WHERE $4 AND pid = $1), '') AS query
		    FROM pg_locks WHERE pid = $2 AND NOT granted AND waitstart = $3
		)
		SELECT pg_cancel_backend($1), query FROM waiting`,
		w.PID, w.Worker, w.Since, withText,
	).Scan(&cancelled, &text)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, "", nil
	}
	return cancelled, text, err
}
