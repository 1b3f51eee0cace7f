// Package router takes each call to the node that can answer it, and each answer
// back to its caller.
//
// A session's id has an origin, and the active view says on which member each
// origin's sessions live. A child is opened where its parent lives. A call for this node is performed. One for another is
// forwarded. One that can be neither, because the view is changing, is postponed
// until it can, or until it is refused.
package router

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// ErrUnavailable answers a call whose outcome this node cannot tell.
var ErrUnavailable = wire.Problemf(wire.CodeUnavailable,
	"this node has no active view of the cluster just now, so the outcome is unknown; repeat the call, on another node if there is one")

// Router routes one node's calls.
type Router struct {
	cluster *cluster.State
	timing  *cluster.Timing
	local   Local

	byCaller  map[lockmgr.Conn]map[uint64]*Call // all that are forwarded or postponed
	forwarded map[uint64]*Call
	postponed postponed
	lastID    uint64
	current   Call // so that a call that is performed at once needs no memory
}

// Local is the rest of the node.
type Local interface {
	// Perform makes a call here. It must not keep the pointer.
	Perform(*Call) Outcome
	// Hangup and Disconnect tell that the callers of performed calls have gone.
	Hangup(session wire.SessionID, caller lockmgr.Caller)
	Disconnect(lockmgr.Conn)
	// Answer ends a call that was made at this node.
	Answer(conn uint64, answer *wire.Answer, result *protocol.Result)
}

// Outcome is what became of a call that was to be performed.
type Outcome uint8

// The outcomes.
const (
	Taken      Outcome = iota // its answer will be given to Deliver
	NotYet                    // it is to be performed again when something has changed
	InProgress                // it is to be performed again once other inputs have had a turn
)

// Call is a call or a query on its way to the node that can answer it.
type Call struct {
	Caller lockmgr.Caller
	wire.Call
	Query   *protocol.Query  // nil for a call on a session
	Partial *protocol.Result // what a listing has found so far
	Arrived wire.Instant     // at its first node

	// AnyHome is set if the call opens a session and left the origin to its first
	// node, which may choose again if that origin retires.
	AnyHome bool
	// relayed is set if its first node is no member and has no link to the home,
	// and so has left it to a member to pass on.
	relayed bool

	to          wire.NodeID // where it was forwarded, or 0
	forwardID   uint64
	postponedAt wire.Instant
	abandoned   bool // its caller has gone
}

// New returns a Router that postpones calls of at most maxBytes in all.
func New(c *cluster.State, timing *cluster.Timing, local Local, maxBytes int64) *Router {
	return &Router{
		cluster: c, timing: timing, local: local,
		byCaller: map[lockmgr.Conn]map[uint64]*Call{}, forwarded: map[uint64]*Call{},
		postponed: postponed{sessions: map[wire.SessionID]bool{}, maxBytes: maxBytes},
		// Ids that peers echo must differ from those of this node's last process.
		lastID: c.Boot >> 2,
	}
}

// Call routes a call that was made at this node.
func (r *Router) Call(conn uint64, call *wire.Call) {
	r.current = Call{
		Caller: lockmgr.Caller{Conn: conn, ID: call.ID}, Call: *call, Arrived: r.cluster.Now,
		AnyHome: call.Open != nil && call.Session.Origin == 0,
	}
	r.route(&r.current)
}

// Ask routes a query that was put at this node.
func (r *Router) Ask(conn, id uint64, query *protocol.Query) {
	r.route(&Call{Caller: lockmgr.Caller{Conn: conn, ID: id}, Query: query, Arrived: r.cluster.Now})
}

func (r *Router) route(call *Call) {
	if r.postponed.hasSessionOf(call) {
		r.Postpone(call) // calls on one session keep their order
		return
	}
	fromPeer := call.Caller.Node != 0
	switch to := r.destination(call); {
	case to == 0:
		r.Postpone(call)
	case fromPeer && call.AnyHome && r.cluster.HomeOf(call.Session.Origin) == nil:
		r.Bounce(call.Caller) // the origin has retired, and its first node must choose another
	case to == r.cluster.ID:
		r.perform(call)
	case fromPeer && !call.relayed:
		r.Bounce(call.Caller) // its first node may send it again, and must know of every copy
	default:
		r.forward(call, to)
	}
}

