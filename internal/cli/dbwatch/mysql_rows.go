package dbwatch

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/lib/sleep"
)

// innodb reads the waits for rows.
//
// Both servers need information_schema.INNODB_TRX for that: MySQL's data_lock_waits
// blames a new row's lock on the thread that waits for it, and not on its owner. But
// that table is a copy, which is renewed only if nobody has read it for 100 ms. So
// reads keep that far apart, and each proves that its copy is new.
type innodb struct {
	mysqlConn
	mariaDB  bool
	lastRead time.Time
	reads    int
	names    map[string]lockedRow // by the ids of the locks that are waited for
}

const (
	copyLasts = 102 * time.Millisecond
	maxReads  = 3 // in one look
	// maxLookUps bounds the locks that one look names on MySQL, where each costs a query.
	maxLookUps = 32
)

// What holds rows, and is no connection that the server names.
const (
	noConnection connID = 0
	someReader   connID = -1
)

// transaction is a row of INNODB_TRX.
type transaction struct {
	id        string
	owner     connID
	wants     string // the id of the lock that it waits for
	began     int64
	locksRows bool
}

// readerID is what MariaDB gives as the id of every transaction that has not written.
const readerID = "0"

// blocking is a lock that is in the way of another.
type blocking struct{ transaction, lock string }

// lockedRow is what a lock is on.
type lockedRow struct{ table, index, key string }

var numbers = regexp.MustCompile(`^-?\d+(, -?\d+)*$`)

// String shows only a key that is a number, since any other may be private.
func (r lockedRow) String() string {
	table := strings.ReplaceAll(r.table, "`", "")
	switch {
	case table == "":
		return "a row"
	case r.index == "PRIMARY" && numbers.MatchString(r.key):
		return "row " + r.key + " of table " + table
	}
	return "a row of table " + table
}

// waits returns the waits for rows, oldest first, and adds to o what it learns beside them.
func (d *innodb) waits(ctx context.Context, o *observation, locks metadataLocks) ([]mysqlWait, error) {
	counts, waiting, err := d.anyWaits(ctx)
	if err != nil || !waiting {
		return nil, err
	}
	o.pause = copyLasts
	transactions, err := d.readTransactions(ctx)
	if err != nil {
		return nil, err
	}
	if transactions == nil {
		o.cannotSee = append(o.cannotSee, "Waits for rows, while another program reads information_schema.INNODB_TRX so often that the server never renews it.")
		return nil, nil
	}
	blockings, err := d.readBlockings(ctx, transactions)
	byID := map[string]transaction{}
	for _, t := range transactions {
		byID[t.id] = t
	}
	var waits []mysqlWait
	for _, t := range transactions {
		if t.wants == "" {
			continue
		}
		var blockers inTheWay
		readers := false
		for _, b := range blockings[t.wants] {
			other, known := byID[b.transaction]
			readers = readers || b.transaction == readerID
			if known && b.transaction != readerID {
				blockers.add(t.owner, other.wants != b.lock, other.owner)
			}
		}
		if readers && len(blockers.holders) == 0 {
			blockers.add(t.owner, true, soleReader(o, transactions, t, locks.users(d.names[t.wants].table)))
		}
		waits = append(waits, mysqlWait{
			lockWait{id: t.wants, waiter: t.owner, blockers: blockers.list(), resource: d.names[t.wants].String(), began: new(time.Unix(t.began, 0)), detector: innodbDetector},
			func(ctx context.Context) (bool, error) { return d.goesOn(ctx, t, counts) },
		})
	}
	return waits, err
}

// soleReader returns the transaction without an id that holds what waiter wants, if
// only one can. users are those who have opened the table, if the server shows that.
func soleReader(o *observation, transactions []transaction, waiter transaction, users map[connID]bool) connID {
	_, row, _ := strings.Cut(waiter.wants, ":")
	var readers []connID
	for _, t := range transactions {
		queues := t.wants == readerID+":"+row
		if t.id == readerID && t.locksRows && !queues && (users[t.owner] || !users[waiter.owner]) {
			readers = append(readers, t.owner)
		}
	}
	if len(readers) == 1 {
		return readers[0]
	}
	o.cannotSee = append(o.cannotSee, "Which of several transactions that have written nothing has a row in share mode. A long wait for one is reported as stuck.")
	o.connections[someReader] = connection{
		title: "a reader",
		note:  "MariaDB does not tell which of the transactions that have written nothing has the row in share mode. With FOR UPDATE it does.",
	}
	return someReader
}

// anyWaits asks in the cheapest way. On MariaDB it also returns counts that stay the
// same for as long as no wait begins or ends.
func (d *innodb) anyWaits(ctx context.Context) (counts string, waiting bool, err error) {
	if !d.mariaDB {
		waiting, err = d.exists(ctx, "SELECT 1 FROM performance_schema.data_lock_waits")
		return "", waiting, err
	}
	var name, value string
	err = d.each(ctx, `SHOW GLOBAL STATUS LIKE 'Innodb_row_lock%waits'`, []any{&name, &value}, func() {
		counts += value + " "
		waiting = waiting || name == "Innodb_row_lock_current_waits" && value != "0"
	})
	return counts, waiting, err
}

