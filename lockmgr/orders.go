package lockmgr

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// orderWindow bounds the cost of noting one request. Only so many of the oldest holds
// count, and so many of the newest; the same goes for the request's first and last keys.
// The holds between were among the newest when later ones were asked for, so their
// order is not lost.
const orderWindow = 16

// orders tells a notebook in which order sessions take their keys.
type orders struct {
	notebook *lockorder.Notebook // nil notes nothing
	// Memory for the next request.
	holds, asked []lockorder.Lock
	family       []*session
}

// note takes a new request that is willing to wait.
func (o *orders) note(s *session, needed []wire.Claim, site *text, t *table) {
	if s.holdCount == 0 && s.family == nil || o.notebook == nil {
		return
	}
	o.gatherHolds(s)
	o.asked = o.asked[:0]
	for i, c := range needed {
		inWindow := i < orderWindow || i >= len(needed)-orderWindow
		if inWindow && (s.parent() == nil || !t.holdings.canBorrow(s, t.keys.get(c.Key), c.Mode, c.Count)) {
			o.asked = append(o.asked, lockorder.Lock{Key: c.Key, Mode: c.Mode, Site: site.String()})
		}
	}
	o.notebook.Note(o.holds, o.asked, s, t.clock.now)
}

// gatherHolds lists the holds of s and its ancestors that are in the window, oldest first.
func (o *orders) gatherHolds(s *session) {
	total := 0
	for a := s; a != nil; a = a.parent() {
		o.family, total = append(o.family, a), total+a.holdCount
	}
	o.holds = slices.Grow(o.holds[:0], 2*orderWindow)[:min(total, 2*orderWindow)]
	oldest, newest := 0, len(o.holds)
	for _, a := range slices.Backward(o.family) {
		for n := a.holds.head; n != nil && oldest < orderWindow; n, oldest = n.next, oldest+1 {
			o.holds[oldest] = n.item.asLock()
		}
	}
	for _, a := range o.family {
		for n := a.holds.tail; n != nil && newest > oldest; n, newest = n.prev, newest-1 {
			o.holds[newest-1] = n.item.asLock()
		}
	}
	o.family = slices.Delete(o.family, 0, len(o.family))
}

func (h *hold) asLock() lockorder.Lock {
	return lockorder.Lock{Key: h.key.name, Mode: h.mode, Site: h.site.String()}
}

// Identify makes a session a lockorder.Asker.
func (s *session) Identify() (name, program string) { return s.Name, s.labels()["program"] }
