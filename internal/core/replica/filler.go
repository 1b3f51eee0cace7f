package replica

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// Filler makes the copies that a new view needs. It sends a little with each
// flush, so that no step takes long however many sessions there are.
//
// A backup that already has a copy of a home's sessions needs only the last
// changes. So when a view is in no hurry, as when a node joins, each home first
// sends its copy to its future backups while it goes on serving. That is a prefill.
type Filler struct {
	cluster *cluster.State
	disk    *Disk
	size    int                        // of a record, in changes
	backlog func(peer wire.NodeID) int // the bytes that a link has yet to send

	transfers []transfer // oldest first
	buffer    []lockmgr.Change
	prefills  []prefill // of the active view

	// Of the view that was last entered:
	adopted  []*journal.Copy // whose sessions the lock manager does not have yet
	filled   bool            // this node has all its copies
	position uint64          // that the disk must then reach
	durable  bool            // and be synced to
}

// transfer is some records on their way to some nodes.
type transfer struct {
	to   []wire.NodeID
	kind protocol.Kind
	fill *journal.Fill  // unless nil, goes first
	last journal.Record // unless it is zero
}

// prefill is a future backup that gets all of this home's batches.
type prefill struct {
	to   wire.NodeID
	sent bool // so has the rest of the copy
}

// NewFiller returns a Filler that sends about size changes in a record.
func NewFiller(c *cluster.State, disk *Disk, size int, backlog func(peer wire.NodeID) int) *Filler {
	return &Filler{cluster: c, disk: disk, size: size, backlog: backlog}
}

// Prefill sends this home's copy to those of its upcoming backups that have none.
func (f *Filler) Prefill(upcoming []wire.NodeID) {
	c := f.cluster
	own := journal.CopyID{View: c.View(), Home: c.ID}
	for _, id := range upcoming {
		begun := slices.ContainsFunc(f.prefills, func(p prefill) bool { return p.to == id })
		if begun || slices.Contains(c.Self.Backups, id) || !c.Links.Has(id) {
			continue
		}
		to := []wire.NodeID{id}
		f.prefills = append(f.prefills, prefill{to: id})
		f.send(to, protocol.KindPrefill, journal.Record{Kind: journal.Begin, Copy: own})
		f.transfers = append(f.transfers, transfer{to, protocol.KindPrefill, f.disk.Store.Copy(own).Fill(own), journal.Record{Kind: journal.Complete, Copy: own}})
	}
}

// Mirror passes a batch that has just been sealed on to the nodes being prefilled.
func (f *Filler) Mirror(record *journal.Record) {
	for _, p := range f.prefills {
		if !record.Empty() {
			f.send([]wire.NodeID{p.to}, protocol.KindPrefill, *record) //plant:skip prefill-misses-new-changes
		}
	}
}

// Forget ends the prefill of a node whose link has broken.
func (f *Filler) Forget(id wire.NodeID) {
	f.prefills = slices.DeleteFunc(f.prefills, func(p prefill) bool { return p.to == id })
	f.transfers = slices.DeleteFunc(f.transfers, func(t transfer) bool { return t.kind == protocol.KindPrefill && t.to[0] == id })
}

// Stop sends nothing more for a view that has ended or will never begin.
func (f *Filler) Stop() { f.transfers, f.filled = nil, false }

// Enter makes this node's copy for the next view out of the base view's copies that
// it adopts, and begins to send its new backups what they lack of it. unacknowledged
// are the home's changes that a present backup may lack.
func (f *Filler) Enter(next *ledger.View, unacknowledged []lockmgr.Change) {
	c := f.cluster
	self, own := next.Member(c.ID), journal.CopyID{View: next.Number, Home: c.ID}
	// Copies of this view or a later one can only be from before a restore.
	f.drop(func(id journal.CopyID) bool { return id.View >= next.Number })
	f.adopted = nil
	f.disk.Keep(journal.Record{Kind: journal.Begin, Copy: own})
	f.send(self.Backups, protocol.KindFill, journal.Record{Kind: journal.Begin, Copy: own})
	for _, home := range self.Adopts {
		base, lacking := f.adopt(next, home, own), self.Backups
		if home == c.ID && c.Self != nil {
			lacking = f.catchUp(next, base, unacknowledged)
		} else {
			f.adopted = append(f.adopted, base)
		}
		if len(lacking) > 0 {
			f.transfers = append(f.transfers, transfer{to: lacking, kind: protocol.KindFill, fill: base.Fill(own)})
		}
	}
	complete := journal.Record{Kind: journal.Complete, Copy: own}
	f.transfers = append(f.transfers, transfer{to: self.Backups, kind: protocol.KindFill, last: complete})
	c.Links.Announce().Entered = next.Number
	f.keep(complete)
}

// adopt adds a home of the base view to the copy own, and returns what it added.
func (f *Filler) adopt(next *ledger.View, home wire.NodeID, own journal.CopyID) *journal.Copy {
	base := f.disk.Store.Copy(journal.CopyID{View: f.cluster.View(), Home: home})
	switch {
	case base == nil:
		panic("replica: told to adopt a home of which this node has no copy")
	case slices.Contains(next.Restored, home):
		base = base.Salvage(journal.Restored)
	case slices.Contains(next.Lost, home):
		base = base.Salvage(journal.SyncedOnly)
	default:
		f.disk.Keep(base.Inheritance(own, nil))
		return base
	}
	for fill := base.Fill(own); !fill.Done(); {
		f.disk.Keep(fill.Next(nil, f.size))
	}
	return base
}

