package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	envPrefix = "LOCKD_"
	// The keys of our annotations, on a command and on a flag.
	onlyShowsKey    = "only-shows"
	alternativesKey = "alternatives"
)

func envName(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// onlyShows marks a command that changes none of the user's locks, sessions or nodes.
func onlyShows(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{onlyShowsKey: ""}
	return cmd
}

// variablesOf tells which of a command's flags a variable can set.
//
// A variable that was exported for one command reaches all the others. So it may
// find a cluster, configure a node or choose what is shown, and nothing else.
// Any other flag, of any new command too, must be given on the command line.
func variablesOf(cmd *cobra.Command) func(flag string) bool {
	_, shows := cmd.Annotations[onlyShowsKey]
	ambient := new(cobra.Command)
	connectionFlags(ambient)
	jsonFlag(ambient)
	new(settings).addFlags(ambient.Flags())
	return func(flag string) bool { return shows || ambient.Flags().Lookup(flag) != nil }
}

// applyEnvironment sets, from its variable, each flag that the command line
// left alone. A variable that is not allowed is an error, since whoever set it
// may be counting on it. Only variables that are named for a flag are read, so
// those that Kubernetes derives from a service called lockd do no harm.
func applyEnvironment(flags *pflag.FlagSet, allowed func(flag string) bool) error {
	given := map[string]bool{"help": true}
	flags.Visit(func(flag *pflag.Flag) {
		given[flag.Name] = true
		for _, alternative := range flag.Annotations[alternativesKey] {
			given[alternative] = true
		}
	})
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := envName(flag.Name)
		value := strings.TrimSpace(os.Getenv(variable))
		if given[flag.Name] || value == "" {
			return
		}
		if !allowed(flag.Name) {
			errs = append(errs, fmt.Errorf("%[1]s is set, but this command takes --%[2]s only on the command line: give --%[2]s if you mean it, or else unset %[1]s", variable, flag.Name))
		} else if err := setFlag(flag, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(errs...)
}

// alternatives marks flags that answer the same question, so that one on the command
// line outranks the variables of them all.
func alternatives(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{alternativesKey: names}
	}
}
