package dbwatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/lib/dbconn"
)

// thread is a connection to MySQL or MariaDB.
type thread struct {
	id                    connID
	user, database, state string
	busy                  bool  // with a statement
	statement             int64 // the number of its latest, which rises across the server
	variable              string

	// The server does not cheaply tell whether a connection is in a transaction. So
	// a tag has outlasted its work if that held locks, and has had none for a while.
	held      bool
	freeSince time.Time
}

// outlastsAfter leaves a client the time to take back its tag after a commit.
const outlastsAfter = time.Second

// Each of these is a table of threads, with the text of their queries.
const (
	mysqlThreads = `
		SELECT t.PROCESSLIST_ID AS id, COALESCE(t.PROCESSLIST_USER, '') AS user, COALESCE(t.PROCESSLIST_DB, '') AS db, COALESCE(t.PROCESSLIST_STATE, '') AS state,
		       COALESCE(t.PROCESSLIST_COMMAND IN ('Query', 'Execute'), 0) AS busy, COALESCE(s.STATEMENT_ID, 0) AS statement, t.PROCESSLIST_INFO AS query
		FROM performance_schema.threads t
		LEFT JOIN performance_schema.events_statements_current s ON s.THREAD_ID = t.THREAD_ID AND s.NESTING_EVENT_LEVEL = 0
		WHERE t.PROCESSLIST_ID IS NOT NULL`
	mariaDBThreads = `
		SELECT ID AS id, USER AS user, COALESCE(DB, '') AS db, COALESCE(STATE, '') AS state,
		       COMMAND IN ('Query', 'Execute') AS busy, QUERY_ID AS statement, INFO AS query
		FROM information_schema.PROCESSLIST`
)

func (m *mysql) threadsTable() string {
	if m.mariaDB {
		return "(" + mariaDBThreads + ") threads"
	}
	return "(" + mysqlThreads + ") threads"
}

// mysqlWait is a wait, before it is joined to its thread.
type mysqlWait struct {
	lockWait
	// goesOn reports whether the connection still waits for the same lock.
	goesOn func(context.Context) (bool, error)
}

func (m *mysql) observe(ctx context.Context) (observation, error) {
	// Tags come before statements, so that a tag is never that of later work.
	variables, err := steadyVariables(func() (map[connID]string, error) { return m.readVariables(ctx) })
	if err != nil {
		return observation{}, err
	}
	threads, own, err := m.readThreads(ctx)
	if err != nil {
		return observation{}, err
	}
	anyBusy, anyWaiting := false, false
	for id, t := range threads {
		t.variable = variables[id]
		anyBusy = anyBusy || t.busy
		anyWaiting = anyWaiting || t.state == "User lock" || strings.HasPrefix(t.state, "Waiting for") && strings.HasSuffix(t.state, "lock")
	}
	var locks metadataLocks
	if m.metadata && (anyWaiting || len(variables) > 0 || anyBusy && m.mariaDB) {
		locks, err = m.readMetadataLocks(ctx)
	}
	o := observation{connections: m.connections(threads, own, locks)}
	m.last = threads
	waits := locks.waits(m.mysqlConn)
	if err == nil && anyBusy {
		var rowWaits []mysqlWait
		rowWaits, err = m.rows.waits(ctx, &o, locks)
		waits = append(rowWaits, waits...)
	}
	for _, w := range waits {
		m.addWait(&o, w, threads[w.waiter])
	}
	return o, err
}

func (m *mysql) addWait(o *observation, w mysqlWait, t *thread) {
	switch {
	case t == nil || !t.busy: // it began during the look, or is the server's own
		return
	case t.statement == 0 && !o.connections[t.id].running: // a statement has no number in its first moment
		return
	case t.statement == 0:
		o.cannotSee = append(o.cannotSee, "Waits of statements that performance_schema does not follow. Enable the consumer events_statements_current and the instruments statement/%.")
		return
	}
	w.id = fmt.Sprintf("%d-%d-%s", t.id, t.statement, w.id)
	w.object = w.id // whoever only queues ahead of it is left out already
	if w.detector == innodbDetector && !m.detectsDeadlocks {
		w.detector = noDetector
	}
	if !m.protected[t.user] && t.user != "system user" { // which applies a primary's changes
		w.cancel = m.canceller(t, w.goesOn)
	}
	o.waits = append(o.waits, w.lockWait)
}

