package dbwatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// postgresWait is a row of a query for waits.
type postgresWait struct {
	PID        connID // of the connection
	Worker     connID // the process that waits, which differs in a parallel query
	Since      time.Time
	Began      *time.Time
	Object     string
	InRowQueue bool
	Resource   string
	MayCancel  bool
	Blockers   []connID
}

// postgresWaitKind is one way in which a backend waits for others.
type postgresWaitKind struct {
	waitsFor string
	detector detector
	query    string
	// goesOn selects a row while the wait of process $2 that began at $3 does.
	goesOn string
}

var postgresWaitKinds = []postgresWaitKind{
	{waitsForLock, postgresDetector, lockWaitsQuery, `pg_locks WHERE pid = $2 AND NOT granted AND waitstart = $3`},
	{waitsForSnapshot, noDetector, snapshotWaitsQuery, `pg_stat_activity WHERE pid = $2 AND wait_event = 'SafeSnapshot' AND query_start = $3`},
}

const (
	// lockedObject is what a row of pg_locks is about.
	lockedObject = `(locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid, objsubid)::text AS object`
	// mayCancel is about a row a of pg_stat_activity. The server's own processes have no role.
	mayCancel = `coalesce((SELECT NOT rolsuper OR current_setting('is_superuser')::bool FROM pg_roles WHERE oid = a.usesysid), false)`
)

// A wait for a row shows as a wait for its holder's transaction, and the waiter's
// own tuple lock tells which row it is. Only tables of the database that we are
// connected to can be named.
const lockWaitsQuery = `
	WITH locks AS MATERIALIZED (SELECT *, ` + lockedObject + ` FROM pg_locks WHERE NOT granted OR locktype = 'tuple')
	SELECT coalesce(a.leader_pid, a.pid), a.pid, w.waitstart, a.xact_start,
	       w.object,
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
	       ` + mayCancel + `,
	       pg_blocking_pids(coalesce(a.leader_pid, a.pid))
	FROM locks w
	JOIN pg_stat_activity a ON a.pid = w.pid
	LEFT JOIN locks t ON t.pid = w.pid AND t.granted AND w.locktype = 'transactionid'
	CROSS JOIN LATERAL (SELECT 'table ' || CASE
	    WHEN a.datname = current_database() THEN coalesce(t.relation, w.relation)::regclass::text
	    ELSE coalesce(t.relation, w.relation) || ' of database ' || a.datname
	END AS relation) named
	WHERE NOT w.granted AND w.waitstart IS NOT NULL
	ORDER BY w.waitstart, a.pid`

// A DEFERRABLE transaction waits until the serializable ones that could write have ended.
const snapshotWaitsQuery = `
	SELECT pid, pid, query_start, xact_start, 'snapshot ' || pid, false, 'a safe snapshot', ` + mayCancel + `, pg_safe_snapshot_blocking_pids(pid)
	FROM pg_stat_activity a
	WHERE wait_event = 'SafeSnapshot' AND query_start IS NOT NULL
	ORDER BY query_start, pid`

func (p *postgres) addWaits(ctx context.Context, o *observation, kind postgresWaitKind) error {
	rows, _ := p.conn.Query(ctx, kind.query) // rows carries the error
	waits, err := pgx.CollectRows(rows, pgx.RowToStructByPos[postgresWait])
	for _, w := range waits {
		wait := lockWait{
			id: fmt.Sprintf("%d-%d", w.Worker, w.Since.UnixMicro()), waiter: w.PID, blockers: w.Blockers, resource: w.Resource, began: w.Began,
			detector: kind.detector, object: w.Object, inRowQueue: w.InRowQueue,
		}
		if w.MayCancel {
			wait.cancel = p.canceller(w, kind)
		}
		o.waits = append(o.waits, wait)
	}
	return err
}

// canceller tests and signals in one statement, which is as close as the server allows.
// It reads the query's text before the signal, after which the connection may be
// gone or on its next query.
func (p *postgres) canceller(w postgresWait, kind postgresWaitKind) canceller {
	return func(ctx context.Context, withText bool) (cancelled bool, text string, err error) {
		err = p.conn.QueryRow(ctx, `
			WITH waiting AS MATERIALIZED (
			    SELECT coalesce((SELECT query FROM pg_stat_activity WHERE $4 AND pid = $1), '') AS query FROM `+kind.goesOn+`)
			SELECT pg_cancel_backend($1), query FROM waiting`,
			int64(w.PID), int64(w.Worker), w.Since, withText,
		).Scan(&cancelled, &text)
		if errors.Is(err, pgx.ErrNoRows) {
			return false, "", nil
		}
		return cancelled, text, err
	}
}

// somePrepared is the pid that PostgreSQL gives for any prepared transaction.
const somePrepared connID = 0

const preparedNote = "It is prepared, and lockd cannot tell who will end it: put lockd:NAME in the id that PREPARE TRANSACTION is given. To end it by hand, use COMMIT PREPARED or ROLLBACK PREPARED."

// preparedQuery finds the prepared transactions that have a lock on some objects.
const preparedQuery = `
	WITH locks AS MATERIALIZED (SELECT *, ` + lockedObject + ` FROM pg_locks WHERE pid IS NULL AND mode <> 'SIReadLock')
	SELECT DISTINCT held.object, p.transaction::text::bigint, p.gid, p.database::text
	FROM pg_prepared_xacts p
	JOIN locks own ON own.transactionid = p.transaction
	JOIN locks held ON held.virtualtransaction = own.virtualtransaction
	WHERE held.object = ANY ($1::text[])`

// namePrepared tells apart the prepared transactions that are in the way, where it can.
func (p *postgres) namePrepared(ctx context.Context, o *observation) error {
	var objects []string
	for _, w := range o.waits {
		if slices.Contains(w.blockers, somePrepared) {
			objects = append(objects, w.object)
		}
	}
	if len(objects) == 0 {
		return nil
	}
	o.connections[somePrepared] = connection{title: "a prepared transaction", note: preparedNote}
	var object, gid, database string
	var xid connID
	holders := map[string][]connID{}
	rows, _ := p.conn.Query(ctx, preparedQuery, objects) // rows carries the error
	_, err := pgx.ForEachRow(rows, []any{&object, &xid, &gid, &database}, func() error {
		holders[object] = append(holders[object], -xid)
		o.connections[-xid] = connection{
			title: fmt.Sprint("prepared transaction ", xid), application: gid, note: preparedNote, database: database,
			label: gid, claimed: parseTag(gid, maxTagText),
		}
		return nil
	})
	for i, w := range o.waits {
		others := slices.DeleteFunc(slices.Clone(w.blockers), func(id connID) bool { return id == somePrepared })
		// If there are more holders than that, some have a mode that is not in the way.
		if len(others)+len(holders[w.object]) == len(w.blockers) {
			o.waits[i].blockers = append(others, holders[w.object]...)
		}
	}
	return err
}
