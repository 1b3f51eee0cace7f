package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

// clusterStatus is the answer of /v1/cluster, with each member's figures.
type clusterStatus struct {
	wire.Cluster
	Stats []wire.Stats `json:"stats"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, the view and the detector",
		Long:  "Show the nodes, the view and the detector. Exits 69 if no view is active.",
		Example: `  lockd status
  lockd status --addr https://n1.example.com:7400 --json | jq -r .detector`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		status, err := fetchStatus(ctx, c)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), status)
		} else {
			err = status.print(cmd.OutOrStdout())
		}
		if err == nil && !status.Active {
			why := cmp.Or(status.NotReady, "the view is changing; ask again in a moment")
			return &exitError{exitUnreachable, fmt.Errorf("no view is active, so nothing is granted (%s)", why)}
		}
		return err
	})
}

func fetchStatus(ctx context.Context, c *client.Client) (clusterStatus, error) {
	cluster, err := c.Cluster(ctx)
	status := clusterStatus{cluster, []wire.Stats{}}
	if err != nil || !cluster.Active {
		return status, err
	}
	// Status matters most during a failure, so it goes on without the figures.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stats, _ := c.Stats(ctx)
	status.Stats = append(status.Stats, stats...)
	return status, nil
}

func (s clusterStatus) print(w io.Writer) error {
	var facts, nodes table
	state := "active"
	if !s.Active {
		state = "not active"
	}
	facts.add("View:", fmt.Sprintf("%d, %s", s.View, state))
	if s.Reason != "" {
		facts.add("Last change:", s.Reason)
	}
	facts.add("Detector:", s.Detector)
	facts.add("Answered by:", s.Self)
	if s.Grace > 0 {
		facts.add("Grace:", fmt.Sprintf("nothing is granted for another %v; see 'lockd cluster end-grace --help'", brief(s.Grace)))
	}

	figures := make(map[string][]any)
	for _, stats := range s.Stats {
		figures[stats.Node] = []any{stats.Sessions, stats.Holds, stats.Waiting, stats.Grants, stats.Victims}
	}
	nodes.add("NODE", "ID", "STATE", "VOTER", "URL", "SESSIONS", "HOLDS", "WAITING", "GRANTS", "VICTIMS")
	for _, node := range s.Nodes {
		voter, counts := "no", figures[node.Name]
		if node.Voter {
			voter = "yes"
		}
		if counts == nil {
			counts = []any{"", "", "", "", ""}
		}
		nodes.add(append([]any{node.Name, node.ID, node.State, voter, node.URL}, counts...)...)
	}
	return printTables(w, facts, nodes)
}
