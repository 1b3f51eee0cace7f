package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/lib/printable"
)

// commands lists the commands. Each reads and writes through its
// cobra.Command, and ends when that command's context does.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newAbortCommand(),
		newCheckCommand(),
		newClusterCommand(),
		newDeadlocksCommand(),
		newGraphCommand(),
		newInversionsCommand(),
		newKeygenCommand(),
		newDemoCommand(),
		newBenchCommand(),
		newLabCommand(),
		newLocksCommand(),
		newRunCommand(),
		newServeCommand(),
		newSessionsCommand(),
		newSnapshotCommand(),
		newSourcesCommand(),
		newStatusCommand(),
		newStuckCommand(),
		newVersionCommand(),
		newWatchMySQLCommand(),
		newWatchPostgresCommand(),
	}
}

// streams are a process's standard streams.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// run carries out one command line, and returns its exit status.
func run(ctx context.Context, args []string, std streams) int {
	root := newRootCommand(std)
	root.SetArgs(append([]string{}, args...)) // never nil, which would mean os.Args

	// Whatever fails before a command has begun is a fault of the command line.
	begun := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := applyEnvironment(cmd.Flags(), std.err); err != nil {
			return err
		}
		begun = true
		return nil
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	status := exitUsage
	if begun {
		status = exitStatus(err)
	}
	if message := explain(err); message != "" {
		report(std.err, message)
		if status == exitUsage {
			fmt.Fprintf(std.err, "See '%s --help'.\n", cmd.CommandPath())
		}
	}
	return status
}

// report writes a message of lockd's own, of one or more lines.
func report(w io.Writer, message string) {
	lines := strings.Split(strings.ReplaceAll(message, "\n\t", "\n  "), "\n")
	for i, line := range lines {
		lines[i] = printable.Text(line)
	}
	fmt.Fprintf(w, "lockd: %s\n", strings.Join(lines, "\n"))
}

func newRootCommand(std streams) *cobra.Command {
	root := &cobra.Command{
		Use:   "lockd",
		Short: "A distributed lock service that finds and breaks deadlocks",
		Long: `lockd is a distributed lock service that finds and breaks deadlocks.

The settings of serve, and the flags that find a cluster, are also environment
variables: --data-dir is LOCKD_DATA_DIR. No variable can weaken a lock.`,
		Example: `  lockd demo                        # watch three nodes break real deadlocks
  lockd serve                       # start one node on 127.0.0.1:7400
  lockd run backup -- ./backup.sh   # run a command while holding a lock
  lockd locks --contended           # see who waits for whom`,
		Version:       readBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(std.in)
	root.SetOut(std.out)
	root.SetErr(std.err)
	root.AddCommand(commands()...)
	addCompletion(root)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(settingName(name))
	})
	return root
}

// addCompletion adds cobra's command. Left as it is, that answers an unknown
// shell with its help and a success, which the shell would then source.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(lockd completion bash)"
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error {
		return usagef("name a shell: bash, zsh, fish or powershell")
	}
}