// destination returns the node that can answer a call, or 0 if none can just now.
func (r *Router) destination(call *Call) wire.NodeID {
	c := r.cluster
	if call.Query.IsAdmin() {
		if leader := c.Standing.Leader; c.Links.Statuses[leader] != nil && (leader != c.ID || c.Standing.Leading) {
			return leader
		}
		return 0
	}
	if c.Changing() {
		return 0
	}
	home := r.homeOf(call)
	if call.Caller.Node == 0 {
		call.relayed = home != nil && !c.Reaches(home)
		if call.relayed {
			home = c.Nearest()
		}
	}
	if home == nil || !c.Reaches(home) {
		return 0
	}
	return home.ID
}

// homeOf picks a member of the active view. What belongs to no member goes to
// any, which says so only once its backups confirm that the view still stands.
func (r *Router) homeOf(call *Call) (home *ledger.Member) {
	c := r.cluster
	switch {
	case call.Query == nil && call.Open != nil && call.Open.HasParent():
		home = r.homeOfChild(call)
	case call.Query == nil:
		home = c.HomeOf(call.Session.Origin)
	case call.Query.Kind == protocol.QuerySource:
		home = c.HomeOfSource(call.Query.Source.Name)
	default:
		home = c.Config.Active.Member(call.Query.To)
	}
	if home != nil {
		return home
	}
	home = c.Nearest()
	if home != nil && call.AnyHome && call.Caller.Node == 0 {
		call.Session.Origin = home.Origin
	}
	return home
}

// homeOfChild returns the parent's home, or if the parent's origin has retired, the
// home of the child, which may have outlived it.
func (r *Router) homeOfChild(call *Call) *ledger.Member {
	own, home := r.cluster.HomeOf(call.Session.Origin), r.cluster.HomeOf(call.Open.Parent.Origin)
	if home == nil {
		return own
	}
	if own == nil && call.AnyHome && call.Caller.Node == 0 {
		call.Session.Origin = home.Origin
	}
	return home
}

func (r *Router) perform(call *Call) {
	switch r.local.Perform(call) {
	case NotYet:
		r.Postpone(call)
	case InProgress:
		call.postponedAt = 0
		r.Postpone(call)
		r.Changed()
	}
}

// Deliver sends an answer to whoever is waiting for it.
func (r *Router) Deliver(to lockmgr.Caller, answer *wire.Answer, result *protocol.Result) {
	answer.ID = to.ID
	if to.Node != 0 {
		r.sendReturn(to.Node, protocol.Return{Answer: *answer, Result: result})
	} else {
		r.local.Answer(to.Conn, answer, result)
	}
}

// Refuse tells a caller that its call may or may not have been made.
func (r *Router) Refuse(caller lockmgr.Caller) {
	r.Deliver(caller, &wire.Answer{Problem: ErrUnavailable}, nil)
}

// Hangup tells that one caller has gone. It returns its call's session, with the
// origin that this node chose if the call left that open.
func (r *Router) Hangup(caller lockmgr.Caller, session wire.SessionID) wire.SessionID {
	if call := r.byCaller[caller.Connection()][caller.ID]; call != nil {
		r.abandon(call)
		return call.Session
	}
	if session.Origin == 0 {
		session.Origin = r.cluster.Origin()
	}
	r.local.Hangup(session, caller)
	return session
}

// Disconnect is Hangup for every caller on a connection.
func (r *Router) Disconnect(conn lockmgr.Conn) {
	for _, call := range sorted(r.byCaller[conn], nil) {
		r.abandon(call)
	}
	r.local.Disconnect(conn)
}

// copyOf returns a call that outlasts the input that brought it.
func (r *Router) copyOf(call *Call) *Call {
	if call == &r.current {
		return new(*call)
	}
	return call
}

// keep is copyOf for a call that its caller may hang up on.
func (r *Router) keep(call *Call) *Call {
	call = r.copyOf(call)
	conn := call.Caller.Connection()
	if r.byCaller[conn] == nil {
		r.byCaller[conn] = map[uint64]*Call{}
	}
	r.byCaller[conn][call.Caller.ID] = call
	return call
}

// forget undoes keep and forward.
func (r *Router) forget(call *Call) {
	conn := call.Caller.Connection()
	delete(r.byCaller[conn], call.Caller.ID)
	if len(r.byCaller[conn]) == 0 {
		delete(r.byCaller, conn)
	}
	if call.to != 0 {
		delete(r.forwarded, call.forwardID)
		call.to = 0
	}
}

// abandon ends a kept call without an answer.
func (r *Router) abandon(call *Call) {
	if call.to != 0 {
		r.sendForward(call.to, protocol.Forward{ID: call.forwardID, Call: wire.Call{Session: call.Session}, Hangup: true})
	}
	call.abandoned = true
	r.forget(call)
}
