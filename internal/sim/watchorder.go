package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// queuedRequest is a wait that has not been disturbed: it was not repeated or
// hung up on, and its home still has it.
//
// The watch reads no lock message. It sees the request waiting at its home, and
// then sends a probe down each of the home's links. When all have arrived, so
// has the request.
type queuedRequest struct {
	*check.Request
	session *Session
	op      *operation
	home    *process
	origin  wire.Origin // of the home's stay in the cluster
	view    uint64      // in which it was placed
	ticket  wire.Ticket
	until   time.Duration // when it was disturbed
}

func (w *watch) asked(s *Session, op *operation) {
	for _, c := range op.call.Locks {
		if !slices.Contains(w.keys, c.Key) {
			w.keys = append(w.keys, c.Key)
		}
	}
	if op.call.Wait == 0 || s.echoes || op.copies > 1 {
		return
	}
	op.request = check.NewRequest(s.spec.Name, nil, w.c.Now())
	op.request.Left = 0 // until it is seen waiting
	q := &queuedRequest{Request: op.request, session: s, op: op, until: check.Never}
	w.queued = append(w.queued, q)
	w.c.After(w.c.setup.ClientHop+2*w.c.setup.Hop, func() { w.probe(q) })
}

func (w *watch) probe(q *queuedRequest) {
	p, member := w.home(q.session)
	if p == nil || !p.node.Cluster().Serving || q.until != check.Never {
		return
	}
	if q.Claims, q.ticket = waitOf(w.locks(p), q.session); q.Claims == nil {
		return
	}
	view := p.node.Cluster().Config.Active
	q.home, q.origin, q.view = p, member.Origin, view.Number
	awaited := len(view.Members)
	arrived := func(at *process) {
		if at.node.Cluster().Serving && at.node.Cluster().Config.Active.Number == view.Number {
			if awaited--; awaited == 0 {
				q.Placed = w.c.Now()
				w.requests = append(w.requests, q.Request)
			}
		}
	}
	for _, m := range view.Members {
		if e := p.ends[w.c.byID(m.ID).index]; m.ID == p.id {
			arrived(p)
		} else {
			e.carry(func() { arrived(e.far.owner) })
		}
	}
}

// waitOf returns what a session is waiting for among a node's locks.
func waitOf(locks []wire.Lock, s *Session) (claims []wire.Claim, ticket wire.Ticket) {
	for _, lock := range locks {
		for _, waiter := range lock.Waiters {
			if waiter.Name == s.spec.Name {
				claims, ticket = append(claims, claimOf(lock.Key, &waiter)), waiter.Ticket
			}
		}
	}
	return claims, ticket
}

func claimOf(key string, w *wire.Waiter) wire.Claim {
	return wire.Claim{Key: key, Mode: w.Mode, Limit: w.Limit, Count: w.Count}
}

// confirmQueued notes which requests are still waiting as a grant is announced.
func (w *watch) confirmQueued() {
	for _, q := range w.queued {
		if q.Placed == check.Never {
			continue
		}
		// It has no place in the queue of a key that it borrows.
		q.Claims = slices.DeleteFunc(q.Claims, func(c wire.Claim) bool { return q.session.mayBorrow(c.Key, q.Asked) })
		if p, member := w.home(q.session); p == q.home && member.Origin == q.origin {
			if claims, _ := waitOf(w.locks(p), q.session); claims != nil {
				q.Left = w.c.Now() + 1
			} else {
				q.Left = min(q.Left, w.c.Now()) // an earlier step may have had the same instant
			}
		}
	}
}

func (w *watch) disturbed(r *check.Request) {
	w.disturb(func(q *queuedRequest) bool { return q.Request == r })
}

func (w *watch) disturb(match func(*queuedRequest) bool) {
	w.queued = slices.DeleteFunc(w.queued, func(q *queuedRequest) bool {
		if match(q) {
			q.until = w.c.Now()
		}
		return q.until != check.Never
	})
}

// linkDown withdraws the waits that were forwarded over the link, until they are
// forwarded again.
func (w *watch) linkDown(p, peer *process) {
	w.disturb(func(q *queuedRequest) bool {
		via := q.op.attempt.at
		return via != q.home && (via == p || via == peer || q.home == p || q.home == peer)
	})
}
