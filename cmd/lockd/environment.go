package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const (
	envPrefix = "LOCKD_"
	// The keys of our annotations on a flag.
	weakensKey      = "weakens"
	alternativesKey = "alternatives"
)

func envName(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// weakensALock marks flags that can let two holders in at once, or end a hold early.
// They count only on the command line, since a variable that was exported for one
// command reaches all the others.
func weakensALock(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = flags.SetAnnotation(name, weakensKey, nil) // fails only if there is no such flag
	}
}

// applyEnvironment sets, from its variable, each flag that the command line left
// alone. It warns of a variable that would weaken a lock, and ignores it. Only
// variables that are named for a flag are read, so those that Kubernetes derives
// from a service called lockd do no harm.
func applyEnvironment(flags *pflag.FlagSet, warnings io.Writer) error {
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
		if _, weakens := flag.Annotations[weakensKey]; weakens {
			fmt.Fprintf(warnings, "lockd: ignoring %s, since a variable cannot weaken a lock; give --%s if you mean it\n", variable, flag.Name)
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
		_ = flags.SetAnnotation(name, alternativesKey, names) // fails only if there is no such flag
	}
}