// readTransactions returns nil if the server gives only old copies.
func (d *innodb) readTransactions(ctx context.Context) ([]transaction, error) {
	for tries := range maxReads {
		// Two readers that kept in step would spoil each other's reads for ever.
		jitter := rand.N(1 + time.Duration(tries)*copyLasts)
		if !sleep.For(ctx, time.Until(d.lastRead.Add(copyLasts+jitter))) {
			return nil, ctx.Err()
		}
		transactions, isNew, err := d.readCopy(ctx)
		if err != nil || isNew {
			return transactions, err
		}
	}
	return nil, nil
}

// readCopy reads in a transaction of its own. A copy is new if it shows that
// transaction running this very query.
func (d *innodb) readCopy(ctx context.Context) (transactions []transaction, isNew bool, err error) {
	if err := d.exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
		return nil, false, err
	}
	d.reads++
	var t transaction
	var thisQuery bool
	err = d.each(ctx, fmt.Sprintf(`
		SELECT COALESCE(trx_mysql_thread_id = CONNECTION_ID() AND trx_query LIKE '%%read %d;%%', 0),
		       trx_id, trx_mysql_thread_id, COALESCE(trx_requested_lock_id, ''), FLOOR(UNIX_TIMESTAMP(trx_started)), trx_rows_locked > 0
		FROM information_schema.INNODB_TRX ORDER BY trx_wait_started, trx_mysql_thread_id`, d.reads),
		[]any{&thisQuery, &t.id, &t.owner, &t.wants, &t.began, &t.locksRows}, func() {
			transactions, isNew = append(transactions, t), isNew || thisQuery
		})
	d.lastRead = time.Now()
	return transactions, isNew, cmp.Or(err, d.exec(ctx, "COMMIT"))
}

// readBlockings returns what is in the way of each lock, and notes what each is on.
func (d *innodb) readBlockings(ctx context.Context, transactions []transaction) (map[string][]blocking, error) {
	query := "SELECT REQUESTING_ENGINE_LOCK_ID, BLOCKING_ENGINE_TRANSACTION_ID, BLOCKING_ENGINE_LOCK_ID FROM performance_schema.data_lock_waits"
	if d.mariaDB {
		query = "SELECT requested_lock_id, blocking_trx_id, blocking_lock_id FROM information_schema.INNODB_LOCK_WAITS"
	}
	blockings := map[string][]blocking{}
	var lock string
	var b blocking
	err := d.each(ctx, query, []any{&lock, &b.transaction, &b.lock}, func() { blockings[lock] = append(blockings[lock], b) })
	if err != nil {
		return nil, err
	}
	return blockings, d.readNames(ctx, transactions)
}

func (d *innodb) readNames(ctx context.Context, transactions []transaction) error {
	known := d.names
	d.names = map[string]lockedRow{}
	var lock string
	var row lockedRow
	fields, note := []any{&lock, &row.table, &row.index, &row.key}, func() { d.names[lock] = row }
	if d.mariaDB {
		err := d.each(ctx, "SELECT lock_id, lock_table, COALESCE(lock_index, ''), COALESCE(lock_data, '') FROM information_schema.INNODB_LOCKS", fields, note)
		d.lastRead = time.Now() // this is part of the same copy
		return err
	}
	lookUps := 0
	for _, t := range transactions {
		// The server leaves out a row's key while its page is busy.
		if name, ok := known[t.wants]; ok && (name.index == "" || name.key != "") {
			d.names[t.wants] = name
		} else if t.wants != "" && lookUps < maxLookUps {
			lookUps++
			err := d.each(ctx, `
				SELECT ENGINE_LOCK_ID, CONCAT_WS('.', OBJECT_SCHEMA, OBJECT_NAME), COALESCE(INDEX_NAME, ''), COALESCE(LOCK_DATA, '')
				FROM performance_schema.data_locks WHERE ENGINE = 'INNODB' AND ENGINE_LOCK_ID = ?`, fields, note, t.wants)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// goesOn reports whether a transaction still waits for the same lock. counts are from
// before it was seen to.
func (d *innodb) goesOn(ctx context.Context, waiter transaction, counts string) (bool, error) {
	if !d.mariaDB {
		return d.exists(ctx, "SELECT 1 FROM performance_schema.data_lock_waits WHERE REQUESTING_ENGINE_LOCK_ID = ?", waiter.wants)
	}
	latest, _, err := d.anyWaits(ctx)
	if err != nil || latest == counts {
		return err == nil, err
	}
	transactions, err := d.readTransactions(ctx)
	return slices.ContainsFunc(transactions, func(t transaction) bool { return t.owner == waiter.owner && t.wants == waiter.wants }), err
}
