package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// A new flag of a command that acts on locks must be put in one list or the other.
func TestNoVariableWeakensALock(t *testing.T) {
	weakening := []string{"shared", "limit", "force", "at-most", "skip-if-busy"}
	harmless := []string{"addr", "token", "token-file", "ca-cert", "json", "name", "wait", "ttl", "priority", "durable", "reason", "at-least"}
	for _, cmd := range commands() {
		if cmd.Name() != "run" && cmd.Name() != "abort" {
			continue
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			t.Run(cmd.Name()+" --"+flag.Name, func(t *testing.T) {
				t.Setenv(envName(flag.Name), map[string]string{"bool": "true", "duration": "7s"}[flag.Value.Type()])
				if flag.Value.Type() == "int" {
					t.Setenv(envName(flag.Name), "500")
				}
				var warnings strings.Builder
				testenv.Check(t, applyEnvironment(cmd.Flags(), &warnings))
				weakens := slices.Contains(weakening, flag.Name)
				ignored := flag.Value.String() == flag.DefValue && strings.Contains(warnings.String(), "ignoring "+envName(flag.Name))
				if ignored != weakens || !weakens && !slices.Contains(harmless, flag.Name) {
					t.Errorf("the value is %s, with the warnings %q", flag.Value, &warnings)
				}
			})
		})
	}
}
