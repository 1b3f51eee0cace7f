package core

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// enter makes this node's copy for the next view out of the base view's copies
// that it adopts, and sends its new backups what they lack of it.
//
// Any complete copy of a home will do. It has every change that was
// acknowledged; and whatever more it has is a state that the home really
// reached, while its ghosts kept all other homes off the keys in doubt.
func (n *Node) enter(next *ledger.View) {
	self := next.Member(n.ID)
	own := journal.CopyID{View: next.Number, Home: n.ID}
	begin, complete := journal.Record{Kind: journal.Begin, Copy: own}, journal.Record{Kind: journal.Complete, Copy: own}
	n.view.adopted = nil
	n.keep(begin)
	n.sendFill(self.Backups, begin)
	for _, home := range self.Adopts {
		from := journal.CopyID{View: n.config.Active.Number, Home: home}
		base := n.store.Copy(from)
		if base == nil {
			panic("core: told to adopt a home of which this node has no copy")
		}
		n.keep(base.Bequest(from, own, nil))
		lacking := self.Backups
		if home == n.ID && n.view.self != nil {
			var lasting []wire.NodeID
			lasting, lacking = n.splitBackups(next)
			n.sendFill(lasting, base.Bequest(from, own, n.outbox.unacknowledged()))
		} else {
			n.view.adopted = append(n.view.adopted, base)
		}
		if len(lacking) > 0 {
			for record := range base.Fill(own) {
				n.sendFill(lacking, record)
			}
		}
	}
	n.keep(complete)
	n.sendFill(self.Backups, complete)
	n.status.Entered = next.Number
	n.copiesChanged()
}

// splitBackups divides this node's backups in the next view. The lasting ones are
// processes that back it up already, and lack at most what they have not acknowledged.
func (n *Node) splitBackups(next *ledger.View) (lasting, fresh []wire.NodeID) {
	for _, id := range next.Member(n.ID).Backups {
		if slices.Contains(n.view.self.Backups, id) && n.config.Active.Has(id, next.Member(id).Boot) {
			lasting = append(lasting, id)
		} else {
			fresh = append(fresh, id)
		}
	}
	return lasting, fresh
}

func (n *Node) sendFill(backups []wire.NodeID, record journal.Record) {
	for _, backup := range backups {
		n.link(backup).send(Message{Kind: KindFill, View: record.Copy.View, Record: record})
	}
}

func (n *Node) onFill(m *Message) {
	if next := n.config.Next; next == nil || m.View != next.Number || m.View != n.status.Entered || m.View == n.status.Broken {
		return
	}
	if n.keep(m.Record); m.Record.Kind == journal.Complete {
		n.copiesChanged()
	}
}

func (n *Node) copiesChanged() {
	n.status.Copies = n.store.CompleteIDs()
	n.statusChanged()
	next := n.config.Next
	if next == nil || n.status.Entered != next.Number {
		return
	}
	for _, m := range next.Members {
		if slices.Contains(m.Holders(), n.ID) && n.store.Copy(journal.CopyID{View: next.Number, Home: m.ID}) == nil {
			return
		}
	}
	n.status.Ready = n.census(next.Number)
}

// census sums up the sessions that this node will have in a view.
func (n *Node) census(view uint64) *ledger.Ready {
	own := n.store.Copy(journal.CopyID{View: view, Home: n.ID})
	ready := &ledger.Ready{View: view, Clock: max(n.locks.Clock(), int64(own.Fence())), Bound: n.Timing.MinBound}
	origins := map[wire.Origin]bool{}
	count := func(id wire.SessionID, profile *lockmgr.Profile) {
		origins[id.Origin] = true
		ready.Bound = max(ready.Bound, profile.TTL)
	}
	for id, profile := range own.Sessions() {
		count(id, profile)
	}
	for _, change := range n.outbox.changes {
		if change.Kind == lockmgr.Opened {
			count(change.Session, change.Profile)
		}
	}
	ready.Origins = slices.Sorted(maps.Keys(origins))
	return ready
}
