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
	"github.com/lockd/lockd/internal/daemon/findings"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newInversionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inversions",
		Short: "List the lock orders that could deadlock",
		Long: `List the inversions: kinds of key that some code takes in one order, and other
code in the opposite one. Each can deadlock, whether or not it has yet.`,
		Example: `  lockd inversions
  lockd inversions --json | jq -r '.inversions[].cure'
  lockd inversions dismiss i3   # it is mended, or it is harmless`,
		Args: cobra.NoArgs,
	}
	cmd.AddCommand(newDismissCommand())
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		inversions, err := c.Inversions(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"inversions": inversions})
		}
		return printInversions(cmd.OutOrStdout(), inversions)
	})
}

func newDismissCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dismiss ID...",
		Short: "Dismiss inversions that are mended or harmless",
		Long: `Dismiss inversions. One stays dismissed however often the same code runs, and comes
back if other code takes the order that departs. It needs an operator's token.`,
		Example: "  lockd inversions dismiss i3",
		Args:    cobra.MinimumNArgs(1),
	}
	return withClient(cmd, func(ctx context.Context, c *client.Client, ids []string) error {
		for _, id := range ids {
			if err := c.DismissInversion(ctx, id); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Dismissed inversion %s.\n", printable.Text(id))
		}
		return nil
	})
}

// printInversions writes a row for each, and then explains each.
func printInversions(w io.Writer, inversions []wire.Inversion) error {
	if len(inversions) == 0 {
		_, err := fmt.Fprintln(w, "lockd knows of no inversion.")
		return err
	}
	var t table
	t.add("ID", "COUNT", "LAST SEEN", "KINDS", "LINE TO CHANGE")
	for _, inversion := range inversions {
		var kinds []string
		line := ""
		for _, side := range inversion.Sides {
			kinds, line = append(kinds, side.HeldKind), side.Line
		}
		t.add(inversion.ID, inversion.Count, timestamp(inversion.LastSeen), strings.Join(slices.Compact(kinds), ", "), line)
	}
	err := t.print(w)
	for _, inversion := range inversions {
		fmt.Fprint(w, "\n", findings.Explain(&inversion))
	}
	return err
}
