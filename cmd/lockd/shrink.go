package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newShrinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shrink --keep NODE,...",
		Short: "Take every node but these out of the cluster",
		Long: `Remove every node that --keep does not name, one at a time. Locks are kept.

Run it before you stop those nodes, while the cluster still has its majority.
The nodes to keep must be active. It can be run again.`,
		Example: "  lockd cluster shrink --keep n1,n2,n3",
		Args:    cobra.NoArgs,
	}
	var keep []string
	listVar(cmd.Flags(), &keep, "keep", "the names of the nodes that stay, as `NODE,...`")
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		if len(keep) == 0 {
			return usagef("name the nodes that stay with --keep; 'lockd status' lists them")
		}
		return shrink(ctx, c, keep, cmd.OutOrStdout())
	})
}

func shrink(ctx context.Context, c *client.Client, keep []string, out io.Writer) error {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	if cluster.NotReady != "" { // its list of nodes may be short
		return &exitError{exitUnreachable, fmt.Errorf("nothing was removed, since %s is not ready: %s", cluster.Self, cluster.NotReady)}
	}
	surplus := surplusNodes(cluster.Nodes, keep)
	if len(surplus) == 0 {
		_, err := fmt.Fprintln(out, "There is no other node.")
		return err
	}
	for _, name := range keep {
		if !slices.ContainsFunc(cluster.Nodes, func(n wire.Node) bool { return n.Name == name && n.Voter && n.State == "active" }) {
			return fmt.Errorf("nothing was removed, since no active voter is named %.80q; see 'lockd status'", name)
		}
	}
	for _, node := range surplus {
		if err := removeNode(ctx, c, node.ID, cluster.Nodes); err != nil {
			return err
		}
		fmt.Fprintf(out, "Removed node %s.\n", printable.Text(node.Name))
	}
	return nil
}

// surplusNodes lists those that are down first, since the majority needs the others until then.
func surplusNodes(nodes []wire.Node, keep []string) []wire.Node {
	var down, up []wire.Node
	for _, node := range nodes {
		switch {
		case slices.Contains(keep, node.Name):
		case node.State == core.Unreachable:
			down = append(down, node)
		default:
			up = append(up, node)
		}
	}
	return append(down, up...)
}
