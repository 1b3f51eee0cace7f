package journal

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/smallmap"
	"github.com/lockd/lockd/lockmgr"
)

// Copy is the sessions and holds of one home.
type Copy struct {
	sessions map[wire.SessionID]*session
	receipts map[uint64]bool
	fence    wire.Fence
	complete bool
}

type session struct {
	profile *lockmgr.Profile
	abort   *lockmgr.Abort
	seq     uint64
	holds   smallmap.Map[hold]
}

type hold struct {
	fence wire.Fence
	since wire.Instant
	count uint32
	mode  wire.Mode
}

// fillChanges is how many changes go in one record of a fill.
const fillChanges = 1024

func newCopy() *Copy {
	return &Copy{sessions: map[wire.SessionID]*session{}, receipts: map[uint64]bool{}}
}

func (c *Copy) apply(record *Record) {
	for i := range record.Changes {
		c.change(&record.Changes[i])
	}
	if record.Settled > 0 {
		maps.DeleteFunc(c.receipts, func(verdict uint64, _ bool) bool { return verdict <= record.Settled })
	}
	for _, verdict := range record.Receipts {
		c.receipts[verdict] = true
	}
	c.fence = max(c.fence, record.Fence)
	c.complete = c.complete || record.Kind == Complete
}

// inherit shares the sessions of base, but for those that changes are about to
// touch. Sharing is safe because a view's copies change only while it is served,
// and by then those of every earlier view have been dropped.
func (c *Copy) inherit(base *Copy, changes []lockmgr.Change) {
	if len(c.sessions) == 0 {
		c.sessions = maps.Clone(base.sessions)
	} else {
		maps.Copy(c.sessions, base.sessions)
	}
	for i := range changes {
		id := changes[i].Session
		if s := c.sessions[id]; s != nil && s == base.sessions[id] {
			c.sessions[id] = &session{s.profile, s.abort, s.seq, s.holds.Clone()}
		}
	}
}

// change ignores a session that it does not know: while a file is compacted,
// changes reach the new file ahead of the sessions that they belong to.
func (c *Copy) change(change *lockmgr.Change) {
	h := &change.Hold
	c.fence = max(c.fence, h.Fence)
	s := c.sessions[change.Session]
	if s == nil {
		if change.Kind != lockmgr.Opened {
			return
		}
		s = &session{profile: change.Profile}
		c.sessions[change.Session] = s
	}
	s.seq = max(s.seq, change.Seq)
	switch change.Kind {
	case lockmgr.Held:
		s.holds.Set(h.Key, hold{h.Fence, h.Since, h.Count, h.Mode})
	case lockmgr.Released:
		s.holds.Delete(h.Key)
	case lockmgr.Emptied:
		s.holds.Clear()
	case lockmgr.Aborted:
		s.abort = change.Abort
	case lockmgr.Closed:
		delete(c.sessions, change.Session)
	}
}

// Fence returns the greatest fence that the home is known to have granted.
func (c *Copy) Fence() wire.Fence { return c.fence }

// HasReceipt reports whether the home carried out a verdict that is not settled.
func (c *Copy) HasReceipt(verdict uint64) bool { return c.receipts[verdict] }

// Sessions yields every session, in no order.
func (c *Copy) Sessions() iter.Seq2[wire.SessionID, *lockmgr.Profile] {
	return func(yield func(wire.SessionID, *lockmgr.Profile) bool) {
		for id, s := range c.sessions {
			if !yield(id, s.profile) {
				return
			}
		}
	}
}

func (s *session) header(id wire.SessionID) []lockmgr.Change {
	changes := []lockmgr.Change{{Kind: lockmgr.Opened, Session: id, Seq: s.seq, Profile: s.profile}}
	if s.abort != nil {
		changes = append(changes, lockmgr.Change{Kind: lockmgr.Aborted, Session: id, Abort: s.abort})
	}
	return changes
}

func (h hold) change(id wire.SessionID, key string) lockmgr.Change {
	return lockmgr.Change{
		Kind: lockmgr.Held, Session: id,
		Hold: lockmgr.Hold{Key: key, Mode: h.mode, Fence: h.fence, Count: h.count, Since: h.since},
	}
}

// Fill yields the Appends that add all of c to the copy named as. c may change
// between two of them, provided that those changes are appended there too.
func (c *Copy) Fill(as CopyID) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		var changes []lockmgr.Change
		flushIfFull := func() bool {
			if len(changes) < fillChanges {
				return true
			}
			full := changes
			changes = make([]lockmgr.Change, 0, fillChanges+2)
			return yield(Record{Kind: Append, Copy: as, Changes: full})
		}
		for id, s := range c.sessions {
			changes = append(changes, s.header(id)...)
			for key, h := range s.holds.All() {
				if c.sessions[id] != s {
					break // closed between two records
				}
				if changes = append(changes, h.change(id, key)); !flushIfFull() {
					return
				}
			}
			if !flushIfFull() {
				return
			}
		}
		yield(c.closing(Append, as, changes))
	}
}

// Bequest does the work of Fill in one record, for a node that has its own copy of
// c, named from. Whatever that copy lacks must be in latest, the last changes of c.
// It does no harm if the copy has some of them already.
func (c *Copy) Bequest(from, as CopyID, latest []lockmgr.Change) Record {
	record := c.closing(Inherit, as, latest)
	record.From = from
	return record
}

// closing returns a record with all that c has besides sessions.
func (c *Copy) closing(kind RecordKind, as CopyID, changes []lockmgr.Change) Record {
	return Record{Kind: kind, Copy: as, Changes: changes, Fence: c.fence, Receipts: slices.Sorted(maps.Keys(c.receipts))}
}

// Restore loads c into a suspended lock manager: sessions by id, and the holds
// of each oldest first.
func (c *Copy) Restore(into *lockmgr.Manager) {
	ids := slices.SortedFunc(maps.Keys(c.sessions), func(a, b wire.SessionID) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.Nonce, b.Nonce))
	})
	type named struct {
		key string
		hold
	}
	var holds []named
	for _, id := range ids {
		s := c.sessions[id]
		for _, change := range s.header(id) {
			into.Restore(change)
		}
		holds = holds[:0]
		for key, h := range s.holds.All() {
			holds = append(holds, named{key, h})
		}
		slices.SortFunc(holds, func(a, b named) int {
			if a.fence != b.fence {
				return cmp.Compare(a.fence, b.fence)
			}
			return cmp.Compare(a.key, b.key)
		})
		for _, h := range holds {
			into.Restore(h.change(id, h.key))
		}
	}
}
