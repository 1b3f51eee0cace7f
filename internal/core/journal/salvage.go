package journal

import "github.com/lockd/lockd/lockmgr"

// restoredAbort is what a client is told whose short session was in a restored copy.
var restoredAbort = &lockmgr.Abort{Reason: "its node was started from a copy of its data directory, which may lack the session's latest changes"}

// Salvage returns what is safe to keep of c, if no copy of its home can be
// trusted more than this.
//
// Durable sessions are kept, since their changes were synced. A short session may
// have released a key that c still shows, and another may have been granted it.
// If it went on, it would be told that it still has that key. So after a loss of
// power it is dropped. In a restored copy, which may just as well have been moved,
// it is aborted, and so keeps its holds for one last lease. Either way, its
// durable children go on as roots.
func (c *Copy) Salvage(trust Trust) *Copy {
	salvaged := newCopy(c.id, Whole)
	for _, g := range c.groups {
		for slot := range g.slots() {
			s := *g.at(slot)
			if s.profile != nil && !s.profile.IsDurable() {
				if trust == SyncedOnly {
					continue //plant:skip short-sessions-outlive-a-power-cut
				}
				if s.abort == nil {
					s.abort = restoredAbort //plant:skip restored-sessions-go-on
				}
			}
			salvaged.apply(&Record{Changes: g.appendSession(nil, &s)})
		}
	}
	salvaged.apply(new(c.closing(c.id, nil)))
	return salvaged
}
