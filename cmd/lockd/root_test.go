package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestMistakesSayWhatToType(t *testing.T) {
	for line, says := range map[string]string{
		"stauts":                              `(?s)Did you mean.*status`,
		"cluster remve n1":                    `did you mean remove`,
		"keygen clutser":                      `did you mean cluster`,
		"locks --prefx a":                     `did you mean --prefix`,
		"locks --limit many":                  `--limit: "many" is not a whole number`,
		"locks --addr ftp://127.0.0.1":        `is not an address`,
		"abort":                               `a session's id`,
		"abort billing":                       `not a session id`,
		"deadlocks 1 --follow":                `only one of`,
		"graph --format png":                  `table, json, dot or mermaid`,
		"graph --format dot --json":           `contradict`,
		"run k true":                          `put -- between`,
		"run -- true":                         `at least one key`,
		"run k --":                            `give a command`,
		"run --wait 5 k -- true":              `--wait: "5" is not a duration: give a number with a unit`,
		"run --wait -1s k -- true":            `negative`,
		"run --ttl 10ms k -- true":            `1s to 24h`,
		"run --limit 0 k -- true":             `give 1 to`,
		"run --limit 2 --shared k -- true":    `cannot go together`,
		"run \xff -- true":                    `UTF-8`,
		"keygen token a:b":                    `cannot name a token`,
		"keygen token ci --role root":         `viewer, client or operator`,
		"completion tcsh":                     `bash`,
		"serve --http 7400":                   `--http: "7400" is not a HOST:PORT`,
		"serve --tls-cert cert.pem":           `give both`,
		"serve --log-level loud":              `debug, info, warn or error`,
		"serve --max-holds -1":                `above 0`,
		"serve --pprof :0":                    `loopback only`,
		"serve --config /no/such/lockd.yaml":  `--config: .*no/such/lockd.yaml`,
		"serve --tokens-file /no/such/tokens": `--tokens-file: .*no/such/tokens`,
	} {
		wantMatch(t, invoke(t, exitUsage, strings.Split(line, " ")...), says)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Setenv("LOCKD_JSON", "perhaps")
	wantMatch(t, invoke(t, exitUsage, "version"), `LOCKD_JSON: "perhaps" is neither true nor false`)
	wantMatch(t, invoke(t, 0, "version", "--json=false"), `^lockd \S+ go`)
	t.Setenv("LOCKD_JSON", " TRUE\r")
	wantMatch(t, invoke(t, 0, "version"), `"version": "`)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for queue := commands(); len(queue) > 0; queue = queue[1:] {
		if cmd := queue[0]; !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		queue = append(queue, queue[0].Commands()...)
	}
	wantMatch(t, invoke(t, 0, "completion", "bash"), `__start_lockd`)
}

func TestTheManualNamesEveryFlag(t *testing.T) {
	for page, cmds := range map[string][]*cobra.Command{
		"configuration.md": {newServeCommand()},
		"cli.md": {
			newRunCommand(), newStatusCommand(), newLocksCommand(), newSessionsCommand(),
			newDeadlocksCommand(), newGraphCommand(), newSnapshotCommand(), newAbortCommand(),
		},
	} {
		text, err := os.ReadFile("../../docs/" + page)
		testenv.Check(t, err)
		for _, cmd := range cmds {
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				if !strings.Contains(string(text), "`"+flag.Name+"`") && !strings.Contains(string(text), "--"+flag.Name) {
					t.Errorf("%s does not mention %s --%s", page, cmd.Name(), flag.Name)
				}
			})
		}
	}
}

func TestTablesAlignWideCharacters(t *testing.T) {
	var rows table
	rows.add("KEY", "N")
	rows.add("鍵鍵", 1)
	rows.add("e\u0301", "")
	rows.add("\x1b", 3)
	var out strings.Builder
	testenv.Check(t, rows.print(&out))
	if want := "KEY   N\n鍵鍵  1\ne\u0301     -\n\\x1b  3\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
