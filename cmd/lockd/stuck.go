package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newStuckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stuck",
		Short: "List what is stuck now, and what to do about it",
		Long: `List the long waits that lockd does not end by itself:

  holder     a session has kept others waiting for the node's --stuck-after
  suspected  a cycle needs a wait that the program has not said is certain
  deadlock   a cycle has no wait that lockd can end`,
		Example: `  lockd stuck
  lockd stuck --json | jq '.stuck[] | select(.suspected)'`,
		Args: cobra.NoArgs,
	}
	owner := ownerFlag(cmd, "stuck sessions")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		stuck, err := c.Stuck(ctx)
		if err != nil {
			return err
		}
		stuck = slices.DeleteFunc(stuck, func(s wire.Stuck) bool { return *owner != "" && !s.HasOwner(*owner) })
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"stuck": stuck})
		}
		return printStuck(cmd.OutOrStdout(), stuck)
	})
}

// printStuck writes a row for each entry, and then explains each.
func printStuck(w io.Writer, stuck []wire.Stuck) error {
	if len(stuck) == 0 {
		_, err := fmt.Fprintln(w, "lockd sees nothing that is stuck.")
		return err
	}
	var t table
	t.add("KIND", "SESSION", "NAME", "NODE", "WAITERS", "WAITED", "KEYS", "OWNER")
	for _, s := range stuck {
		t.add(s.Kind, s.Session, s.Name, s.Node, s.Waiters, brief(s.Waited), strings.Join(s.Keys, ", "), s.Owner)
	}
	if err := t.print(w); err != nil {
		return err
	}
	return explainStuck(w, stuck)
}

func explainStuck(w io.Writer, stuck []wire.Stuck) error {
	for _, s := range stuck {
		fmt.Fprintf(w, "\n%s\n", printable.Text(s.Summary))
		if len(s.Cycle) == 0 {
			continue
		}
		var cure table
		cure.add("Cure:", s.Cure)
		fmt.Fprintln(w)
		if err := printTables(w, cycleTable(s.Cycle), codeTable(s.Cycle), cure); err != nil {
			return err
		}
	}
	return nil
}
