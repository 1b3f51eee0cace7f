package core

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// router holds the errands that are forwarded or parked.
type router struct {
	byCaller  map[lockmgr.Conn]map[uint64]*errand
	forwarded map[uint64]*errand

	parked         []*errand              // oldest first
	parkedSessions map[wire.SessionID]int // how many of them each session has
	retryDue       bool
}

func (r *router) init() {
	r.byCaller = map[lockmgr.Conn]map[uint64]*errand{}
	r.forwarded = map[uint64]*errand{}
	r.parkedSessions = map[wire.SessionID]int{}
}

func (r *router) remember(e *errand) {
	line := e.caller.Connection()
	if r.byCaller[line] == nil {
		r.byCaller[line] = map[uint64]*errand{}
	}
	r.byCaller[line][e.caller.ID] = e
}

func (r *router) forget(e *errand) {
	line := e.caller.Connection()
	if delete(r.byCaller[line], e.caller.ID); len(r.byCaller[line]) == 0 {
		delete(r.byCaller, line)
	}
}

// selected returns the forwarded errands that match, oldest first.
func (r *router) selected(match func(*errand) bool) []*errand {
	var found []*errand
	for _, e := range r.forwarded {
		if match(e) {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b *errand) int { return cmp.Compare(a.id, b.id) })
	return found
}

func (n *Node) forward(e *errand, to wire.NodeID) {
	kept := new(*e)
	kept.to, kept.id, kept.parkedAt = to, n.nextID(), 0
	n.router.forwarded[kept.id] = kept
	n.router.remember(kept)
	n.sendForward(to, Forward{
		ID: kept.id, Age: n.now.Sub(e.arrived), Call: e.call, Query: e.query,
		Relay: e.relayed && e.caller.Node == 0, AnyHome: e.anyHome,
	})
}

func (n *Node) sendForward(to wire.NodeID, forward Forward) {
	run := n.link(to).run(KindForwards, 0)
	run.Forwards = append(run.Forwards, forward)
}

// sendReturn may find the link gone. The caller's node then asks again.
func (n *Node) sendReturn(to wire.NodeID, ret Return) {
	if l := n.link(to); l != nil {
		run := l.run(KindReturns, 0)
		run.Returns = append(run.Returns, ret)
	}
}

// bounce tells a caller that this node is not the one to answer.
func (n *Node) bounce(caller lockmgr.Caller) {
	if caller.Node == 0 {
		n.refuse(caller)
		return
	}
	n.sendReturn(caller.Node, Return{Answer: wire.Answer{ID: caller.ID}, Bounced: true})
}

func (n *Node) onForwards(from wire.NodeID, forwards []Forward) {
	for i := range forwards {
		f := &forwards[i]
		caller := lockmgr.Caller{Node: from, ID: f.ID}
		if f.Hangup {
			n.hangup(caller, f.Call.Session)
			continue
		}
		n.route(&errand{caller: caller, call: f.Call, query: f.Query, relayed: f.Relay, anyHome: f.AnyHome, arrived: n.now.Add(-f.Age)})
	}
}

func (n *Node) onReturns(returns []Return) {
	for i := range returns {
		ret := &returns[i]
		e := n.router.forwarded[ret.Answer.ID]
		if e == nil {
			continue
		}
		n.router.unforward(e)
		switch {
		case !ret.Bounced:
			n.deliver(e.caller, &ret.Answer, ret.Result)
		case e.query != nil && e.query.Kind.isChore():
			n.refuse(e.caller) // the two disagree on who leads, and no Config settles that
		default:
			e.call.Flags |= wire.Repeated
			n.route(e)
		}
	}
}

func (r *router) unforward(e *errand) {
	delete(r.forwarded, e.id)
	r.forget(e)
	e.to = 0
}

// recall takes back the errands forwarded to nodes that will not answer them,
// to be routed again.
func (n *Node) recall(silent func(to wire.NodeID) bool) {
	recalled := n.router.selected(func(e *errand) bool { return silent(e.to) })
	later := n.router.parked
	n.router.parked = nil
	for _, e := range recalled {
		n.router.unforward(e)
		if !e.repeatable() {
			n.refuse(e.caller)
			continue
		}
		e.call.Flags |= wire.Repeated
		n.park(e)
	}
	n.router.parked = append(n.router.parked, later...)
	n.router.retryDue = true
}

// repeatable reports whether e can be sent again while the fate of its last copy
// is unknown. A relay's copy could land after the second had been answered, and
// a source's report would pass for a second look that confirms the first.
func (e *errand) repeatable() bool {
	relaying := e.relayed && e.caller.Node == 0
	return !relaying && (e.query == nil || e.query.Kind != QuerySource)
}

// drop forgets an errand whose caller has gone.
func (n *Node) drop(e *errand) {
	if e.to == 0 {
		e.dropped = true
		n.router.forget(e)
		return
	}
	n.sendForward(e.to, Forward{ID: e.id, Call: wire.Call{Session: e.call.Session}, Hangup: true})
	n.router.unforward(e)
}
