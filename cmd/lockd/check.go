package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/cli/runner"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/findings"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check -- COMMAND...",
		Short: "Run tests, and fail if they deadlock or could",
		Long: `Run COMMAND against a node of its own, whose address is in LOCKD_ADDR. Then report
each deadlock, and each inversion: keys that were taken in opposite orders, even at
different times. Nodes that Go tests start with clienttest are checked too.

The exit status is the command's. If that is 0 and something was found, it is 1.`,
		Example: `  lockd check -- go test ./...
  lockd check -- pytest
  lockd check -- npm test`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a command, as in: lockd check -- go test")
			}
			return nil
		},
		RunE: check,
	}
	cmd.Flags().SetInterspersed(false) // the command's flags are its own, with or without --
	return cmd
}

func check(cmd *cobra.Command, command []string) error {
	dir, err := os.MkdirTemp("", "lockd-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	recorder, err := findings.NewRecorder(dir)
	if err != nil {
		return err
	}
	nodes, err := daemon.StartLocal(cmd.Context(), dir, 1, recorder.Attach)
	if err != nil {
		return errors.Join(fmt.Errorf("starting a node: %w", err), recorder.Close())
	}

	child := exec.Command(command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	child.Env = append(os.Environ(), checkEnvironment(cmd.Context(), nodes[0].URL(), dir)...)
	failed := runner.RunUnlocked(child)

	stopped := errors.Join(recorder.Stop(nodes[0]), recorder.Close())
	found, err := findings.Read(dir)
	if err = errors.Join(stopped, err); err != nil {
		return fmt.Errorf("the check is incomplete: %w", err)
	}
	if failed == nil || !found.Clean() {
		fmt.Fprint(cmd.ErrOrStderr(), found.Details())
		report(cmd.ErrOrStderr(), conclusion(found))
	}
	switch {
	case failed != nil:
		return &exitError{failed.Status, failed.Err}
	case !found.Clean():
		return &exitError{status: exitFailure}
	}
	return nil
}

// checkEnvironment leads a command to the check's node, and away from any other.
func checkEnvironment(ctx context.Context, url, dir string) []string {
	env := []string{envName("addr") + "=" + url, findings.DirVariable + "=" + dir}
	for _, name := range []string{"session", "token", "token-file", "ca-cert"} {
		env = append(env, envName(name)+"=")
	}
	// A test whose result comes from Go's cache takes no lock. The variable hides the flags
	// of `go env -w`, so it repeats those.
	flags, err := exec.CommandContext(ctx, "go", "env", "GOFLAGS").Output()
	if err != nil {
		flags = []byte(os.Getenv("GOFLAGS"))
	}
	return append(env, strings.TrimSpace("GOFLAGS=-count=1 "+string(flags)))
}

func conclusion(found findings.Report) string {
	switch {
	case !found.Clean():
		return "found " + found.Tally()
	case found.Grants == 0:
		return "the command took no lock, so nothing was checked; its clients must take their address from LOCKD_ADDR"
	}
	return "no deadlock and no inversion in " + printable.Count(int(found.Grants), "grant")
}
