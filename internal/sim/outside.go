package sim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim/check"
)

// outside models databases whose rows the clients lock too. Each reports its
// waits to lockd, as they were a moment ago.
type outside struct {
	*Cluster
	databases []*database
	waits     []*rowWait // all that there ever were
	lastID    int
}

type database struct {
	name      string
	canCancel bool
	period    time.Duration // between an answer and the next observation
	rows      []*row
	via       *machine
	reporting bool
	stalled   bool // by a script

	numbered bool   // its reports say which answer they come after
	serial   uint64 // of the last answer
	repeats  int    // the percentage of its reports that a proxy repeats
	last     wire.SourceReport
}

type row struct {
	name   string
	db     *database
	holder *Session
	// heldOn is the connection on which the holder locked it, or "" if that has its tag.
	heldOn  string
	waiters []*rowWait
}

// rowWait is the time for which one waiter was behind one holder.
type rowWait struct {
	id              string
	row             *row
	waiter, blocker *Session
	connection      string // on which it waits, or "" if that has its tag
	from, to        time.Duration
	done            func(granted bool)
}

func (o *outside) addDatabase(name string, canCancel bool) *database {
	db := &database{name: name, canCancel: canCancel, period: 2 * o.setup.Hop, via: o.machines[0], numbered: true}
	o.databases = append(o.databases, db)
	return db
}

func (db *database) row(name string) *row {
	i := slices.IndexFunc(db.rows, func(r *row) bool { return r.name == name })
	if i < 0 {
		i, db.rows = len(db.rows), append(db.rows, &row{name: name, db: db})
	}
	return db.rows[i]
}

// lock takes a row for a session, and calls done when it has it or the wait is ended.
func (o *outside) lock(s *Session, r *row, done func(granted bool)) {
	o.tracef("%v locks row %s of %s", s, r.name, r.db.name)
	connection := o.connections.newest(s)
	if r.holder == nil {
		r.holder, r.heldOn = s, connection
	}
	if r.holder == s && (r.heldOn == connection || r.heldOn == "") {
		o.After(0, func() { done(true) })
		return
	}
	if connection != "" {
		done = o.connections.declareStatement(s, connection, done)
	}
	o.lastID++
	r.waiters = append(r.waiters, o.begin(rowWait{id: "w" + strconv.Itoa(o.lastID), row: r, waiter: s, connection: connection, done: done}))
	if !r.db.reporting {
		r.db.reporting = true
		o.After(o.vary(o.setup.Hop), func() { o.report(r.db) })
	}
}

func (o *outside) begin(wait rowWait) *rowWait {
	wait.blocker, wait.from, wait.to = wait.row.holder, o.Now(), check.Never
	o.waits = append(o.waits, &wait)
	return &wait
}

// interrupt ends the waits that match, without their rows.
func (o *outside) interrupt(match func(*rowWait) bool) {
	for _, wait := range o.waits {
		if wait.to == check.Never && match(wait) {
			o.end(wait, false)
		}
	}
}

func (o *outside) end(wait *rowWait, granted bool) {
	o.tracef("%v's wait %s for row %s ends; granted: %v", wait.waiter, wait.id, wait.row.name, granted)
	wait.to = o.Now()
	wait.row.waiters = slices.DeleteFunc(wait.row.waiters, func(other *rowWait) bool { return other == wait })
	o.After(0, func() { wait.done(granted) })
}

// commit frees a session's rows.
func (o *outside) commit(s *Session) {
	for _, db := range o.databases {
		for _, r := range db.rows {
			if r.holder != s {
				continue
			}
			if r.holder = nil; len(r.waiters) > 0 {
				r.holder, r.heldOn = r.waiters[0].waiter, r.waiters[0].connection
				o.end(r.waiters[0], true)
			}
			for i, wait := range r.waiters {
				wait.to = o.Now()
				r.waiters[i] = o.begin(*wait)
			}
		}
	}
}

// report observes, sends what it saw, and when that is answered does so again,
// until it has reported that nobody waits.
func (o *outside) report(db *database) {
	if db.stalled {
		o.After(o.setup.Hop, func() { o.report(db) })
		return
	}
	report := wire.SourceReport{CanCancel: db.canCancel}
	for _, r := range db.rows {
		for _, wait := range r.waiters {
			report.Waits = append(report.Waits, wire.SourceWait{
				ID: wait.id, Resource: r.name, WaiterConnection: wait.connection, BlockerConnection: r.heldOn,
				Waiter: cmp.Or(wait.connection, wait.waiter.id.String()), Blocker: cmp.Or(r.heldOn, wait.blocker.id.String()),
			})
		}
	}
	if db.numbered {
		report.After = db.serial
	}
	db.last = report
	o.throughProxy(db, report, func(r *reply) {
		pause := db.period
		if r.Problem != nil {
			db.via, pause = o.another(db.via), o.setup.Silence
		} else {
			o.obey(db, r.Result.Reply)
		}
		waiting := slices.ContainsFunc(db.rows, func(r *row) bool { return len(r.waiters) > 0 })
		if db.reporting = waiting || len(report.Waits) > 0 || r.Problem != nil; db.reporting {
			o.After(o.vary(pause), func() { o.report(db) })
		}
	})
}

func (o *outside) obey(db *database, orders wire.SourceOrders) {
	db.serial = orders.Serial
	for _, id := range orders.Cancel {
		o.watch.cancelled(db.name, id)
		o.interrupt(func(wait *rowWait) bool { return wait.id == id })
	}
}

// throughProxy sends a report, and sometimes copies of it. Any report may be sent
// again in place of an answer. A numbered one may also come again at any later time.
func (o *outside) throughProxy(db *database, report wire.SourceReport, handle func(*reply)) {
	if db.repeats == 0 || !o.Percent(db.repeats) {
		o.send(db, report, handle)
		return
	}
	o.send(db, report, func(*reply) {
		o.After(o.Skewed(20*o.setup.Hop), func() { o.send(db, report, handle) })
	})
	for i := 0; db.numbered && i < 3; i++ {
		o.After(o.Skewed(50*o.setup.Hop), func() { o.send(db, report, func(*reply) {}) })
	}
}

func (o *outside) send(db *database, report wire.SourceReport, handle func(*reply)) {
	a := o.ask(db.via, &protocol.Query{Kind: protocol.QuerySource, Source: &protocol.SourceQuery{Name: db.name, Report: report}}, handle)
	if o.tracing() {
		o.tracef("#%d to %v: %s reports %v after %d", a.conn, db.via, db.name, report.Waits, report.After)
	}
}
