package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

func (n *Node) answerQuery(e *errand) {
	q := e.query
	result := &Result{}
	ready := true
	var problem *wire.Problem
	switch q.Kind {
	case QueryLocks:
		result.Locks, ready = n.locks.Locks(q.Locks)
	case QueryKeys:
		result.Locks = n.locks.LocksOf(q.Keys)
	case QuerySessions:
		result, ready = n.listSessions(e)
	case QueryStats:
		result.Stats = new(n.Stats())
	case QuerySource:
		result.Cancel, problem = n.onSourceReport(q.Source)
	case QueryOrders:
		result.CarriedOut = n.carryOut(q.Orders)
	case QueryCut:
		n.startCut(e)
		return
	case QueryHistory:
		n.detector.askHistory(n, e.caller)
		return
	default:
		n.out.Chores = append(n.out.Chores, Chore{e.caller, q})
		return
	}
	if !ready {
		e.parkedAt = 0 // it is making progress
		n.park(e)
		n.router.retryDue = true
		return
	}
	n.holdResult(e.caller, result, problem)
}

// listSessions takes a listing one part further, and reports whether it is done.
// One that spans a view change has the later view's number, and so is asked again.
func (n *Node) listSessions(e *errand) (result *Result, done bool) {
	if e.partial == nil {
		e.partial = &Result{}
	}
	sessions, rest := n.locks.Sessions(e.query.Sessions)
	e.partial.Sessions = append(e.partial.Sessions, sessions...)
	if rest != nil {
		e.query = new(*e.query) // the original is its asker's
		e.query.Sessions = *rest
	}
	return e.partial, rest == nil
}

// holdResult answers a query through the outbox, so that what it shows is safe.
func (n *Node) holdResult(to lockmgr.Caller, result *Result, problem *wire.Problem) {
	result.View = n.config.Active.Number
	n.outbox.answers = append(n.outbox.answers, heldAnswer{to, wire.Answer{Problem: problem}, result})
}

// Finished answers a chore.
func (n *Node) Finished(chore Chore, problem *wire.Problem) {
	n.deliver(chore.Caller, &wire.Answer{Problem: problem}, &Result{})
}
