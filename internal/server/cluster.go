package server

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/ledger"
)

// Cluster returns what this node knows of the cluster, without asking any other.
func (n *Node) Cluster() wire.Cluster {
	known := n.cluster.Nodes()
	n.mu.Lock()
	defer n.mu.Unlock()
	active := n.core.Config().Active
	cluster := wire.Cluster{
		View: active.Number, Active: n.core.Working(), Self: n.core.Name, Reason: active.Reason,
		Grace: n.core.GraceLeft(), Nodes: make([]wire.Node, len(known)),
	}
	if problem := n.core.Ready(); problem != nil {
		cluster.NotReady = problem.Detail
	}
	for i, node := range known {
		cluster.Nodes[i] = wire.Node{ID: node.ID.String(), Name: node.Name, URL: node.URL, State: n.core.NodeState(node.ID), Voter: node.Voter}
		if node.ID == n.core.Leader() {
			cluster.Detector = node.Name
		}
	}
	slices.SortFunc(cluster.Nodes, func(a, b wire.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return cluster
}

// Ready returns nil if the node can grant, or else why not.
func (n *Node) Ready() error {
	if problem := read(n, n.core.Ready); problem != nil {
		return problem
	}
	return nil
}

// Remove takes a node, by name or id, out of the cluster for good.
func (n *Node) Remove(ctx context.Context, node string) error {
	id, problem := n.resolve(strings.TrimSpace(node))
	if problem != nil {
		return problem
	}
	_, err := n.ask(ctx, core.Query{Kind: core.QueryRemove, Node: id})
	return err
}

// resolve finds the node to remove. A wiped node comes back under its old name,
// and then the name means the old one, which is not there.
func (n *Node) resolve(node string) (wire.NodeID, *wire.Problem) {
	var named, absent []wire.NodeID
	for _, known := range n.cluster.Nodes() {
		if known.Name != node && !strings.EqualFold(known.ID.String(), node) {
			continue
		}
		named = append(named, known.ID)
		if read(n, func() string { return n.core.NodeState(known.ID) }) == core.Unreachable {
			absent = append(absent, known.ID)
		}
	}
	switch {
	case len(named) == 0:
		return 0, wire.Problemf(wire.CodeNotFound, "no node has the name or id %.80q; lockd status lists them", node)
	case len(named) == 1:
		return named[0], nil
	case len(absent) == 1:
		return absent[0], nil
	}
	return 0, wire.Invalid("node", "%d nodes are named %.80q; give one of the ids %v", len(named), node, named)
}

// EndGrace lets grants go on although lost sessions' leases may not have run out.
func (n *Node) EndGrace(ctx context.Context) error {
	_, err := n.ask(ctx, core.Query{Kind: core.QueryEndGrace})
	return err
}

// doChore does, on the leader, what an operator asked of any node.
func (n *Node) doChore(query *core.Query) *wire.Problem {
	var err error
	if query.Kind == core.QueryEndGrace {
		err = n.commit(entry{Command: ledger.Command{EndGrace: &ledger.EndGrace{GraceView: n.machine.current().Config.GraceView}}})
	} else if problem := read(n, func() *wire.Problem { return n.core.CanRemove(query.Node) }); problem != nil {
		return problem
	} else {
		err = n.cluster.Remove(query.Node)
	}
	if err != nil {
		return wire.Problemf(wire.CodeUnavailable, "the change may not have been made (%v); look at lockd status, and try again", err)
	}
	n.step(func() { n.core.Concluded(0, n.machine.current()) })
	return nil
}
