package lockmgr

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// Report returns this node's share of the wait-for graph. Its cost follows the
// waiters and the holders in their way, not the size of the table.
func (m *Manager) Report() waitgraph.Report {
	report := waitgraph.Report{
		Node: m.Self, Name: m.Name, Time: m.now, Clock: m.clock,
		Sessions: len(m.sessions), Holds: m.holds,
		Waits:    make([]waitgraph.Wait, 0, len(m.local)),
		Holdings: []waitgraph.Holding{},
		Deferred: make([]waitgraph.RequestRef, 0, len(m.remote)),
	}
	reported := map[*key]bool{}
	addHoldings := func(r *request) {
		for i := range r.claims {
			k := r.claims[i].key
			if k.holders.head == nil || reported[k] {
				continue
			}
			reported[k] = true
			for h := range k.holders.all() {
				report.Holdings = append(report.Holdings, waitgraph.Holding{Party: h.session.party(), Hold: h.describe()})
			}
		}
	}
	for r := range m.waiting.all() {
		if r.try {
			continue
		}
		report.Waits = append(report.Waits, waitgraph.Wait{
			Party: r.session.party(), ID: r.waitID, Request: r.id, Ticket: r.ticket, Claims: r.needed, Since: r.since,
		})
		addHoldings(r)
	}
	for r := range m.guests.all() {
		if r.lot != nil && !r.try {
			report.Deferred = append(report.Deferred, waitgraph.RequestRef{Node: r.from, Request: r.id})
		}
		addHoldings(r)
	}
	return report
}

// Parties describes those of the sessions that live here.
func (m *Manager) Parties(ids []wire.SessionID) (parties []waitgraph.Party) {
	for _, id := range ids {
		if s := m.sessions[id]; s != nil {
			parties = append(parties, s.party())
		}
	}
	return parties
}

func (s *session) party() waitgraph.Party {
	return waitgraph.Party{Session: s.id, Name: s.Name, Priority: s.Priority, StartedAt: s.StartedAt}
}
