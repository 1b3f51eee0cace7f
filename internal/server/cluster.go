package server

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Cluster returns what this node knows of the cluster, without asking any other.
func (n *Node) Cluster() wire.Cluster {
	known := n.tasks.cluster.Nodes()
	cluster := health(n, func(h core.Health) wire.Cluster {
		state := n.driver.core.Cluster()
		cluster := wire.Cluster{
			View: state.View(), Active: state.Working(), Self: n.name, Reason: state.Config.Active.Reason,
			Grace: h.GraceLeft(), NotReady: h.NotReady(), Nodes: make([]wire.Node, len(known)),
		}
		for i, node := range known {
			cluster.Nodes[i] = wire.Node{ID: node.ID.String(), Name: node.Name, URL: node.URL, State: h.StateOf(node.ID), Voter: node.Voter}
			if node.ID == state.Standing.Leader {
				cluster.Detector = node.Name
			}
		}
		return cluster
	})
	slices.SortFunc(cluster.Nodes, func(a, b wire.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return cluster
}

// Remove takes a node, by name or id, out of the cluster for good.
func (n *Node) Remove(ctx context.Context, node string) error {
	id, problem := n.resolve(strings.TrimSpace(node))
	if problem != nil {
		return problem
	}
	_, err := n.ask(ctx, protocol.Query{Kind: protocol.QueryRemove, Node: id})
	return err
}

// resolve finds the node to remove. A wiped node comes back under its old name,
// and then the name means the old one, which is not there.
func (n *Node) resolve(node string) (wire.NodeID, *wire.Problem) {
	var named, absent []wire.NodeID
	for _, known := range n.tasks.cluster.Nodes() {
		if known.Name != node && !strings.EqualFold(known.ID.String(), node) {
			continue
		}
		named = append(named, known.ID)
		if health(n, func(h core.Health) string { return h.StateOf(known.ID) }) == core.Unreachable {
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
	_, err := n.ask(ctx, protocol.Query{Kind: protocol.QueryEndGrace})
	return err
}
