package router

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

func (r *Router) forward(call *Call, to wire.NodeID) {
	call = r.keep(call)
	r.lastID++
	if call.forwardID == 0 && call.Caller.Node == 0 {
		call.ID = r.lastID // stays, so that a home knows a second copy from a second call
	}
	call.to, call.forwardID, call.postponedAt = to, r.lastID, 0
	r.forwarded[call.forwardID] = call
	r.sendForward(to, protocol.Forward{
		ID: call.forwardID, Age: r.cluster.Now.Sub(call.Arrived), Call: call.Call, Query: call.Query,
		Relay: call.leftToRelay(), AnyHome: call.AnyHome,
	})
}

func (c *Call) leftToRelay() bool { return c.relayed && c.Caller.Node == 0 }

func (r *Router) sendForward(to wire.NodeID, forward protocol.Forward) {
	m := r.cluster.Links.Extend(to, protocol.KindForwards, 0)
	m.Forwards = append(m.Forwards, forward)
}

// sendReturn may find the link gone. The caller's node then asks again.
func (r *Router) sendReturn(to wire.NodeID, ret protocol.Return) {
	if r.cluster.Links.Has(to) {
		m := r.cluster.Links.Extend(to, protocol.KindReturns, 0)
		m.Returns = append(m.Returns, ret)
	}
}

// Bounce tells a caller that this node is not the one to answer.
func (r *Router) Bounce(caller lockmgr.Caller) {
	if caller.Node == 0 {
		r.Refuse(caller)
		return
	}
	r.sendReturn(caller.Node, protocol.Return{Answer: wire.Answer{ID: caller.ID}, Bounced: true})
}

// Forwards routes the calls that a peer has forwarded.
func (r *Router) Forwards(from wire.NodeID, forwards []protocol.Forward) {
	for i := range forwards {
		f := &forwards[i]
		caller := lockmgr.Caller{Node: from, ID: f.ID}
		if f.Hangup {
			r.Hangup(caller, f.Call.Session)
			continue
		}
		r.current = Call{Caller: caller, Call: f.Call, Query: f.Query, Arrived: r.cluster.Now.Add(-f.Age), AnyHome: f.AnyHome, relayed: f.Relay}
		r.route(&r.current)
	}
}

// Returns takes the answers to calls that this node forwarded.
func (r *Router) Returns(returns []protocol.Return) {
	for i := range returns {
		ret := &returns[i]
		call := r.forwarded[ret.Answer.ID]
		if call == nil {
			continue
		}
		r.forget(call)
		switch {
		case !ret.Bounced:
			r.Deliver(call.Caller, &ret.Answer, ret.Result)
		case call.Query.IsAdmin():
			r.Refuse(call.Caller) // the two disagree on who leads, and no Config settles that
		default:
			call.Flags |= wire.Repeated
			r.route(call)
		}
	}
}

// Recall takes back the calls forwarded to nodes that will not answer them. They
// are routed again, ahead of those that were postponed since.
func (r *Router) Recall(silent func(to wire.NodeID) bool) {
	later := r.postponed.calls
	r.postponed.calls = nil
	for _, call := range sorted(r.forwarded, func(call *Call) bool { return silent(call.to) }) {
		r.forget(call)
		if !call.repeatable() {
			r.Refuse(call.Caller)
			continue
		}
		call.Flags |= wire.Repeated
		r.Postpone(call)
	}
	r.postponed.calls = append(r.postponed.calls, later...)
	r.Changed()
}

// repeatable reports whether a call can be sent again while the fate of its last
// copy is unknown. A relay's copy could land after the second had been answered. A
// source's report would pass for a second look that confirms the first.
func (c *Call) repeatable() bool {
	return !c.leftToRelay() && (c.Query == nil || c.Query.Kind != protocol.QuerySource)
}

// RefuseForwarded gives up on every forwarded call that needs a view.
func (r *Router) RefuseForwarded() {
	for _, call := range sorted(r.forwarded, func(call *Call) bool { return !call.Query.IsAdmin() }) {
		r.abandon(call)
		r.Refuse(call.Caller)
	}
}

// sorted returns the calls that match, in the order of their ids. nil matches all.
func sorted(byID map[uint64]*Call, match func(*Call) bool) (calls []*Call) {
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if match == nil || match(byID[id]) {
			calls = append(calls, byID[id])
		}
	}
	return calls
}