// catchUp sends the last changes of this home to those of its next backups that have
// the rest, and returns the others.
func (f *Filler) catchUp(next *ledger.View, base *journal.Copy, unacknowledged []lockmgr.Change) (lacking []wire.NodeID) {
	c := f.cluster
	own := journal.CopyID{View: next.Number, Home: c.ID}
	for _, id := range next.Member(c.ID).Backups {
		switch {
		case slices.Contains(c.Self.Backups, id) && c.Config.Active.Has(id, next.Member(id).Boot):
			f.send([]wire.NodeID{id}, protocol.KindFill, base.Inheritance(own, unacknowledged))
		case slices.Contains(f.prefills, prefill{to: id, sent: true}):
			f.send([]wire.NodeID{id}, protocol.KindFill, base.Inheritance(own, nil))
		default:
			lacking = append(lacking, id)
		}
	}
	return lacking
}

const (
	// maxBacklog is how far a fill may run ahead of a link.
	maxBacklog  = 4 << 20
	backlogPoll = wire.Duration(time.Millisecond)
)

// Deadline returns when Pump next has something to send.
func (f *Filler) Deadline() wire.Instant {
	switch {
	case len(f.transfers) == 0:
		return lockmgr.Never
	case f.linkIsBehind():
		return f.cluster.Now.Add(backlogPoll)
	}
	return f.cluster.Now
}

func (f *Filler) linkIsBehind() bool {
	return slices.ContainsFunc(f.transfers[0].to, func(id wire.NodeID) bool { return f.backlog(id) > maxBacklog })
}

// Pump sends the next records. They are valid until it is called again.
func (f *Filler) Pump() {
	f.buffer = protocol.Emptied(f.buffer, protocol.MaxKept)
	for len(f.transfers) > 0 && len(f.buffer) == 0 && !f.linkIsBehind() {
		t := &f.transfers[0]
		if t.fill != nil {
			record := t.fill.Next(f.buffer, f.size)
			f.buffer = record.Changes
			f.send(t.to, t.kind, record)
			if !t.fill.Done() {
				return
			}
		}
		if t.last.Kind != 0 {
			f.send(t.to, t.kind, t.last)
		}
		if t.kind == protocol.KindPrefill {
			f.prefills[slices.Index(f.prefills, prefill{to: t.to[0]})].sent = true
		}
		f.transfers = slices.Delete(f.transfers, 0, 1)
	}
}

func (f *Filler) send(to []wire.NodeID, kind protocol.Kind, record journal.Record) {
	for _, id := range to {
		f.cluster.Links.Send(id, protocol.Message{Kind: kind, View: record.Copy.View, Record: record})
	}
}

// Receive takes a record of a fill or a prefill.
func (f *Filler) Receive(m *protocol.Message) {
	c, own := f.cluster, f.cluster.Links.Own()
	filling := c.Config.Next != nil && m.View == c.Config.Next.Number && m.View == own.Entered && m.View != own.Broken
	if m.Kind == protocol.KindFill && filling || m.Kind == protocol.KindPrefill && m.View == c.View() {
		f.keep(m.Record)
	}
}

// keep stores a record, and notes when that gives this node all its copies.
func (f *Filler) keep(record journal.Record) {
	c := f.cluster
	f.disk.Keep(record)
	if record.Kind != journal.Complete && record.Kind != journal.Begin {
		return
	}
	c.Links.Announce().Copies = f.disk.Store.Summaries()
	next := c.Config.Next
	if next == nil || record.Copy.View != next.Number {
		return
	}
	durable := false
	for _, m := range next.Members {
		if slices.Contains(m.Holders(), c.ID) {
			kept := f.disk.Store.Copy(journal.CopyID{View: next.Number, Home: m.ID})
			if kept == nil {
				return
			}
			durable = durable || kept.Totals().Durable > 0 //plant:skip fill-not-synced
		}
	}
	f.filled, f.position, f.durable = true, f.disk.Position(), durable
	if durable {
		f.disk.Sync()
	}
}

// TakeReady reports, once for each view, that all this node's copies for it are in its
// file. If they have durable sessions, they are synced too.
func (f *Filler) TakeReady() bool {
	written := f.disk.Written(f.position) //plant:true ready-before-the-write
	if !f.filled || !written || f.durable && !f.disk.Synced(f.position) {
		return false
	}
	f.filled = false
	return true
}

// Install tells that a new view has become active. It returns the copies that were
// adopted for the view last entered.
func (f *Filler) Install() []*journal.Copy {
	adopted := f.adopted
	f.adopted, f.prefills = nil, nil
	return adopted
}

// DropOldCopies keeps the active view's copies, and any that might yet be. This
// node's Config may be older than its file, so that includes every later view.
func (f *Filler) DropOldCopies() {
	config := &f.cluster.Config
	f.drop(func(id journal.CopyID) bool {
		return id.View < config.Latest().Number && id.View != config.Active.Number
	})
}

func (f *Filler) drop(unwanted func(journal.CopyID) bool) {
	for _, id := range f.disk.Store.IDs() {
		if unwanted(id) {
			f.disk.Keep(journal.Record{Kind: journal.Drop, Copy: id})
			f.cluster.Links.Announce().Copies = f.disk.Store.Summaries()
		}
	}
}
