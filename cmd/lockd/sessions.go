package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func newSessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sessions [SESSION]",
		Short: "List the sessions, or show one",
		Example: `  lockd sessions --state waiting
  lockd sessions --label team=billing --json
  lockd sessions 1a-5f0c9e2b7d4a8c31`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	state := flags.String("state", "", "only sessions in this `STATE`: active, waiting or aborted")
	name := flags.String("name", "", "only sessions with this `NAME`")
	labels := flags.StringArray("label", nil, "only sessions with this `NAME[=VALUE]` (repeatable)")
	search := flags.String("search", "", "only sessions with this `TEXT` in their name or id")
	limit := flags.Uint("limit", 0, "list at most `N` sessions (default all)")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 {
			page := func(size int, cursor string) ([]wire.Session, string, error) {
				page, err := c.Sessions(ctx, wire.SessionQuery{
					State: wire.State(settingName(*state)), Name: *name, Labels: *labels, Search: *search, Limit: size, Cursor: cursor,
				})
				return page.Sessions, page.Next, err
			}
			return listing[wire.Session]{"sessions", *limit, page, sessionTable}.print(cmd, *asJSON)
		}
		id, err := sessionID(args[0])
		if err != nil {
			return err
		}
		session, err := c.Session(ctx, id)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), session)
		}
		return printSession(cmd.OutOrStdout(), session)
	})
}

func sessionID(text string) (string, error) {
	id, ok := wire.ParseSessionID(text)
	if !ok {
		return "", usagef("%.40q is not a session id; 'lockd sessions --search TEXT' finds one by its name", text)
	}
	return id.String(), nil
}

func sessionTable(sessions []wire.Session) (t table) {
	t.add("SESSION", "NAME", "NODE", "STATE", "PRIORITY", "AGE", "TTL", "HOLDS", "WAITING FOR")
	for _, s := range sessions {
		waiting := ""
		if len(s.WaitingFor) > 0 {
			waiting = s.WaitingFor[0].Key
		}
		if len(s.WaitingFor) > 1 {
			waiting += fmt.Sprintf(" and %d more", len(s.WaitingFor)-1)
		}
		t.add(s.ID, s.Name, s.Node, s.State, s.Priority, age(s.StartedAt), s.TTL, s.LockCount, waiting)
	}
	return t
}

func printSession(w io.Writer, s wire.Session) error {
	var facts, keys table
	facts.add("Session:", s.ID)
	facts.add("Name:", s.Name)
	facts.add("State:", s.State)
	for _, fact := range [][2]string{{"Reason:", s.Reason}, {"Deadlock:", s.Incident}, {"Owner:", s.Owner}} {
		if fact[1] != "" {
			facts.add(fact[0], fact[1])
		}
	}
	facts.add("Node:", s.Node)
	facts.add("Started:", timestamp(s.StartedAt))
	facts.add("TTL:", s.TTL)
	facts.add("Durable:", s.Durable)
	facts.add("Priority:", s.Priority)
	facts.add("On deadlock:", s.OnDeadlock)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		facts.add("Label:", name+"="+s.Labels[name])
	}
	facts.add("Holds:", s.LockCount)

	if len(s.Locks)+len(s.WaitingFor) > 0 {
		keys.add("KEY", "STATE", "MODE", "FENCE", "FOR")
	}
	for _, hold := range s.Locks {
		keys.add(hold.Key, "held", modeText(hold.Mode.String(), hold.Count, 0), hold.Fence, age(hold.Since))
	}
	for _, claim := range s.WaitingFor {
		keys.add(claim.Key, "waiting", modeText(claim.Mode.String(), claim.Count, claim.Limit), "", brief(s.Waited))
	}
	return printTables(w, facts, keys)
}
