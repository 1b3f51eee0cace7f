package core

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
)

// errand is a call or a query on its way to the node that can answer it.
type errand struct {
	caller  lockmgr.Caller
	call    wire.Call
	query   *Query  // nil for a call
	partial *Result // what a listing has found so far
	arrived wire.Instant

	// anyHome is set if the call opens a session and left the origin to its first
	// node, which may choose again if that origin retires.
	anyHome bool
	// relayed is set if its first node is no member and has no link to the home,
	// and so has left it to a member to pass on.
	relayed bool

	to       wire.NodeID // where it was forwarded, or 0
	id       uint64      // of that Forward
	parkedAt wire.Instant
	dropped  bool // its caller has gone
}

// detectorPort is the port of the detector's own queries. Clients' are greater.
const detectorPort = 0

// Call makes a validated call for a client on a port. It is answered in an
// Output, exactly once, unless it is hung up on.
func (n *Node) Call(port uint64, call *wire.Call) {
	n.route(&errand{
		caller: lockmgr.Caller{Conn: port, ID: call.ID}, call: *call, arrived: n.now,
		anyHome: call.Open != nil && call.Session.Origin == 0,
	})
}

// Ask puts a query, which is answered as a call is.
func (n *Node) Ask(port, id uint64, query *Query) {
	n.route(&errand{caller: lockmgr.Caller{Conn: port, ID: id}, query: query, arrived: n.now})
}

// route does an errand here, forwards it, or parks it until one of those is
// possible. It keeps a copy of e, never e itself.
func (n *Node) route(e *errand) {
	if n.router.behindParked(e) {
		n.park(e)
		return
	}
	switch to := n.destination(e); {
	case to == 0:
		n.park(e)
	case e.anyHome && e.caller.Node != 0 && n.view.homes[e.call.Session.Origin] == nil:
		n.bounce(e.caller) // the origin has retired, and its first node must choose another
	case to == n.ID:
		n.perform(e)
	case e.caller.Node != 0 && !e.relayed:
		// Its first node may send it again, and must know of every copy.
		n.bounce(e.caller)
	default:
		n.forward(e, to)
	}
}

// destination returns the node that can answer e, or 0 if none can just now.
func (n *Node) destination(e *errand) wire.NodeID {
	if e.query != nil && e.query.Kind.isChore() {
		if leader := n.standing.Leader; n.statusOf(leader) != nil && (leader != n.ID || n.standing.Leading) {
			return leader
		}
		return 0
	}
	if n.config.Next != nil || n.view.self != nil && !n.view.serving {
		return 0
	}
	home := n.homeOf(e)
	if e.caller.Node == 0 {
		if e.relayed = home != nil && !n.reaches(home); e.relayed {
			home = n.nearestMember()
		}
	}
	if home == nil || !n.reaches(home) {
		return 0
	}
	return home.ID
}

// homeOf picks a member of the active view. What belongs to no member goes to
// any, which says so only once its backups confirm that the view still stands.
func (n *Node) homeOf(e *errand) *ledger.Member {
	active := &n.config.Active
	var home *ledger.Member
	switch {
	case len(active.Members) == 0:
		return nil
	case e.query == nil:
		home = n.view.homes[e.call.Session.Origin]
	case e.query.Kind == QuerySource:
		home = sourceHome(active, e.query.Source.Name)
	default:
		home = active.Member(e.query.To)
	}
	if home == nil {
		if home = n.nearestMember(); home != nil && e.anyHome && e.caller.Node == 0 {
			e.call.Session.Origin = home.Origin
		}
	}
	return home
}

// nearestMember returns this node if it is a member, or else one that it reaches.
func (n *Node) nearestMember() *ledger.Member {
	if n.view.self != nil {
		return n.view.self
	}
	members := n.config.Active.Members
	if i := slices.IndexFunc(members, func(m ledger.Member) bool { return n.reaches(&m) }); i >= 0 {
		return &members[i]
	}
	return nil
}

// Origin returns the origin for sessions opened through this node, or 0.
func (n *Node) Origin() wire.Origin {
	if m := n.nearestMember(); m != nil {
		return m.Origin
	}
	return 0
}

func (n *Node) perform(e *errand) {
	if e.query != nil {
		n.answerQuery(e)
		return
	}
	call := &e.call
	if call.Open != nil && !n.mayOpen(e) {
		call.Open = nil
	}
	if call.Open != nil && !n.allowsTTL(call.Open.TTL) {
		n.park(e)
		return
	}
	if e.anyHome {
		// An earlier sending may have opened it, but no client has heard of that.
		n.locks.ForgetExpiry(call.Session)
	}
	n.locks.Call(e.caller, call, e.arrived)
}

// mayOpen reports whether e may open its session, if that does not exist.
//
// A late copy of an opening call must not bring back a session that has expired:
// its client would renew it, and go on counting on holds that it has lost. Only
// the process that gave out an origin remembers which of its sessions those are.
// A call that left the origin to a node has no other copy.
func (n *Node) mayOpen(e *errand) bool {
	origin := e.call.Session.Origin
	return origin == n.view.self.Origin || e.anyHome && n.view.homes[origin] != nil
}

// deliver sends an answer to whoever is waiting for it.
func (n *Node) deliver(to lockmgr.Caller, answer *wire.Answer, result *Result) {
	answer.ID = to.ID
	switch {
	case to.Node != 0:
		n.sendReturn(to.Node, Return{Answer: *answer, Result: result})
	case to.Conn == detectorPort:
		n.detector.onResult(n, to.ID, result)
	default:
		n.out.Answers = append(n.out.Answers, Answer{to.Conn, *answer, result})
	}
}

// Hangup tells that the caller of one call has gone. It returns the call's
// session, with the origin that the node chose if the call left that open.
func (n *Node) Hangup(port, id uint64, session wire.SessionID) wire.SessionID {
	return n.hangup(lockmgr.Caller{Conn: port, ID: id}, session)
}

func (n *Node) hangup(caller lockmgr.Caller, session wire.SessionID) wire.SessionID {
	if e := n.router.byCaller[caller.Connection()][caller.ID]; e != nil {
		n.drop(e)
		return e.call.Session
	}
	if session.Origin == 0 {
		session.Origin = n.Origin()
	}
	n.locks.Hangup(session, caller)
	return session
}

// ClosePort hangs up on every call of a port.
func (n *Node) ClosePort(port uint64) { n.disconnect(lockmgr.Conn{ID: port}) }

func (n *Node) disconnect(line lockmgr.Conn) {
	errands := n.router.byCaller[line]
	for _, id := range slices.Sorted(maps.Keys(errands)) {
		n.drop(errands[id])
	}
	n.locks.Disconnect(line)
}
