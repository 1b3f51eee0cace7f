package journal

import (
	"maps"

	"github.com/lockd/lockd/lockmgr"
)

// restoredAbort is what a client is told whose session was in a restored copy.
var restoredAbort = &lockmgr.Abort{Reason: "its node was started from a copy of its data directory, which may lack the session's latest changes"}

// Salvage returns what is safe to keep of c, if no copy of its home can be
// trusted more than this.
//
// A session cannot go on if c may lack some of its changes. It could be told that it
// still has a key that it has released, or renew one of which nobody knows.
//
// After a loss of power that is so of the short sessions, and they are dropped. In a
// restored copy it is so of all. Since that copy may only have been moved, they are
// aborted, and keep their holds for one last lease.
func (c *Copy) Salvage(trust Trust) *Copy {
	salvaged := newCopy(c.id, Whole)
	maps.Copy(salvaged.texts, c.texts)
	for _, g := range c.groups {
		for slot := range g.slots() {
			s := *g.at(slot)
			if trust == SyncedOnly && s.profile != nil && !s.profile.IsDurable() {
				continue //plant:skip short-sessions-outlive-a-power-cut
			}
			if trust == Restored && s.abort == nil {
				s.abort = restoredAbort //plant:skip restored-sessions-go-on
			}
			salvaged.apply(&Record{Changes: g.appendSession(nil, &s)})
		}
	}
	salvaged.apply(new(c.closing(c.id, nil)))
	return salvaged
}
