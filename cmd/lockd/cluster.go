package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Remove a node, or end a grace period",
		Example: "  lockd cluster remove n3\n  lockd cluster end-grace",
		Args:    subcommandsOnly,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRemoveCommand(), newEndGraceCommand())
	return cmd
}

func newRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster for good",
		Long: `Take a node out of the cluster for good, by its name or id. It no longer counts
as a voter, and the copies of sessions that it kept count as gone.

A node that is only restarting needs nothing: it rejoins by itself.`,
		Example: "  lockd cluster remove n3",
		Args:    oneArg("a node's name or id, from 'lockd status'"),
	}
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.RemoveNode(ctx, args[0]); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "Removed node %s.\n", printable.Text(args[0]))
		return err
	})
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
