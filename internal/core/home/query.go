package home

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/replica"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/lockmgr"
)

var errUnknownQuery = wire.Problemf(wire.CodeUnavailable, "a member runs an older release, which cannot answer this; finish the upgrade")

// Query answers a question about this home.
func (h *Home) Query(call *router.Call) router.Outcome {
	q, result := call.Query, &protocol.Result{}
	done := true
	var problem *wire.Problem
	switch q.Kind {
	case protocol.QueryLocks:
		result, done = h.listLocks(call)
	case protocol.QueryKeys:
		result.Locks = h.Locks.LocksOf(q.Keys)
	case protocol.QuerySessions:
		result, done = h.listSessions(call)
	case protocol.QueryStats:
		result.Stats = new(h.Stats())
	case protocol.QuerySource:
		result.Reply, problem = h.takeReport(q.Source)
	case protocol.QuerySources:
		result.Sources = h.sources.list()
	case protocol.QueryOrders:
		result.CarriedOut = h.carryOut(q.Orders)
	case protocol.QueryFlushNotes:
		result.Notes = h.notes.Flush()
	default:
		problem = errUnknownQuery
	}
	if !done {
		return router.InProgress
	}
	h.Respond(call.Caller, result, problem)
	return router.Taken
}

// listSessions takes a listing one part further, and reports whether it is done.
// One that spans a view change has the later view's number, and so is asked again.
func (h *Home) listSessions(call *router.Call) (result *protocol.Result, done bool) {
	sessions, rest := h.Locks.Sessions(call.Query.Sessions)
	result = partOf(call)
	result.Sessions = append(result.Sessions, sessions...)
	if rest != nil {
		call.Query.Sessions = *rest
	}
	return result, rest == nil
}

// listLocks is listSessions for keys.
func (h *Home) listLocks(call *router.Call) (result *protocol.Result, done bool) {
	locks, rest := h.Locks.Locks(call.Query.Locks)
	result = partOf(call)
	result.Locks = append(result.Locks, locks...)
	if rest != nil {
		call.Query.Locks = *rest
	}
	return result, rest == nil
}

// partOf returns what a listing has found so far. From then on its query may be changed.
func partOf(call *router.Call) *protocol.Result {
	if call.Partial == nil {
		call.Partial, call.Query = &protocol.Result{}, new(*call.Query) // the original is its asker's
	}
	return call.Partial
}

// Respond answers a query through the outbox, so that what it shows is safe.
func (h *Home) Respond(to lockmgr.Caller, result *protocol.Result, problem *wire.Problem) {
	result.View = h.cluster.View()
	// An abort becomes an incident on this word, so a loss of power must not undo it.
	durable := len(result.CarriedOut) > 0
	h.Outbox.Answer(replica.Answer{To: to, Answer: wire.Answer{Problem: problem}, Result: result, Durable: durable})
}
