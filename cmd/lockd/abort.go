package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func newAbortCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort SESSION",
		Short: "End a session's wait, and let it take no more locks",
		Long: `Abort a session. Its wait ends, and it can no longer acquire or renew. It keeps
its locks until it closes or one last lease runs out, so that it can stop safely.
Keys that only linger, after --at-least, are freed at once.

--force frees its locks at once. Its owner may still be working under them, so
use it when that process is known to be dead, or the resource checks fences.`,
		Example: `  lockd abort 1a-5f0c9e2b7d4a8c31 --reason "blocks the deploy"
  lockd abort 1a-5f0c9e2b7d4a8c31 --force`,
		Args: oneArg("a session's id, from 'lockd sessions' or 'lockd locks'"),
	}
	force := cmd.Flags().Bool("force", false, "free its locks now")
	weakensALock(cmd.Flags(), "force")
	reason := cmd.Flags().String("reason", "", "`TEXT` that the session's owner and the log are given")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		id, err := sessionID(args[0])
		if err != nil {
			return err
		}
		freesLocks := *force
		if !freesLocks {
			session, err := c.Session(ctx, id)
			if err != nil {
				return err
			}
			freesLocks = session.State == wire.Lingering
		}
		if err := c.Abort(ctx, id, *reason, *force); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"id": id, "state": wire.Aborted, "force": *force})
		}
		outcome := "It keeps any locks until it closes or its lease ends; --force frees them now."
		if freesLocks {
			outcome = "Its locks are free."
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Aborted session %s. %s\n", id, outcome)
		return err
	})
}
