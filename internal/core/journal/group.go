package journal

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/smallmap"
	"github.com/lockd/lockd/lockmgr"
)

// group is a copy's sessions of one origin, which always move from home to home
// together. They lie side by side, so that a view change reads them quickly and in
// an order that does not depend on a map's.
type group struct {
	origin wire.Origin
	pages  [][]session      // of slots; all but the last are full
	index  map[uint64]int32 // slots by nonce
	free   []int32

	durable, holds int
	longestTTL     wire.Duration // of the short sessions since it was last empty
}

type session struct {
	profile *lockmgr.Profile // nil in a free slot
	abort   *lockmgr.Abort
	nonce   uint64
	seq     uint64
	holds   smallmap.Map[hold]
}

func newGroup(origin wire.Origin) *group { return &group{origin: origin, index: map[uint64]int32{}} }

// pageSlots keeps a growing group from being copied again and again.
const pageSlots = 1024

func (g *group) at(slot int32) *session { return &g.pages[slot/pageSlots][slot%pageSlots] }

func (g *group) slots() int32 { return int32(len(g.index) + len(g.free)) }

func (g *group) addSlot() {
	slot := g.slots()
	if slot%pageSlots == 0 {
		g.pages = append(g.pages, make([]session, 0, min(slot, pageSlots)))
	}
	g.pages[slot/pageSlots], g.free = append(g.pages[slot/pageSlots], session{}), append(g.free, slot)
}

// change ignores a session that it does not know. While a copy is being filled,
// its home's new changes arrive ahead of the sessions that they belong to.
func (g *group) change(change *lockmgr.Change) {
	slot, known := g.index[change.Session.Nonce]
	if !known {
		if change.Kind != lockmgr.Opened {
			return
		}
		slot = g.open(change.Session.Nonce, change.Profile)
	}
	s, h := g.at(slot), &change.Hold
	s.seq = max(s.seq, change.Seq)
	g.holds -= s.holds.Len()
	switch change.Kind {
	case lockmgr.Held:
		s.holds.Set(h.Key, packHold(h))
	case lockmgr.Released:
		s.holds.Delete(h.Key)
	case lockmgr.Emptied:
		s.holds.Clear()
	case lockmgr.Aborted:
		s.abort = change.Abort
	case lockmgr.Orphaned:
		s.profile = new(*s.profile) // others share the old one
		s.profile.Parent = wire.SessionID{}
	case lockmgr.Revised:
		s.profile = change.Profile
	case lockmgr.Closed:
		g.close(slot)
	}
	g.holds += s.holds.Len()
}

func (g *group) open(nonce uint64, profile *lockmgr.Profile) int32 {
	if len(g.free) == 0 {
		g.addSlot()
	}
	slot := g.free[len(g.free)-1]
	g.free = g.free[:len(g.free)-1]
	g.at(slot).profile, g.at(slot).nonce, g.index[nonce] = profile, nonce, slot
	if profile.IsDurable() {
		g.durable++
	}
	if ttl := profile.OutlivesClient(); ttl <= wire.MaxShortTTL {
		g.longestTTL = max(g.longestTTL, ttl)
	}
	return slot
}

func (g *group) close(slot int32) {
	s := g.at(slot)
	if s.profile.IsDurable() {
		g.durable--
	}
	delete(g.index, s.nonce)
	*s, g.free = session{}, append(g.free, slot)
	if len(g.index) == 0 {
		g.longestTTL = 0
	}
}

func (g *group) idOf(s *session) wire.SessionID {
	return wire.SessionID{Origin: g.origin, Nonce: s.nonce}
}

// appendSession appends the changes that make a session anew, with its holds
// oldest first. A free slot has none.
func (g *group) appendSession(changes []lockmgr.Change, s *session) []lockmgr.Change {
	if s.profile == nil {
		return changes
	}
	changes = g.appendHeader(changes, s)
	first := len(changes)
	for key, h := range s.holds.All() {
		changes = append(changes, h.change(g.idOf(s), key))
	}
	if s.holds.Len() < 2 {
		return changes
	}
	slices.SortFunc(changes[first:], func(a, b lockmgr.Change) int {
		if x, y := cmp.Or(a.Hold.Granted, a.Hold.Fence), cmp.Or(b.Hold.Granted, b.Hold.Fence); x != y {
			return cmp.Compare(x, y)
		}
		return cmp.Compare(a.Hold.Key, b.Hold.Key)
	})
	return changes
}

// appendHeader appends the changes that make a session anew, without its holds.
func (g *group) appendHeader(changes []lockmgr.Change, s *session) []lockmgr.Change {
	changes = append(changes, lockmgr.Change{Kind: lockmgr.Opened, Session: g.idOf(s), Seq: s.seq, Profile: s.profile})
	if s.abort != nil {
		changes = append(changes, lockmgr.Change{Kind: lockmgr.Aborted, Session: g.idOf(s), Abort: s.abort})
	}
	return changes
}
