package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// oneArg accepts exactly one argument, and says what it should be.
func oneArg(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one argument: %s", what)
		}
		return nil
	}
}

// subcommandsOnly refuses a word that is no subcommand, which cobra does by
// itself only at the root.
func subcommandsOnly(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	err := fmt.Errorf("unknown command %.40q for %q", args[0], cmd.CommandPath())
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("%w; did you mean %s?", err, near[0])
	}
	return err
}
