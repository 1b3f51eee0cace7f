package dbwatch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// metadataLock is a lock on a table's definition or the like, or one of GET_LOCK.
type metadataLock struct {
	object        metadataObject
	mode          string
	granted       bool
	owner         connID
	thread, event int64 // as performance_schema numbers them
}

type metadataObject struct{ kind, schema, name string }

func (o metadataObject) String() string {
	switch {
	case o.kind == "USER LEVEL LOCK":
		return "named lock " + o.name
	case o.schema == "" && o.name == "":
		return "the " + strings.TrimSuffix(strings.ToLower(o.kind), " lock") + " lock"
	}
	return strings.ToLower(o.kind) + " " + strings.Trim(o.schema+"."+o.name, ".")
}

// The modes of metadata locks. Those that begin with BACKUP are MariaDB's.
const (
	intention   = "INTENTION_EXCLUSIVE"
	shared      = "SHARED"
	read        = "SHARED_READ"
	write       = "SHARED_WRITE"
	writeLow    = "SHARED_WRITE_LOW_PRIO"
	upgradable  = "SHARED_UPGRADABLE"
	readOnly    = "SHARED_READ_ONLY"
	noWrite     = "SHARED_NO_WRITE"
	noReadWrite = "SHARED_NO_READ_WRITE"
	exclusive   = "EXCLUSIVE"
)

var backupWrites = []string{"BACKUP_DML", "BACKUP_TRANS_DML", "BACKUP_SYS_DML", "BACKUP_DDL", "BACKUP_ALTER_COPY"}

// conflicts lists each pair of modes that cannot be held together, once. An
// exclusive lock conflicts with every other.
var conflicts = map[string][]string{
	shared:          {intention},
	readOnly:        {write, writeLow},
	upgradable:      {upgradable},
	noWrite:         {write, writeLow, upgradable, noWrite},
	noReadWrite:     {read, write, writeLow, upgradable, readOnly, noWrite, noReadWrite},
	"BACKUP_FTWRL1": backupWrites,
	"BACKUP_FTWRL2": append([]string{"BACKUP_COMMIT"}, backupWrites...),
}

// goesBefore lists, for a request that waits, the modes of those that may not pass it.
var goesBefore = map[string][]string{
	exclusive:       {intention, shared, read, write, writeLow, upgradable, readOnly, noWrite, noReadWrite},
	noReadWrite:     {read, write, writeLow, readOnly},
	noWrite:         {write, writeLow},
	readOnly:        {writeLow},
	write:           {readOnly},
	shared:          {intention},
	"BACKUP_FTWRL1": backupWrites,
}

func conflict(a, b string) bool {
	return a == exclusive || b == exclusive || slices.Contains(conflicts[a], b) || slices.Contains(conflicts[b], a)
}

type metadataLocks []metadataLock

func (m *mysql) readMetadataLocks(ctx context.Context) (locks metadataLocks, err error) {
	owners := map[int64]connID{}
	var l metadataLock
	err = m.each(ctx, "SELECT THREAD_ID, PROCESSLIST_ID FROM performance_schema.threads WHERE PROCESSLIST_ID IS NOT NULL",
		[]any{&l.thread, &l.owner}, func() { owners[l.thread] = l.owner })
	if err != nil {
		return nil, err
	}
	err = m.each(ctx, `
		SELECT OBJECT_TYPE, COALESCE(OBJECT_SCHEMA, ''), COALESCE(OBJECT_NAME, ''), LOCK_TYPE, LOCK_STATUS = 'GRANTED',
		       COALESCE(OWNER_THREAD_ID, 0), COALESCE(OWNER_EVENT_ID, 0)
		FROM performance_schema.metadata_locks WHERE LOCK_STATUS IN ('GRANTED', 'PENDING')`,
		[]any{&l.object.kind, &l.object.schema, &l.object.name, &l.mode, &l.granted, &l.thread, &l.event}, func() {
			l.owner = owners[l.thread] // noConnection if it has none
			locks = append(locks, l)
		})
	return locks, err
}

// waits works out who is in the way of each request, which the server does not tell.
func (locks metadataLocks) waits(conn mysqlConn) (waits []mysqlWait) {
	// With the locks of an object sorted by mode, a long queue costs little for each member.
	type group struct {
		mode    string
		granted bool
	}
	byObject := map[metadataObject]map[group][]connID{}
	for _, l := range locks {
		if byObject[l.object] == nil {
			byObject[l.object] = map[group][]connID{}
		}
		g := group{l.mode, l.granted}
		byObject[l.object][g] = append(byObject[l.object][g], l.owner)
	}
	for _, l := range locks {
		if l.granted {
			continue
		}
		var blockers inTheWay
		for g, owners := range byObject[l.object] {
			if g.granted && conflict(l.mode, g.mode) || !g.granted && slices.Contains(goesBefore[g.mode], l.mode) {
				blockers.add(l.owner, g.granted, owners...)
			}
		}
		waits = append(waits, l.wait(conn, blockers.list()))
	}
	return waits
}

func (l metadataLock) wait(conn mysqlConn, blockers []connID) mysqlWait {
	id := fmt.Sprintf("%d-%x", l.event, xxhash.Sum64String(l.mode+l.object.String()))
	return mysqlWait{
		lockWait{id: id, waiter: l.owner, blockers: blockers, resource: l.object.String(), detector: metadataDetector},
		func(ctx context.Context) (bool, error) {
			return conn.exists(ctx, `
				SELECT 1 FROM performance_schema.metadata_locks
				WHERE OWNER_THREAD_ID = ? AND OWNER_EVENT_ID = ? AND LOCK_STATUS = 'PENDING' AND LOCK_TYPE = ? AND COALESCE(OBJECT_NAME, '') = ?`,
				l.thread, l.event, l.mode, l.object.name)
		},
	}
}

// users returns the connections that have opened a table, which is named as `schema`.`table`.
func (locks metadataLocks) users(table string) map[connID]bool {
	users := map[connID]bool{}
	for _, l := range locks {
		if l.object.kind == "TABLE" && strings.HasPrefix(table, "`"+l.object.schema+"`.`"+l.object.name+"`") {
			users[l.owner] = true
		}
	}
	return users
}

// inTheWay collects the blockers of one wait.
type inTheWay struct{ holders, queued []connID }

func (b *inTheWay) add(waiter connID, hold bool, ids ...connID) {
	for _, id := range ids {
		switch {
		case id == waiter:
		case hold:
			b.holders = append(b.holders, id)
		default:
			b.queued = append(b.queued, id)
		}
	}
}

// list leaves out those who only queue ahead, unless no holder is in the way. A
// bystander would otherwise be on the cycle, and cancelling it would cure nothing.
func (b *inTheWay) list() []connID {
	if len(b.holders) > 0 {
		return b.holders
	}
	return b.queued
}
