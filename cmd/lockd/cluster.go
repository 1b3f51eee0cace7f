package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/printable"
	"github.com/lockd/lockd/internal/server"
)

func newClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Remove nodes, end a grace period, or recover from a lost majority",
		Example: "  lockd cluster remove n3\n  lockd cluster end-grace",
		Args:    subcommandsOnly,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRemoveCommand(), newShrinkCommand(), newEndGraceCommand(), newRecoverCommand())
	return cmd
}

func newRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node out of the cluster for good, by its name or id. It no longer counts
as a voter, and the copies of sessions that it kept count as gone.

A node that is only restarting needs nothing: it rejoins by itself. One that
comes back empty under its old name takes its own place.`,
		Example: "  lockd cluster remove n3",
		Args:    oneArg("a node's name or id, from 'lockd status'"),
	}
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		cluster, err := c.Cluster(ctx)
		if err != nil {
			return err
		}
		if err := removeNode(ctx, c, strings.TrimSpace(args[0]), cluster.Nodes); err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Removed node %s.\n", printable.Text(args[0]))
		return err
	})
}

// removeNode takes a name or an id, and the nodes that there were before. A call that
// was repeated may find one of those gone, and then it has worked.
func removeNode(ctx context.Context, c *client.Client, node string, before []wire.Node) error {
	err := c.RemoveNode(ctx, node)
	problem, _ := errors.AsType[*wire.Problem](err)
	wasThere := slices.ContainsFunc(before, func(n wire.Node) bool { return n.Name == node || strings.EqualFold(n.ID, node) })
	if wasThere && problem != nil && problem.Code == wire.CodeNotFound {
		return nil
	}
	return err
}

func newEndGraceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end-grace",
		Short: "Grant again now, after sessions were lost",
		Long: `When every copy of some sessions is gone, lockd grants nothing until the longest
lease that they could have has run out. This ends that wait.

Do it only when the clients of those sessions are known to have stopped: one
that has not may still be working under a lock that lockd will grant again.`,
		Example: "  lockd cluster end-grace",
		Args:    cobra.NoArgs,
	}
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		if err := c.EndGrace(ctx); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "No grace period is left.")
		return err
	})
}

func newRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover --data-dir DIR --majority-is-gone",
		Short: "Carry on from one node, after a majority is lost for good",
		Long: `Make one stopped node the only voter of its cluster. Run it on that node's
machine, as the user that runs the node, and on one node only. Then start the
node. Empty nodes join it, and so do nodes with data of the old cluster, which
set that aside.

The deadlock history is kept, and fences go on rising. All sessions are lost,
so there is a grace period.

Make sure first that the lost nodes are stopped. If a majority of them runs and
cannot reach this node, two clusters grant the same locks.`,
		Example: "  lockd cluster recover --data-dir /var/lib/lockd --majority-is-gone",
		Args:    cobra.NoArgs,
	}
	dir := cmd.Flags().String("data-dir", "", "the surviving node's data `DIR`")
	confirmed := cmd.Flags().Bool("majority-is-gone", false, "confirm that a majority of the voters is stopped, and will not be back")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *dir == "" {
			return usagef("give the surviving node's --data-dir; its log has it, on the line that says \"serving\"")
		}
		if !*confirmed {
			return usagef("this gives up every session and every other voter; if a majority is stopped and will not be back, add --majority-is-gone")
		}
		if err := server.Recover(*dir); err != nil {
			return err
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "Recovered. Start this node, and then the others, with --join naming it.")
		return err
	}
	return cmd
}
