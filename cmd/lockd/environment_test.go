package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestAVariableCannotChangeWhatACommandDoes(t *testing.T) {
	for line, variables := range map[string][]string{
		"run k -- true":             {"LIMIT=500", "SHARED=true", "WAIT=0", "TTL=1s", "PRIORITY=-9"},
		"abort 1a-5f0c9e2b7d4a8c31": {"FORCE=true"},
		"watch-postgres dbname=x":   {"CANCEL=true", "TRUST_CONNECTION_TAGS=true", "SOURCE=db"},
		"keygen token ci":           {"ROLE=operator"},
	} {
		for _, variable := range variables {
			t.Run(variable, func(t *testing.T) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(envName("addr"), "ftp://127.0.0.1") // so that no command gets to act
				t.Setenv(envPrefix+name, value)
				wantMatch(t, invoke(t, exitUsage, strings.Fields(line)...), envPrefix+name+` is set.*give --`+settingName(name))
			})
		}
	}
}

// A new setting of serve must not open a flag of the same name to the environment.
func TestCommandsThatActReadOnlyHarmlessVariables(t *testing.T) {
	harmless := []string{"addr", "token", "token-file", "ca-cert", "json", "name", "data-dir", "config"}
	for queue := commands(); len(queue) > 0; queue = queue[1:] {
		cmd := queue[0]
		queue = append(queue, cmd.Commands()...)
		_, shows := cmd.Annotations[onlyShowsKey]
		allowed := variablesOf(cmd)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			want := shows || cmd.Name() == "serve" || slices.Contains(harmless, flag.Name)
			if allowed(flag.Name) != want {
				t.Errorf("%s reads %s: %v, want %v", cmd.CommandPath(), envName(flag.Name), !want, want)
			}
			if slices.Contains([]string{"session", "fence", "runs"}, flag.Name) {
				t.Errorf("%s has --%s, whose variable a run sets for its command", cmd.CommandPath(), flag.Name)
			}
		})
	}
}
