package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/waitgraph"
)

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Take a consistent cut of the whole cluster",
		Long: `Take a consistent cut: every node's waits and contended holds, and the messages
in flight. Granting does not pause.

A terminal gets a summary. A file or pipe gets the whole cut as JSON, which
'lockd graph --from' analyses with no cluster; --json=false sends it the summary.`,
		Example: `  lockd snapshot
  lockd snapshot > cut.json && lockd graph --from cut.json`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		cut, err := takeCut(ctx, c)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *asJSON || !cmd.Flags().Changed("json") && !isTerminal(out) {
			return printJSON(out, cut)
		}
		var facts, nodes table
		facts.add("Snapshot:", fmt.Sprintf("%s, of view %d", cut.ID, cut.View))
		facts.add("Time:", timestamp(cut.Time))
		nodes.add("NODE", "CLOCK", "SESSIONS", "HOLDS", "WAITING", "DEFERRED", "IN FLIGHT", "SOURCES")
		for _, r := range cut.Reports {
			nodes.add(r.Name, r.Clock, r.Sessions, r.Holds, len(r.Waits), len(r.Deferred), len(r.InFlight), len(r.Sources))
		}
		return printTables(out, facts, nodes)
	})
}

func takeCut(ctx context.Context, c *client.Client) (*waitgraph.Cut, error) {
	encoded, err := c.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	cut := new(waitgraph.Cut)
	if err := json.Unmarshal(encoded, cut); err != nil {
		return nil, fmt.Errorf("reading the node's snapshot: %w", err)
	}
	return cut, nil
}
