package core

import (
	"log/slog"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/home"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/planner"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/replica"
	"github.com/lockd/lockd/internal/core/router"
)

// views takes a node's parts from one view to the next.
//
// A member enters a view when it hears of it, fills its copies, and says that it
// is ready. It installs the view when it hears that it has become active. It then
// serves in it until a link breaks or there is a later one.
//
// A node that learns a newer Config sends it on every link before anything that
// depends on it. So no message ever arrives from a view that its receiver has not
// heard of, and no node waits for its own Raft log.
type views struct {
	cluster    *cluster.State
	world      World
	router     *router.Router
	local      *local
	backup     *replica.Backup
	filler     *replica.Filler
	planner    *planner.Planner
	homeConfig home.Config
}

// learn acts on a Config, if it is newer than any seen so far.
func (v *views) learn(config *ledger.Config, from wire.NodeID) {
	c := v.cluster
	old, wasHome := c.Config, c.Self != nil
	if config.Version <= old.Version {
		return
	}
	if config.Latest().Number != old.Latest().Number {
		v.stop()
	}
	v.planner.NoteConfig(config)
	c.SetConfig(*config)
	c.Links.Broadcast(protocol.Message{Kind: protocol.KindConfig, Config: config}, from)
	if c.View() != old.Active.Number {
		v.install(wasHome)
	}
	v.filler.DropOldCopies()
	v.log(&old)

	switch latest, own := c.Config.Latest(), c.Links.Own(); {
	case !c.In(latest) || c.Serving || own.Broken == latest.Number:
	case own.Unfit || !c.Links.Statuses.Whole(latest):
		v.giveUp()
	case c.Config.Next == nil:
		v.serve()
	case own.Entered != latest.Number:
		v.filler.Enter(latest, v.local.home.Outbox.Unacknowledged())
	}
	v.local.home.Bounds.Apply()
	v.planner.Changed()
	v.router.Changed()
}

// prefill begins to fill the backups that the leader has in mind for this home.
func (v *views) prefill() {
	c := v.cluster
	if leader := c.Links.Statuses[c.Standing.Leader]; c.Serving && leader != nil {
		if self := (&ledger.View{Members: leader.Upcoming}).Member(c.ID); self != nil {
			v.filler.Prefill(self.Backups)
		}
	}
}

// announceIfReady tells the leader when this node has all that the next view needs.
func (v *views) announceIfReady(store *journal.Store) {
	c, home := v.cluster, v.local.home
	ready := v.filler.TakeReady()
	if ready {
		own := store.Copy(journal.CopyID{View: c.Config.Next.Number, Home: c.ID})
		c.Links.Announce().Ready = home.Bounds.Ready(own, home.Outbox.Unsealed())
	}
}

// install gives the home the sessions of the view that has just become active. A
// view that never does leaves no trace in it.
func (v *views) install(wasHome bool) {
	c, adopted := v.cluster, v.filler.Install()
	switch {
	case c.Self != nil:
		v.local.home.Install(adopted)
	case wasHome: // its sessions live elsewhere now
		v.local.home.FailCalls(v.router.Bounce)
		v.local.home = home.New(v.homeConfig)
	}
	c.Links.Announce().Base = c.View()
	v.router.Recall(func(to wire.NodeID) bool { return c.Config.Active.Member(to) == nil })
	v.homeConfig.Stats.ViewChanges++
}

func (v *views) serve() {
	c, home := v.cluster, v.local.home
	c.Serving = true
	for _, m := range c.Config.Active.Members {
		if m.ID != c.ID {
			c.Peers = append(c.Peers, m.ID)
		}
	}
	home.Outbox.NewView()
	v.local.cuts.Start()
	v.local.detector.Trigger()
	home.Bounds.Apply()
	home.Locks.Resume(c.Peers, c.Role())
}

// giveUp leaves the latest view for good, and tells the peers.
func (v *views) giveUp() {
	c := v.cluster
	if latest := c.Config.Latest(); c.In(latest) && c.Links.Own().Broken != latest.Number {
		v.stop()
		status := c.Links.Announce()
		status.Broken, status.Slow = latest.Number, nil
	}
}

// stop ends all work for the latest view.
func (v *views) stop() {
	c, home := v.cluster, v.local.home
	v.filler.Stop()
	if !c.Serving {
		return
	}
	c.Serving, c.Peers, c.LastWorked = false, nil, home.Outbox.OldestUnanswered()
	v.backup.Stop()
	home.Locks.Suspend()
	for _, asker := range v.local.cuts.Stop() {
		v.router.Postpone(&router.Call{Caller: asker, Query: &protocol.Query{Kind: protocol.QueryCut}})
	}
	v.local.detector.AbandonRound()
}

// log tells what is new in the Config.
func (v *views) log(old *ledger.Config) {
	config := &v.cluster.Config
	if active := &config.Active; active.Number != old.Active.Number && (old.Active.Number != 0 || v.cluster.Self != nil) {
		names := make([]string, len(active.Members))
		for i, m := range active.Members {
			names[i] = m.Name
		}
		level := slog.LevelInfo
		if len(active.Evicted) > 0 {
			level = slog.LevelWarn
		}
		logf(v.world, level, "view %d is active with %s: %s", active.Number, strings.Join(names, ", "), active.Reason)
	}
	switch {
	case config.Grace > 0 && config.GraceView != old.GraceView:
		logf(v.world, slog.LevelWarn, "%s", describeGrace(config, config.Grace))
	case config.Grace == 0 && old.Grace > 0:
		logf(v.world, slog.LevelInfo, "the grace period is over; granting again")
	}
}
