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
	*indexedCut
	needs      []need
	homeQueues [][]homeQueue // by resource
	// covered is the place of the latest request from one home that waited for all
	// the readers at another. Later requests from the first home wait for that one,
	// and so need no edges of their own to those readers.
	covered map[homePair]int
}

// homeQueue is the requests of one home for one key, so far.
type homeQueue struct {
	home    wire.NodeID
	writer  int32    // the party of the last that is not shared, or none
	readers []queued // the shared ones after it
}

type homePair struct {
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
// ended, each naming the party ahead as its counter; see withExtraNeeds.
func (s *indexedCut) queueNeeds() []need {
	if !s.queued {
		return nil
	}
	requests := s.requests()
	deferrals := s.deferrals(requests)
	slices.SortFunc(requests, func(a, b request) int { return a.ticket.Compare(b.ticket) })
	q := queues{
		indexedCut: s, needs: make([]need, 0, len(s.wants)+len(deferrals.items)),
		homeQueues: make([][]homeQueue, len(s.resources)), covered: map[homePair]int{},
	}
	for i, r := range requests {
		claims := s.parties[r.party].claims
		for at := claims.from; at < claims.to; at++ {
			if s.sharesQueue(s.wants[at]) {
				q.join(at, r.home, deferrals.at(r.party), i+1)
			}
		}
	}
	return q.needs
}

func (s *indexedCut) sharesQueue(a wantRef) bool {
	return s.resources[a.resource].waiters > 1 && !a.borrows
}

func (s *indexedCut) requests() []request {
	requests := make([]request, 0, len(s.parties))
	for i := range s.parties {
		if p := &s.parties[i]; p.ended&endable == 0 && slices.ContainsFunc(s.wants[p.claims.from:p.claims.to], s.sharesQueue) {
			requests = append(requests, request{p.wait.Ticket, int32(i), p.home.Node})
		}
	}
	return requests
}

// deferrals lists the deferrals by party. One that names no recorded wait is of
// a request that has been granted or withdrawn, and does not count.
func (s *indexedCut) deferrals(requests []request) lists[deferral] {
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

// isReader reports whether requests in mode pass each other.
func isReader(mode wire.Mode) bool { return !mode.QueuesBehind(wire.Shared) }

func (q *queues) join(want int32, home wire.NodeID, deferrals []deferral, place int) {
	a := q.wants[want]
	homeQueues, own := q.homeQueues[a.resource], none
	for i := range homeQueues {
		l := &homeQueues[i]
		if l.home == home {
			own = i
		}
		if l.home == home || slices.Contains(deferrals, deferral{a.party, l.home}) {
			q.waitFor(want, home, l, place)
		}
	}
	if own == none {
		own, homeQueues = len(homeQueues), append(homeQueues, homeQueue{home: home, writer: none})
		q.homeQueues[a.resource] = homeQueues
	}
	if l := &homeQueues[own]; isReader(a.mode) {
		l.readers = append(l.readers, queued{a.party, place})
	} else {
		l.writer, l.readers = a.party, l.readers[:0]
	}
}

func (q *queues) waitFor(want int32, home wire.NodeID, l *homeQueue, place int) {
	a := q.wants[want]
	add := func(ahead int32) {
		q.needs = append(q.needs, need{party: a.party, counter: ahead, want: want, kind: queueNeed, class: endable})
	}
	if l.writer != none {
		add(l.writer)
	}
	if isReader(a.mode) || len(l.readers) == 0 {
		return
	}
	way := homePair{a.resource, home, l.home}
	covered := q.covered[way]
	for i := len(l.readers) - 1; i >= 0 && l.readers[i].place > covered; i-- {
		add(l.readers[i].party)
	}
	q.covered[way] = place
}
