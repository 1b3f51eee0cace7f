package lockmgr

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// Report returns this node's share of the wait-for graph. Its cost follows the
// waiters and the holders in their way, not the size of the table. Ghosts and
// tries are left out: both end without any session's help.
func (m *Manager) Report() waitgraph.Report {
	report := waitgraph.Report{
		Node: m.config.Self, Name: m.config.Name, Time: m.clock.now, Clock: m.clock.lamport,
		Sessions: m.sessions.byID.len(), Holds: m.table.holdCount,
		Waits:    make([]waitgraph.Wait, 0, m.protocol.local.len()),
		Holdings: []waitgraph.Holding{},
		Deferred: make([]waitgraph.RequestRef, 0, m.protocol.remote.len()),
	}
	reported := map[*key]bool{}
	addHoldings := func(r *request) {
		for i := range r.claims {
			k := r.claims[i].key
			if k.holders.empty() || reported[k] {
				continue
			}
			reported[k] = true
			for h := range k.holders.all() {
				report.Holdings = append(report.Holdings, waitgraph.Holding{Party: h.session.party(), Hold: h.describe()})
			}
		}
	}
	for r := range m.acquirer.waits.all() {
		if r.try { //plant:false try-counts-as-a-wait
			continue
		}
		report.Waits = append(report.Waits, waitgraph.Wait{
			Party: r.session.party(), ID: r.waitID, Request: r.id, Ticket: r.ticket, Claims: r.needed, Since: r.since,
		})
		addHoldings(r)
	}
	for r := range m.protocol.peerRequests.all() { //plant:skip holders-for-peers-not-reported
		if r.asleep() && !r.try {
			report.Deferred = append(report.Deferred, waitgraph.RequestRef{Node: r.ticket.Node, Request: r.id})
		}
		addHoldings(r)
	}
	return report
}

// Parties describes those of the sessions that live here.
func (m *Manager) Parties(ids []wire.SessionID) (parties []waitgraph.Party) {
	for _, id := range ids {
		if s := m.sessions.byID.get(id); s != nil {
			parties = append(parties, s.party())
		}
	}
	return parties
}

func (s *session) party() waitgraph.Party {
	return waitgraph.Party{
		Session: s.id, Name: s.Name, Priority: s.Priority,
		StartedAt: s.StartedAt, //plant:negate oldest-is-the-victim
	}
}

// cycleAlarm tells the detector of the waits that could close a cycle.
type cycleAlarm struct {
	effects Effects
	// latestHolding is the latest ticket of any request, from any node, whose
	// session held something.
	latestHolding wire.Ticket
}

func (a *cycleAlarm) noteRequest(ticket wire.Ticket, holding bool) {
	if holding && a.latestHolding.Before(ticket) {
		a.latestHolding = ticket
	}
}

// mayCloseCycle reports whether a session that holds something could be waiting
// for r: either r's own session, or one that is queued behind it.
func (a *cycleAlarm) mayCloseCycle(r *request) bool {
	aheadOfHolder := r.ticket.Before(a.latestHolding) //plant:false only-holders-trigger-a-round
	return r.holding || aheadOfHolder
}

func (a *cycleAlarm) noteBlocked(r *request) {
	if a.mayCloseCycle(r) {
		a.effects.Suspect()
	}
}
