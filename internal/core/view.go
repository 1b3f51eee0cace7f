package core

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/journal"
	"github.com/lockd/lockd/internal/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// viewState is how far this node has got with the views in its Config.
//
// A member enters a view when it hears of it, fills its copies, and says that it
// is ready. It installs the view when it hears that it became active, and
// serves in it until a link breaks or there is a later one.
type viewState struct {
	self    *ledger.Member // in the active view; nil if this process is not in it
	serving bool
	peers   []wire.NodeID // the other members, while serving
	homes   map[wire.Origin]*ledger.Member

	// adopted are the copies whose sessions join the lock manager if the view
	// last entered becomes active.
	adopted []*journal.Copy

	stalledSince wire.Instant // when it was last able to get a call answered
	graceEnds    wire.Instant
}

// learn acts on a Config, if it is newer than any seen so far.
func (n *Node) learn(config *ledger.Config, from wire.NodeID) {
	if config.Version <= n.config.Version {
		return
	}
	old := n.config
	if config.Latest().Number != old.Latest().Number {
		n.stopServing()
		n.planner.noteView(n, config.Latest())
	}
	n.config = *config
	for _, l := range n.links {
		if l.peer != from {
			l.send(Message{Kind: KindConfig, Config: config})
		}
	}
	if config.Active.Number != old.Active.Number {
		n.install(old.Active.Number)
	}
	n.findSelf()
	n.dropOldCopies()
	n.noteGrace(&old)

	switch latest := n.config.Latest(); {
	case !latest.Has(n.ID, n.Boot) || n.view.serving || n.status.Broken == latest.Number:
	case n.status.Sick || !n.whole(latest):
		n.breakView()
	case n.config.Next == nil:
		n.serve()
	case n.status.Entered != latest.Number:
		n.enter(latest)
	}
	n.applyCeiling()
	n.planner.due, n.router.retryDue = true, true
}

func (n *Node) findSelf() {
	n.view.self = nil
	if n.config.Active.Has(n.ID, n.Boot) {
		n.view.self = n.config.Active.Member(n.ID)
	}
}

// whole reports whether this node has a link to every member of v, none of
// which has given up on it.
func (n *Node) whole(v *ledger.View) bool {
	return !slices.ContainsFunc(v.Members, func(m ledger.Member) bool {
		return !n.reaches(&m) || n.statusOf(m.ID).Broken == v.Number
	})
}

// breakView gives up on the latest view for good.
func (n *Node) breakView() {
	latest := n.config.Latest()
	if !latest.Has(n.ID, n.Boot) || n.status.Broken == latest.Number {
		return
	}
	n.stopServing()
	n.status.Broken, n.status.Slow = latest.Number, nil
	n.statusChanged()
}

// stopServing freezes this node's copies: from here on it acknowledges nothing
// of the view, so no home that it backs up can answer a call in it.
func (n *Node) stopServing() {
	if !n.view.serving {
		return
	}
	n.view.serving, n.view.peers = false, nil
	n.view.stalledSince = n.outbox.oldestUnacknowledged(n.now)
	n.locks.Suspend()
	n.abandonCuts()
	n.detector.abandonRound()
}

// enter makes this node's copy for the next view out of the base view's copies
// that it adopts, and sends it to its new backups.
//
// Any complete copy of a home will do. It has every change that was
// acknowledged; and whatever more it has is a state that the home really
// reached, while its ghosts kept all other homes off the keys in doubt.
func (n *Node) enter(next *ledger.View) {
	self := next.Member(n.ID)
	own := journal.CopyID{View: next.Number, Home: n.ID}
	fill := func(record journal.Record) {
		n.keep(record)
		for _, backup := range self.Backups {
			n.link(backup).send(Message{Kind: KindFill, View: next.Number, Record: &record})
		}
	}
	n.view.adopted = nil
	fill(journal.Record{Kind: journal.Begin, Copy: own})
	for _, home := range self.Adopts {
		base := n.store.Copy(journal.CopyID{View: n.config.Active.Number, Home: home})
		if base == nil {
			panic("core: told to adopt a home of which this node has no copy")
		}
		for record := range base.Fill(own) {
			fill(record)
		}
		if home != n.ID || n.view.self == nil {
			n.view.adopted = append(n.view.adopted, base)
		}
	}
	fill(journal.Record{Kind: journal.Complete, Copy: own})
	n.status.Entered = next.Number
	n.copiesChanged()
}

func (n *Node) onFill(m *Message) {
	if next := n.config.Next; next == nil || m.View != next.Number || m.View != n.status.Entered || m.View == n.status.Broken {
		return
	}
	if n.keep(*m.Record); m.Record.Kind == journal.Complete {
		n.copiesChanged()
	}
}

// keep applies a record to the store, and has it written to the file.
func (n *Node) keep(record journal.Record) {
	if !record.Empty() {
		n.store.Apply(&record)
		n.out.Records = append(n.out.Records, record)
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

// install makes the lock manager hold the sessions of the view that has just
// become active. A view that never does leaves no trace in it.
func (n *Node) install(previous uint64) {
	active := &n.config.Active
	wasHome := n.view.self != nil
	n.findSelf()
	if wasHome && n.view.self == nil {
		n.resign()
	}
	if n.view.self != nil {
		for _, adopted := range n.view.adopted {
			adopted.Restore(n.locks)
		}
		n.locks.Observe(n.config.Floor)
		n.status.WantBound = ledger.SetBound{View: active.Number, Node: n.ID, Bound: n.view.self.Bound}
	}
	n.view.adopted = nil
	n.view.homes = map[wire.Origin]*ledger.Member{}
	for i := range active.Members {
		m := &active.Members[i]
		n.view.homes[m.Origin] = m
		for _, origin := range m.Origins {
			n.view.homes[origin] = m
		}
	}
	n.status.Base = active.Number
	n.statusChanged()
	n.recall(func(to wire.NodeID) bool { return active.Member(to) == nil })
	n.sources.keepOnly(func(name string) bool { return n.view.self != nil && sourceHome(active, name).ID == n.ID })
	n.stats.ViewChanges++
	if previous != 0 || n.view.self != nil {
		n.noteView(active)
	}
}

// resign forgets this node's sessions, which now live elsewhere.
func (n *Node) resign() {
	n.failCalls(n.bounce)
	n.outbox = outbox{}
	n.locks = n.newManager()
}

func (n *Node) serve() {
	n.view.serving = true
	for _, m := range n.config.Active.Members {
		if m.ID != n.ID {
			n.view.peers = append(n.view.peers, m.ID)
		}
	}
	n.outbox.newView(len(n.view.self.Backups))
	n.cuts.newView(n)
	n.detector.triggered = true
	n.applyCeiling()
	n.locks.Resume(n.view.peers)
}

// dropOldCopies keeps the active view's copies, and any that might yet be. This
// node's Config may be older than its file, so that includes every later view.
func (n *Node) dropOldCopies() {
	for _, id := range n.store.IDs() {
		if id.View < n.config.Latest().Number && id.View != n.config.Active.Number {
			n.keep(journal.Record{Kind: journal.Drop, Copy: id})
			n.status.Copies = n.store.CompleteIDs()
			n.statusChanged()
		}
	}
}

func (n *Node) noteView(v *ledger.View) {
	names := make([]string, len(v.Members))
	for i, m := range v.Members {
		names[i] = m.Name
	}
	level := slog.LevelInfo
	if len(v.Evicted) > 0 {
		level = slog.LevelWarn
	}
	n.note(level, "view %d is active with %s: %s", v.Number, strings.Join(names, ", "), v.Reason)
}
