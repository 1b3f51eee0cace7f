package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/runner"
)

// runFlags are the flags of `lockd run`.
type runFlags struct {
	shared   bool
	limit    int
	wait     time.Duration
	ttl      time.Duration
	atLeast  time.Duration
	atMost   time.Duration
	skip     bool
	durable  bool
	name     string
	priority int64
}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] KEY... -- COMMAND...",
		Short: "Run a command while holding locks",
		Long: `Take every KEY in one step, run COMMAND, and release them when it has ended.

The command gets LOCKD_FENCE and LOCKD_SESSION. A 'lockd run' inside it is a
child of that session, so a deadlock between scripts is found and broken. If the
lease cannot be renewed, the command gets TERM and then KILL before it ends.

The exit status is the command's, or 128+n after signal n, or else:
   69  no node can be reached          76  the lock was lost
   75  busy, or a deadlock's victim   127  the command was not found`,
		Example: `  lockd run backup -- ./backup.sh
  lockd run --skip-if-busy --at-least 10m nightly -- ./report.sh  # on one of cron's hosts
  lockd run --shared schema -- ./query.sh      # alongside other readers
  lockd run --limit 4 builds -- make           # at most four at once
  lockd run account/1 account/2 -- sh -c './transfer --fence "$LOCKD_FENCE"'`,
		Args: keysThenCommand,
	}
	f := runFlags{ttl: wire.DefaultTTL.Std()}
	flags := cmd.Flags()
	flags.BoolVar(&f.shared, "shared", false, "share the keys with other readers")
	flags.IntVar(&f.limit, "limit", 0, "take one permit of a pool of `N`")
	alternatives(flags, "shared", "limit")
	durationVar(flags, &f.wait, "wait", "give up after this long; 0 only tries (default for ever)")
	durationVar(flags, &f.ttl, "ttl", "the lease: how long the locks outlive a machine that dies")
	durationVar(flags, &f.atLeast, "at-least", "keep the keys this long after the grant, even if the command ends sooner")
	durationVar(flags, &f.atMost, "at-most", "stop the command, and free the keys, within this long of the grant")
	flags.BoolVar(&f.skip, "skip-if-busy", false, "if others have the keys, print nothing and exit 0; implies --wait 0")
	weakensALock(flags, "shared", "limit", "at-most", "skip-if-busy")
	flags.BoolVar(&f.durable, "durable", false, "make the locks outlive a loss of power, as a --ttl over 1m does")
	flags.StringVar(&f.name, "name", "", "the session's `NAME` in listings (default COMMAND@HOST:PID)")
	flags.Int64Var(&f.priority, "priority", 0, "the session with the higher `P` survives a deadlock")

	conn := connectionFlags(cmd)
	return conn.bind(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		request, err := f.request(cmd, args)
		if err != nil {
			return err
		}
		request.Env = conn.environment(c)
		err = runner.Run(ctx, c, request)
		ended, ok := errors.AsType[*runner.Error](err)
		if !ok {
			return err
		}
		if deadlock, ok := errors.AsType[*client.DeadlockError](err); ok {
			advice := "let go of the outer locks and try again"
			if deadlock.Incident.Final {
				advice = "trying again will not help"
			}
			report(cmd.ErrOrStderr(), "the command was not run, to break a deadlock; "+advice)
			return &exitError{ended.Status, printIncident(cmd.ErrOrStderr(), deadlock.Incident)}
		}
		return &exitError{ended.Status, ended.Err}
	})
}

func keysThenCommand(cmd *cobra.Command, args []string) error {
	const form = "as in: lockd run KEY -- COMMAND"
	switch keys := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || keys == 0:
		return errors.New("name at least one key, " + form)
	case keys < 0:
		return errors.New("put -- between the keys and the command, " + form)
	case keys == len(args):
		return errors.New("give a command after --, " + form)
	}
	return nil
}

func (f *runFlags) request(cmd *cobra.Command, args []string) (runner.Request, error) {
	keys, command := args[:cmd.ArgsLenAtDash()], args[cmd.ArgsLenAtDash():]
	request := runner.Request{
		Wait:         client.Forever,
		Command:      command,
		Tell:         func(message string) { report(cmd.ErrOrStderr(), message) },
		ShowBlockers: isTerminal(cmd.ErrOrStderr()),
		SkipIfBusy:   f.skip,
	}
	if cmd.Flags().Changed("wait") || f.skip {
		request.Wait = f.wait
	}
	pool := cmd.Flags().Changed("limit")
	if pool && f.shared {
		return request, usagef("--shared and --limit cannot go together: a key is a lock or a pool")
	}
	if pool && (f.limit < 1 || f.limit > wire.MaxPoolLimit) {
		return request, usagef("--limit: %d is out of range: give 1 to %d", f.limit, wire.MaxPoolLimit)
	}
	for _, key := range keys {
		claim := client.Exclusive(key)
		if f.shared {
			claim = client.Shared(key)
		} else if pool {
			claim = client.Permits(key, f.limit, 1)
		}
		request.Claims = append(request.Claims, claim)
	}
	if f.name == "" {
		host, _ := os.Hostname()
		f.name = strings.ToValidUTF8(fmt.Sprintf("%.32s@%.24s:%d", filepath.Base(command[0]), host, os.Getpid()), "?")
	}
	request.Session = []client.Option{client.WithName(f.name), client.WithPriority(f.priority), client.WithAtLeast(f.atLeast), client.WithAtMost(f.atMost)}
	request.Session = append(request.Session, client.WithLabels(runner.Labels(command)))
	if cmd.Flags().Changed("ttl") { // or else an inner run has its parent's
		request.Session = append(request.Session, client.WithTTL(f.ttl))
	}
	if f.durable {
		request.Session = append(request.Session, client.WithDurable())
	}

	// Bad input is refused here too, so that it does not depend on a node being up.
	spec := wire.SessionSpec{Name: f.name, TTL: wire.Duration(f.ttl), AtLeast: wire.Duration(f.atLeast), AtMost: wire.Duration(f.atMost)}
	call := wire.Call{Op: wire.OpAcquire, Locks: request.Claims, Open: &spec}
	if problem := call.Validate(); problem != nil {
		return request, usagef("%s", strings.NewReplacer("at_least:", "--at-least:", "at_most:", "--at-most:").Replace(problem.Detail))
	}
	return request, nil
}
