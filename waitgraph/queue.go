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
// ahead of it. What remains is at most one edge per request, key and home, and
// it has the same paths.
type queues struct {
	*net
	lanes []*lane // by resource.index
	arena arena[lane]
	// covered is the latest request of one home that waited for all the readers
	// in a lane. Later ones from that home wait for it, and so for them.
	covered map[crossing]int
}

// lane is the requests of one home for one key, so far.
type lane struct {
	home    *Report
	writer  *party   // the last that is not shared
	readers []queued // the shared ones after it
	next    *lane    // of the key
}

type crossing struct {
	from *Report
	to   *lane
}

// queued is a request, with its place among all requests, from 1.
type queued struct {
	party *party
	place int
}

type request struct {
	ticket     wire.Ticket
	party      *party
	deferredBy *deferral
}

type deferral struct {
	home *Report
	next *deferral
}

// addQueues adds the soft edges between the requests that no verdict has ended.
func (n *net) addQueues() {
	if n.hasQueues || !n.queued {
		return
	}
	n.hasQueues = true
	q := queues{net: n, lanes: make([]*lane, len(n.resources)), covered: map[crossing]int{}}
	for i, r := range n.requestsInOrder() {
		for a := r.party.asks; a != nil; a = a.next {
			if a.sharesQueue() {
				q.join(a, r.deferredBy, i+1)
			}
		}
	}
}

func (a *ask) sharesQueue() bool { return a.claim != nil && a.resource.waiters > 1 }

func (n *net) requestsInOrder() []request {
	requests := make([]request, 0, len(n.parties))
	for _, p := range n.parties {
		a := p.asks
		for a != nil && !a.sharesQueue() {
			a = a.next
		}
		if a != nil && (p.endable == nil || !p.endable.ended) {
			requests = append(requests, request{ticket: p.wait.Ticket, party: p})
		}
	}
	named := make(map[RequestRef]*request, len(requests))
	for i, r := range requests {
		named[RequestRef{r.party.home.Node, r.party.wait.Request}] = &requests[i]
	}
	var deferrals arena[deferral]
	for i := range n.cut.Reports {
		report := &n.cut.Reports[i]
		for _, ref := range report.Deferred {
			if r := named[ref]; r != nil {
				r.deferredBy = deferrals.add(deferral{report, r.deferredBy})
			}
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return a.ticket.Compare(b.ticket) })
	return requests
}

func (q *queues) join(a *ask, deferredBy *deferral, place int) {
	var own *lane
	first := &q.lanes[a.resource.index]
	for l := *first; l != nil; l = l.next {
		if l.home == a.party.home {
			own = l
		}
		if l == own || deferredBy.has(l.home) {
			q.waitFor(a, l, place)
		}
	}
	if own == nil {
		own = q.arena.add(lane{home: a.party.home, next: *first})
		*first = own
	}
	if a.claim.Mode == wire.Shared {
		own.readers = append(own.readers, queued{a.party, place})
	} else {
		own.writer, own.readers = a.party, own.readers[:0]
	}
}

func (q *queues) waitFor(a *ask, l *lane, place int) {
	if l.writer != nil {
		q.addNeed(a, queueNeed, q.selfGate(l.writer))
	}
	if a.claim.Mode == wire.Shared || len(l.readers) == 0 {
		return
	}
	way := crossing{a.party.home, l}
	covered := q.covered[way]
	for i := len(l.readers) - 1; i >= 0 && l.readers[i].place > covered; i-- {
		q.addNeed(a, queueNeed, q.selfGate(l.readers[i].party))
	}
	q.covered[way] = place
}

func (d *deferral) has(home *Report) bool {
	for ; d != nil; d = d.next {
		if d.home == home {
			return true
		}
	}
	return false
}
