package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// ErrUnavailable answers a call whose outcome this node cannot tell.
var ErrUnavailable = wire.Problemf(wire.CodeUnavailable,
	"this node has no active view of the cluster just now, so the outcome is unknown; repeat the call, on another node if there is one")

// maxParked bounds the errands that wait for a view.
const maxParked = 1 << 18

// park keeps an errand until something changes, or Timing.GiveUp has passed.
func (n *Node) park(e *errand) {
	r := &n.router
	if e.parkedAt == 0 {
		e.parkedAt = n.now
	}
	// A chore is what mends a cluster that has had no view for a long time.
	hopeless := n.stalled() && (e.query == nil || !e.query.Kind.isChore())
	if hopeless || n.now.Sub(e.parkedAt) >= n.Timing.GiveUp || len(r.parked) >= maxParked {
		n.refuse(e.caller)
		return
	}
	kept := new(*e)
	r.parked = append(r.parked, kept)
	r.remember(kept)
	if e.query == nil {
		r.parkedSessions[e.call.Session]++
	}
}

// behindParked reports whether an earlier call on e's session is parked. Calls
// on one session keep their order.
func (r *router) behindParked(e *errand) bool {
	return len(r.parked) > 0 && e.query == nil && r.parkedSessions[e.call.Session] > 0
}

func (n *Node) retryParked() {
	r := &n.router
	if !r.retryDue {
		return
	}
	parked := r.parked
	r.parked, r.retryDue = nil, false
	clear(r.parkedSessions)
	for _, e := range parked {
		if !e.dropped {
			r.forget(e)
			n.route(e)
		}
	}
}

func (n *Node) refuse(caller lockmgr.Caller) {
	n.deliver(caller, &wire.Answer{Problem: ErrUnavailable}, nil)
}

// Working reports whether calls made here can be answered just now, by this node
// or by the members that it forwards them to.
func (n *Node) Working() bool {
	if n.view.self != nil || n.config.Next != nil {
		return n.view.serving
	}
	m := n.nearestMember()
	return m != nil && n.statusOf(m.ID).Broken != n.config.Active.Number
}

// stalled reports whether the node has not been working for Timing.GiveUp.
func (n *Node) stalled() bool {
	return !n.Working() && n.now.Sub(n.view.stalledSince) >= n.Timing.GiveUp
}

func (n *Node) giveUpIfStalled() {
	if n.Working() {
		n.view.stalledSince = n.now
	}
	n.router.retryDue = n.router.retryDue || len(n.router.parked) > 0
	if !n.stalled() {
		return
	}
	n.failCalls(n.refuse)
	for _, e := range n.router.selected(func(e *errand) bool { return e.query == nil || !e.query.Kind.isChore() }) {
		n.drop(e)
		n.refuse(e.caller)
	}
}

// failCalls ends every call that the lock manager has taken and that has not
// been answered.
func (n *Node) failCalls(fail func(lockmgr.Caller)) {
	for _, held := range n.outbox.takeAnswers() {
		fail(held.to)
	}
	n.locks.WithdrawAll(fail)
}
