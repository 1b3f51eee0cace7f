package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func newLocksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locks [KEY]",
		Short: "List who holds and who waits for each key",
		Long:  "List the keys that are held or waited for: first the holders, then the waiters in queue order.\nA hold is borrowed if an ancestor of its session has the key too.\nIt lingers if its session has given it up, and only --at-least keeps it.",
		Example: `  lockd locks
  lockd locks account/7
  lockd locks --prefix account/ --contended
  lockd locks --json | jq -r '.locks[].key'`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	prefix := flags.String("prefix", "", "only keys that begin with this `TEXT`")
	contended := flags.Bool("contended", false, "only keys that have a waiter")
	limit := flags.Uint("limit", 0, "list at most `N` keys (default all)")
	owner := ownerFlag(cmd, "keys")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		query := wire.LockQuery{Prefix: *prefix, Contended: *contended, Owner: *owner}
		if len(args) == 1 {
			query.Key = args[0]
			if query.Key == "" {
				return usagef("a key cannot be empty")
			}
		}
		page := func(size int, cursor string) ([]wire.Lock, string, error) {
			query.Limit, query.After = size, cursor
			page, err := c.Locks(ctx, query)
			return page.Locks, page.Next, err
		}
		return listing[wire.Lock]{"locks", *limit, page, lockTable}.print(cmd, *asJSON)
	})
}

func lockTable(locks []wire.Lock) (t table) {
	t.add("KEY", "STATE", "MODE", "SESSION", "NAME", "FENCE", "FOR", "OWNER", "PROGRAM", "SITE")
	for _, lock := range locks {
		for _, h := range lock.Holders {
			state := heldText(h.Borrowed)
			if h.LingersUntil != 0 {
				state = "lingers until " + timestamp(h.LingersUntil)
			}
			t.add(lock.Key, state, modeText(h.Mode.String(), h.Count, 0), h.Session, h.Name, h.Fence, age(h.Since), h.Owner, wire.Runner(h.Labels), wire.BriefSite(h.Site))
		}
		for _, w := range lock.Waiters {
			t.add(lock.Key, "waiting", modeText(w.Mode.String(), w.Count, w.Limit), w.Session, w.Name, "", age(w.Since), w.Owner, wire.Runner(w.Labels), wire.BriefSite(w.Site))
		}
	}
	return t
}
