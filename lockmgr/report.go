package lockmgr

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// Report returns this node's share of the wait-for graph. Its cost follows the
// waiters, the holders in their way and their families, not the size of the table.
// Ghosts and tries are left out: both end without any session's help.
func (m *Manager) Report() waitgraph.Report {
	report := waitgraph.Report{
		Node: m.config.Self, Name: m.config.Name, Time: m.clock.now, Clock: m.clock.lamport,
		Sessions: m.sessions.byID.len(), Holds: m.table.holdCount,
		Waits:    make([]waitgraph.Wait, 0, m.protocol.local.len()),
		Holdings: []waitgraph.Holding{},
		Deferred: make([]waitgraph.RequestRef, 0, m.protocol.remote.len()),
	}
	var relatives relatives
	reported := map[*key]bool{}
	addHoldings := func(r *request) {
		for i := range r.claims {
			k := r.claims[i].key
			if k.holders.empty() || reported[k] {
				continue
			}
			reported[k] = true
			for h := range k.holders.all() {
				report.Holdings = append(report.Holdings, waitgraph.Holding{Party: h.session.party(), Hold: m.table.holdings.describeWithSite(h)})
				relatives.addAll(h.session)
			}
		}
	}
	for r := range m.acquirer.waits.all() {
		if r.try { //plant:false try-counts-as-a-wait
			continue
		}
		report.Waits = append(report.Waits, waitgraph.Wait{
			Party: r.session.party(), ID: r.waitID, Request: r.id, Ticket: r.ticket, Claims: r.needed, Since: r.since,
			Borrows: r.borrowedKeys(), Site: r.site.String(),
		})
		relatives.addAncestors(r.session)
		addHoldings(r)
	}
	for w := range m.awaits.byAge.all() {
		report.Awaits = append(report.Awaits, waitgraph.Await{
			Party: w.session.party(), ID: w.id, Call: w.hash, What: w.what, Uncertain: w.uncertain, Since: w.since, Affirmed: w.affirmed,
			Site: w.site.String(), Use: w.use,
		})
		if w.isCheckout() {
			relatives.addAll(w.session)
		} else {
			relatives.addAncestors(w.session)
		}
	}
	for r := range m.protocol.peerRequests.all() { //plant:skip holders-for-peers-not-reported
		if r.asleep() && !r.try {
			report.Deferred = append(report.Deferred, waitgraph.RequestRef{Node: r.ticket.Node, Request: r.id})
		}
		addHoldings(r)
	}
	report.Parties = relatives.parties
	return report
}

func (r *request) borrowedKeys() (keys []string) {
	for i := range r.claims {
		if c := &r.claims[i]; c.borrows {
			keys = append(keys, c.key.name)
		}
	}
	return keys
}

// Parties describes those of the sessions that live here, and their relatives.
func (m *Manager) Parties(ids []wire.SessionID) []waitgraph.Party {
	var relatives relatives
	for _, id := range ids {
		if s := m.sessions.byID.get(id); s != nil {
			relatives.add(s)
			relatives.addAll(s)
		}
	}
	return relatives.parties
}

func (s *session) party() waitgraph.Party {
	party := waitgraph.Party{
		Session: s.id, Name: s.Name, Owner: s.Owner, Priority: s.Priority, Serves: s.Serves, Labels: s.Labels, Process: s.process.String(),
		Lingers: s.lingers(), Aborted: s.abort != nil,
		StartedAt: s.StartedAt, //plant:negate oldest-is-the-victim
	}
	if parent := s.parent(); parent != nil {
		party.Parent = parent.id
	}
	return party
}

// relatives gathers the families of a report's sessions, each member once.
type relatives struct {
	parties []waitgraph.Party
	// seen has those in parties, as true if their descendants are there too.
	seen map[*session]bool
}

// add adds s and its ancestors.
func (rs *relatives) add(s *session) {
	for ; s != nil; s = s.parent() {
		if _, seen := rs.seen[s]; seen {
			return
		}
		if rs.seen == nil {
			rs.seen = map[*session]bool{}
		}
		rs.seen[s], rs.parties = false, append(rs.parties, s.party())
	}
}

func (rs *relatives) addAncestors(s *session) {
	rs.add(s.parent()) //plant:skip ancestors-not-reported
}

// addAll adds the ancestors and the descendants of s.
func (rs *relatives) addAll(s *session) {
	rs.addAncestors(s)
	if s.childCount() == 0 || rs.seen[s] {
		return
	}
	for child := range s.family.children.all() {
		rs.add(child)
		rs.addAll(child)
	}
	rs.seen[s] = true
}

// cycleAlarm tells the detector of the waits that could close a cycle.
type cycleAlarm struct {
	effects Effects
	// latestHolding is the latest ticket of any request, from any node, whose
	// session could be waited for.
	latestHolding wire.Ticket
}

func (a *cycleAlarm) noteRequest(ticket wire.Ticket, holding bool) {
	if holding && a.latestHolding.Before(ticket) {
		a.latestHolding = ticket
	}
}

// mayCloseCycle reports whether a session that holds something could be waiting
// for r: either r's own session, or one that is queued behind it. A ticket by token
// looks early, but puts r ahead of nobody.
func (a *cycleAlarm) mayCloseCycle(r *request) bool {
	aheadOfHolder := r.ticket.Before(a.latestHolding) //plant:false only-holders-trigger-a-round
	return r.holding || aheadOfHolder && !r.byToken
}

func (a *cycleAlarm) noteBlocked(r *request) {
	if a.mayCloseCycle(r) {
		a.effects.Suspect()
	}
}
