package core

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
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

// keep applies a record to the store, and has it written to the file.
func (n *Node) keep(record journal.Record) {
	if !record.Empty() {
		n.store.Apply(&record)
		n.out.Records = append(n.out.Records, record)
	}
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
