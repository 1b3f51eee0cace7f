package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newSourcesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sources",
		Short: "List the databases and other systems that report their waits",
		Long: `List the systems outside lockd that report their waits: when each last did, and
what it cannot see. One that has stopped is listed as silent for a day.`,
		Example: `  lockd sources
  lockd sources --json | jq '.sources[] | select(.silent)'`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		sources, err := c.Sources(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"sources": sources})
		}
		return printSources(cmd.OutOrStdout(), sources)
	})
}

func printSources(w io.Writer, sources []wire.Source) error {
	if len(sources) == 0 {
		_, err := fmt.Fprintln(w, "No source reports to lockd. 'lockd watch-postgres' and 'lockd watch-mysql' start one.")
		return err
	}
	var t table
	t.add("SOURCE", "SYSTEM", "STATE", "LAST REPORT", "WAITS", "CANCELS")
	for _, s := range sources {
		state := "reporting"
		if s.Silent {
			state = "silent"
		}
		t.add(s.Name, s.System, state, fmt.Sprint(age(s.LastReport), " ago"), s.Waits, yesIf(s.CanCancel))
	}
	if err := t.print(w); err != nil {
		return err
	}
	for _, s := range sources {
		if len(s.CannotSee) > 0 {
			fmt.Fprintf(w, "\n%s cannot see:\n", printable.Text(s.Name))
		}
		for _, text := range s.CannotSee {
			fmt.Fprintf(w, "  - %s\n", printable.Text(text))
		}
	}
	return nil
}