// steadyVariables reads a second time if two threads have one value, and keeps what has
// not changed. The server reads one thread after another, so a tag that moves to the next
// connection of a pool can show on both.
func steadyVariables(read func() (map[connID]string, error)) (map[connID]string, error) {
	variables, err := read()
	if err != nil || len(slices.Compact(slices.Sorted(maps.Values(variables)))) == len(variables) {
		return variables, err
	}
	again, err := read()
	maps.DeleteFunc(variables, func(id connID, value string) bool { return again[id] != value })
	return variables, err
}

// readVariables returns each @lockd that is set.
func (m *mysql) readVariables(ctx context.Context) (map[connID]string, error) {
	variables := map[connID]string{}
	if !m.schema {
		return variables, nil
	}
	var id connID
	var value string
	return variables, m.each(ctx, `
		SELECT t.PROCESSLIST_ID, LEFT(v.VARIABLE_VALUE, 300)
		FROM performance_schema.user_variables_by_thread v JOIN performance_schema.threads t USING (THREAD_ID)
		WHERE LOWER(v.VARIABLE_NAME) = 'lockd' AND LENGTH(v.VARIABLE_VALUE) > 0 AND t.PROCESSLIST_ID IS NOT NULL`,
		[]any{&id, &value}, func() { variables[id] = value })
}

// readThreads returns the others' threads, and the number of the statement that read them.
func (m *mysql) readThreads(ctx context.Context) (threads map[connID]*thread, own int64, err error) {
	threads = map[connID]*thread{}
	var t thread
	var isOwn bool
	err = m.each(ctx, "SELECT id, user, db, state, busy, statement, id = CONNECTION_ID() FROM "+m.threadsTable(),
		[]any{&t.id, &t.user, &t.database, &t.state, &t.busy, &t.statement, &isOwn}, func() {
			if isOwn {
				own = t.statement
			} else {
				threads[t.id] = new(t)
			}
		})
	return threads, own, err
}

func (m *mysql) connections(threads map[connID]*thread, own int64, locks metadataLocks) map[connID]connection {
	holds := map[connID]bool{}
	for _, l := range locks {
		holds[l.owner] = true
	}
	connections := map[connID]connection{noConnection: {
		title: "a transaction without a connection",
		note:  "It is a prepared XA transaction, or the server's own, and lockd cannot tell who will end it. XA RECOVER lists the prepared ones.",
	}}
	for id, t := range threads {
		before := m.last[id]
		t.follow(before, holds[id])
		c := connection{
			title: fmt.Sprint("connection ", id), application: t.user, name: dbconn.MySQLName(m.server, uint64(id)), database: t.database,
			label: t.variable, claimed: parseVariable(t.variable),
			idle: t.held && time.Since(t.freeSince) > outlastsAfter,
			// A thread is busy for a moment after its answer has left, so one look proves nothing.
			running: t.busy && before != nil && before.busy && before.statement == t.statement,
		}
		if t.statement < own {
			c.statement = t.statement
		}
		connections[id] = c
	}
	return connections
}

// follow carries on what the last look showed of a thread's tag.
func (t *thread) follow(before *thread, holds bool) {
	t.held, t.freeSince = holds, time.Now()
	if before == nil || before.variable != t.variable {
		return
	}
	t.held = holds || before.held
	if !holds && !t.busy && before.statement == t.statement {
		t.freeSince = before.freeSince
	}
}

// canceller checks the wait and the statement just before it kills. MariaDB can
// kill that very statement, and MySQL only whichever the connection is running.
func (m *mysql) canceller(t *thread, goesOn func(context.Context) (bool, error)) canceller {
	return func(ctx context.Context, withText bool) (cancelled bool, text string, err error) {
		waiting, err := goesOn(ctx)
		if err != nil || !waiting {
			return false, "", err
		}
		running := false
		err = m.each(ctx, "SELECT IF(?, COALESCE(query, ''), '') FROM "+m.threadsTable()+" WHERE id = ? AND statement = ? AND busy",
			[]any{&text}, func() { running = true }, withText, t.id, t.statement)
		if err != nil || !running {
			return false, "", err
		}
		kill := fmt.Sprint("KILL QUERY ", t.id)
		if m.mariaDB {
			kill = fmt.Sprint("KILL QUERY ID ", t.statement)
		}
		err = m.exec(ctx, kill)
		if isMySQLError(err, errNoSuchThread, errNoSuchQuery) {
			return false, "", nil
		}
		if isMySQLError(err, errKillDenied) { // the server does not tell beforehand who has SYSTEM_USER
			m.protected[t.user] = true
		}
		return err == nil, text, err
	}
}
