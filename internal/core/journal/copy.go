package journal

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// Copy is the sessions and holds of one home.
type Copy struct {
	id       CopyID
	groups   []*group // in order of origin
	texts    map[lockmgr.TextID]*lockmgr.Text
	receipts map[uint64]bool
	fence    wire.Fence
	batch    uint64
	trust    Trust
	complete bool
}

func newCopy(id CopyID, trust Trust) *Copy {
	return &Copy{id: id, trust: trust, texts: map[lockmgr.TextID]*lockmgr.Text{}, receipts: map[uint64]bool{}}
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
	c.fence, c.batch = max(c.fence, record.Fence), max(c.batch, record.Batch)
	c.complete = c.complete || record.Kind == Complete
}

func (c *Copy) change(change *lockmgr.Change) {
	switch change.Kind {
	case lockmgr.TextAdded:
		c.texts[change.Text.ID] = change.Text
	case lockmgr.TextDropped:
		delete(c.texts, change.Text.ID)
	default:
		c.changeSession(change)
	}
}

func (c *Copy) changeSession(change *lockmgr.Change) {
	c.fence = max(c.fence, change.Hold.Fence)
	at, found := c.find(change.Session.Origin)
	if !found {
		c.groups = slices.Insert(c.groups, at, newGroup(change.Session.Origin))
	}
	c.groups[at].change(change)
}

func (c *Copy) find(origin wire.Origin) (at int, found bool) {
	return slices.BinarySearchFunc(c.groups, origin, func(g *group, o wire.Origin) int { return cmp.Compare(g.origin, o) })
}

// inherit adds the sessions of base without copying them. The two can share them
// because a view's copies change only while it is served, and by then those of
// every earlier view have been dropped.
func (c *Copy) inherit(base *Copy) {
	for _, g := range base.groups {
		if at, found := c.find(g.origin); !found && len(g.index) > 0 {
			c.groups = slices.Insert(c.groups, at, g)
		}
	}
	maps.Copy(c.texts, base.texts)
	maps.Copy(c.receipts, base.receipts)
	c.fence = max(c.fence, base.fence) //plant:skip lone-fence-not-kept
}

// Inheritance returns the record by which a node that has its own copy of c adds
// it to the copy named as. Whatever that node lacks of c must be in latest, the
// last changes of c. It does no harm if the node has some of them already.
func (c *Copy) Inheritance(as CopyID, latest []lockmgr.Change) Record {
	record := c.closing(as, latest)
	record.Kind, record.From, record.Batch = Inherit, c.id, c.batch
	return record
}

// closing returns an Append that also has all that c keeps besides sessions.
func (c *Copy) closing(as CopyID, changes []lockmgr.Change) Record {
	record := Record{Kind: Append, Copy: as, Changes: changes, Fence: c.fence, Receipts: slices.Sorted(maps.Keys(c.receipts))}
	if as == c.id {
		record.Batch = c.batch
	}
	return record
}

func (c *Copy) textIDs() []lockmgr.TextID { return slices.Sorted(maps.Keys(c.texts)) }

// Fence returns the greatest fence that the home is known to have granted.
func (c *Copy) Fence() wire.Fence { return c.fence }

// HasReceipt reports whether the home carried out a verdict that is not settled.
func (c *Copy) HasReceipt(verdict uint64) bool { return c.receipts[verdict] }

// Totals sum up the sessions of a copy.
type Totals struct {
	Sessions, Durable, Holds int
	Origins                  []wire.Origin // in order
	// LongestTTL is at least every ttl up to wire.MaxShortTTL.
	LongestTTL wire.Duration
}

// Totals takes no longer for many sessions than for few.
func (c *Copy) Totals() (t Totals) {
	for _, g := range c.groups {
		if len(g.index) > 0 {
			t.Sessions, t.Durable, t.Holds = t.Sessions+len(g.index), t.Durable+g.durable, t.Holds+g.holds
			t.Origins, t.LongestTTL = append(t.Origins, g.origin), max(t.LongestTTL, g.longestTTL)
		}
	}
	return t
}

// Restore loads c into a suspended lock manager.
func (c *Copy) Restore(into *lockmgr.Manager) {
	for _, id := range c.textIDs() {
		into.Restore(lockmgr.Change{Kind: lockmgr.TextAdded, Text: c.texts[id]})
	}
	var changes []lockmgr.Change
	for _, g := range c.groups {
		for slot := range g.slots() {
			changes = g.appendSession(changes[:0], g.at(slot))
			for j := range changes {
				into.Restore(changes[j])
			}
		}
	}
}
