// Package home is a node as the home of sessions. It joins the lock manager to the
// outbox that makes its answers safe, keeps it within the bounds that the ledger
// has promised, and answers the queries about it.
package home

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/replica"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/internal/lockorder"
	"github.com/lockd/lockd/internal/teams"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/waitgraph"
)

// Home is one stay of a node in the cluster. When a view leaves the node out, its
// sessions move elsewhere, and it starts again with a new Home.
type Home struct {
	Locks  *lockmgr.Manager
	Outbox *replica.Outbox
	Bounds Bounds

	cluster  *cluster.State
	stats    *wire.Stats
	notes    *lockorder.Notebook
	sources  *sources
	patience patience
	// judged is the latest verdict that this node has looked at. It never looks
	// twice: it may have said that the victim was not waiting, and a poll can
	// come back to the same wait before a deposed detector's copy arrives.
	judged uint64
	// suspicious tells that a wait has begun that the detector has not heard of.
	suspicious bool
}

// Config is what a Home is made with.
type Config struct {
	Cluster  *cluster.State
	Timing   *cluster.Timing
	Disk     *replica.Disk
	Limits   lockmgr.Limits
	Teams    teams.Teams
	Headroom int64
	Stats    *wire.Stats
	Notebook *lockorder.Notebook
	// Deliver is given each answer once it is safe.
	Deliver func(*replica.Answer)
}

// New returns a Home with no sessions.
func New(config Config) *Home {
	c := config.Cluster
	h := &Home{cluster: c, notes: config.Notebook, stats: config.Stats, sources: newSources(c, config.Timing)}
	h.Locks = lockmgr.New(lockmgr.Config{
		Self: c.ID, Name: config.Stats.Node, Limits: config.Limits, Effects: (*effects)(h), Stats: config.Stats,
		Notebook: config.Notebook,
	}, c.Now)
	h.Outbox = replica.NewOutbox(c, config.Timing, config.Disk, h.Locks, config.Deliver)
	h.Bounds = Bounds{c, config.Timing, h.Locks, config.Headroom}
	h.sources.teams = config.Teams
	h.Locks.SetTeams(config.Teams)
	return h
}

// SetTeams puts new shares in force.
func (h *Home) SetTeams(all teams.Teams) {
	h.sources.teams = all
	h.Locks.SetTeams(all)
	h.Bounds.Apply()
}

// Call gives the lock manager a call on a session.
func (h *Home) Call(call *router.Call) router.Outcome {
	if call.Open != nil && !h.mayOpen(call) {
		if h.Locks.Has(call.Open.Parent) && !h.Locks.Has(call.Session) {
			h.tellOrigin(call)
			return router.Taken
		}
		call.Open = nil //plant:skip adopted-origin-opens-sessions
	}
	if call.Open != nil && !h.Bounds.allowTTL(call.Open.OutlivesClient()) {
		return router.NotYet
	}
	if h.Locks.NeedsRoomElsewhere(&call.Call) && h.patience.lastsFor(call, h.cluster) {
		return router.NotYet
	}
	if call.AnyHome {
		// An earlier sending may have opened it, but no client has heard of that.
		h.Locks.ForgetExpiry(call.Session)
	}
	if call.Caller.Node != 0 {
		call.Flags &^= wire.Early // a forwarded call has one answer
	}
	h.Locks.Call(call.Caller, &call.Call, call.Arrived)
	return router.Taken
}

// mayOpen reports whether a call may open its session, if that does not exist.
//
// A late copy of an opening call must not bring back a session that has expired:
// its client would renew it, and go on counting on holds that it has lost. Only
// the process that gave out an origin remembers which of its sessions those are.
// A call that left the origin to a node has no other copy.
func (h *Home) mayOpen(call *router.Call) bool {
	if call.Session.Origin == h.cluster.Self.Origin {
		return true
	}
	home := h.cluster.HomeOf(call.Session.Origin)
	return call.AnyHome && home != nil && home.ID == h.cluster.ID
}

var errOtherOrigin = wire.Problemf(wire.CodeSessionGone,
	"a child's id must have the origin of its parent's home; open it with a new id that has the origin in this answer")

// tellOrigin refuses a child whose id is not of this home.
func (h *Home) tellOrigin(call *router.Call) {
	answer := wire.Answer{Problem: errOtherOrigin, Session: wire.SessionID{Origin: h.cluster.Self.Origin, Nonce: call.Session.Nonce}}
	h.Outbox.Answer(replica.Answer{To: call.Caller, Answer: answer, Durable: true}) // the id may be a durable session's that has just ended
}

// effects is a Home as its lock manager sees it.
type effects Home

func (h *effects) Send(to wire.NodeID, message lockmgr.Message) {
	m := h.cluster.Links.Extend(to, protocol.KindLocks, h.cluster.View())
	m.Locks = append(m.Locks, message)
}

func (h *effects) Journal(change lockmgr.Change, durable bool) { h.Outbox.Change(change, durable) }

func (h *effects) Answer(to lockmgr.Caller, answer wire.Answer, durable bool) {
	h.Outbox.Answer(replica.Answer{To: to, Answer: answer, Durable: durable})
}

func (h *effects) Suspect() { h.suspicious = true }

// TakeSuspicion reports whether a wait that could close a cycle has begun since it
// was last called.
func (h *Home) TakeSuspicion() bool {
	suspicious := h.suspicious
	h.suspicious = false
	return suspicious
}

// Report returns this node's share of a snapshot.
func (h *Home) Report(describe []wire.SessionID) waitgraph.Report {
	report := h.Locks.Report()
	report.Sources, report.Parties = h.sources.report(), append(report.Parties, h.Locks.Parties(describe)...)
	return report
}

// Install takes in the sessions adopted for the view that has just become active.
func (h *Home) Install(adopted []*journal.Copy) {
	c := h.cluster
	for _, sessions := range adopted {
		totals := sessions.Totals()
		h.Locks.Reserve(totals.Sessions, totals.Holds)
		sessions.Restore(h.Locks)
	}
	h.Locks.Observe(c.Config.Floor)
	h.Bounds.newView()
	h.sources.keepOnly(func(s *source) bool { return c.HomeOfSource(s.Name).ID == c.ID })
}

// ForgetSources drops the waits of the sources that have fallen silent.
func (h *Home) ForgetSources() { h.sources.forgetSilent() }

// FailCalls ends every call that has been taken and not answered.
func (h *Home) FailCalls(fail func(lockmgr.Caller)) {
	for _, answer := range h.Outbox.TakeAnswers() {
		fail(answer.To)
	}
	h.Locks.WithdrawAll(fail)
}

// Stats returns this node's figures.
func (h *Home) Stats() wire.Stats {
	stats := *h.stats
	stats.Sessions, stats.Holds, stats.Waiting = h.Locks.Gauges()
	stats.Owners = h.Locks.Owners()
	return stats
}
