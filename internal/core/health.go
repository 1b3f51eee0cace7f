package core

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
)

// readyThrough is how long a view change can take without the node ceasing to be
// ready. Calls wait that out, and a load balancer should too.
const readyThrough = wire.Duration(time.Second)

// Config returns the latest Config that the node knows.
func (n *Node) Config() ledger.Config { return n.config }

// Leader returns the node that Raft last named as leader, or 0.
func (n *Node) Leader() wire.NodeID { return n.standing.Leader }

// Serving reports whether the node is a member of an active, unbroken view.
func (n *Node) Serving() bool { return n.view.serving }

// GraceLeft returns for how much longer nothing will be granted, or 0.
func (n *Node) GraceLeft() wire.Duration {
	if n.config.Grace == 0 {
		return 0
	}
	return max(n.view.graceEnds.Sub(n.now), wire.Duration(time.Millisecond))
}

// Ready returns nil if the node can grant, or else why not.
func (n *Node) Ready() *wire.Problem {
	why := ""
	switch {
	case n.status.Leaving:
		why = "this node is leaving"
	case n.status.Sick:
		why = "this node cannot write its journal; its log says why"
	case n.view.self == nil || !n.view.serving && n.now.Sub(n.view.stalledSince) >= readyThrough:
		why = "this node is in no active view: " + n.whyNoView()
	case n.config.Grace > 0:
		why = "sessions were lost, so nothing is granted for another " +
			n.GraceLeft().Std().Round(time.Second).String() + ", until their leases have run out; lockd cluster end-grace ends this"
	default:
		return nil
	}
	return wire.Problemf(wire.CodeUnavailable, "%s", why)
}

func (n *Node) whyNoView() string {
	if len(n.standing.Voters) == 0 {
		return "it has not found a cluster yet"
	}
	if _, obstacle := n.draftView(); obstacle != "" {
		return obstacle
	}
	if n.standing.Leader == 0 {
		return "no leader is elected"
	}
	return "it is waiting to be admitted"
}

// CanRemove returns nil if the voters that would be left without id could still
// make a view, or else why not.
func (n *Node) CanRemove(id wire.NodeID) *wire.Problem {
	isID := func(other wire.NodeID) bool { return other == id }
	voters := slices.DeleteFunc(slices.Clone(n.standing.Voters), isID)
	if up := len(slices.DeleteFunc(n.bySeniority(), isID)); up <= len(voters)/2 {
		return wire.Invalid("node", "without it only %d of %d voters would be running, which is no majority; remove the nodes that are down first", up, len(voters))
	}
	return nil
}

// Unreachable is the state of a node that this one has no link to.
const Unreachable = "unreachable"

// NodeState returns what a node is doing, as far as this one can tell.
func (n *Node) NodeState(id wire.NodeID) string {
	switch s := n.statusOf(id); {
	case s == nil:
		return Unreachable
	case s.Leaving:
		return "leaving"
	case n.config.Active.Has(id, s.Boot):
		return "active"
	}
	return "joining"
}

// HandedOver reports, after Leave, whether there is nothing more to wait for:
// the cluster has gone on without this node, or cannot.
func (n *Node) HandedOver() bool {
	if !n.config.Active.Has(n.ID, n.Boot) && !n.config.Latest().Has(n.ID, n.Boot) && !n.standing.Leading {
		return true
	}
	staying := 0
	for _, id := range n.bySeniority() {
		if s := n.statusOf(id); !s.Leaving && !s.Sick {
			staying++
		}
	}
	return staying <= len(n.standing.Voters)/2
}

// Locks returns this node's own holders and waiters of the keys, as they are this
// instant, whether or not the journal behind them is safe. Clients use Ask.
func (n *Node) Locks(keys []string) []wire.Lock { return n.locks.LocksOf(keys) }
