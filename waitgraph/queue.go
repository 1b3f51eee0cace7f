package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// queues derives the soft edges, taking the requests in ticket order.
//
// A request waits for every earlier conflicting one at its own home and at the
// homes that defer it. Most of those edges follow from others, and are left
// out: a request that is not shared already waits for all that its own home has
// ahead of it. What remains is about one edge per request, key and home, and it
// has the same paths.
type queues struct {
	*scene
	needs []need
	lanes [][]lane // by resource
	// covered is the place of one home's latest request that waited for all the
	// readers in a lane. Later ones from that home wait for it, and so for them.
	covered map[crossing]int
}

// lane is the requests of one home for one key, so far.
type lane struct {
	home    wire.NodeID
	writer  int32    // the party of the last that is not shared, or none
	readers []queued // the shared ones after it
}

type crossing struct {
	resource int32
	from, to wire.NodeID
}

// queued is a request, with its place among all requests, from 1.
type queued struct {
	party int32
	place int
}

type request struct {
	ticket wire.Ticket
	party  int32
	home   wire.NodeID
}

// deferral says that a node owes a party's request its reply.
type deferral struct {
	party int32
	node  wire.NodeID
}

// queueNeeds returns the soft edges between the requests that no verdict has
// ended, each on the own gate of the party ahead.
func (s *scene) queueNeeds() []need {
	if !s.queued {
		return nil
	}
	requests := s.requests()
	deferrals := s.deferrals(requests)
	slices.SortFunc(requests, func(a, b request) int { return a.ticket.Compare(b.ticket) })
	q := queues{
		scene: s, needs: make([]need, 0, len(s.asks)+len(deferrals.items)),
		lanes: make([][]lane, len(s.resources)), covered: map[crossing]int{},
	}
	for i, r := range requests {
		claims := s.parties[r.party].claims
		for at := claims.from; at < claims.to; at++ {
			if s.sharesQueue(s.asks[at]) {
				q.join(at, r.home, deferrals.at(r.party), i+1)
			}
		}
	}
	return q.needs
}

func (s *scene) sharesQueue(a askRef) bool { return s.resources[a.resource].waiters > 1 }

func (s *scene) requests() []request {
	requests := make([]request, 0, len(s.parties))
	for i := range s.parties {
		if p := &s.parties[i]; p.ended&endable == 0 && slices.ContainsFunc(s.asks[p.claims.from:p.claims.to], s.sharesQueue) {
			requests = append(requests, request{p.wait.Ticket, int32(i), p.home.Node})
		}
	}
	return requests
}

// deferrals lists the deferrals by party. One that names no recorded wait is of
// a request that has been granted or withdrawn, and does not count.
func (s *scene) deferrals(requests []request) lists[deferral] {
	named := map[wire.NodeID]map[uint64]int32{}
	for _, r := range requests {
		p := &s.parties[r.party]
		if named[r.home] == nil {
			named[r.home] = make(map[uint64]int32, len(p.home.Waits))
		}
		named[r.home][p.wait.Request] = r.party
	}
	var deferrals []deferral
	for i := range s.cut.Reports {
		report := &s.cut.Reports[i]
		deferrals = slices.Grow(deferrals, len(report.Deferred))
		for _, ref := range report.Deferred {
			if p, waits := named[ref.Node][ref.Request]; waits {
				deferrals = append(deferrals, deferral{p, report.Node})
			}
		}
	}
	return sortInto(deferrals, len(s.parties), func(d *deferral) int32 { return d.party })
}

func (q *queues) join(ask int32, home wire.NodeID, deferrals []deferral, place int) {
	a := q.asks[ask]
	lanes, own := q.lanes[a.resource], none
	for i := range lanes {
		l := &lanes[i]
		if l.home == home {
			own = i
		}
		if l.home == home || slices.Contains(deferrals, deferral{a.party, l.home}) {
			q.waitFor(ask, home, l, place)
		}
	}
	if own == none {
		own, lanes = len(lanes), append(lanes, lane{home: home, writer: none})
		q.lanes[a.resource] = lanes
	}
	if l := &lanes[own]; a.mode == wire.Shared {
		l.readers = append(l.readers, queued{a.party, place})
	} else {
		l.writer, l.readers = a.party, l.readers[:0]
	}
}

func (q *queues) waitFor(ask int32, home wire.NodeID, l *lane, place int) {
	a := q.asks[ask]
	add := func(ahead int32) {
		q.needs = append(q.needs, need{party: a.party, gate: ahead, ask: ask, kind: queueNeed, demand: endable})
	}
	if l.writer != none {
		add(l.writer)
	}
	if a.mode == wire.Shared || len(l.readers) == 0 {
		return
	}
	way := crossing{a.resource, home, l.home}
	covered := q.covered[way]
	for i := len(l.readers) - 1; i >= 0 && l.readers[i].place > covered; i-- {
		add(l.readers[i].party)
	}
	q.covered[way] = place
}
