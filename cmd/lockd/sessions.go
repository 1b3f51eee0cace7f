package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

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
	state := flags.String("state", "", "only sessions in this `STATE`: active, waiting, aborted or lingering")
	name := flags.String("name", "", "only sessions with this `NAME`")
	labels := flags.StringArray("label", nil, "only sessions with this `NAME[=VALUE]` (repeatable)")
	search := flags.String("search", "", "only sessions with this `TEXT` in their name or id")
	parent := flags.String("parent", "", "only the children of this `SESSION`")
	limit := flags.Uint("limit", 0, "list at most `N` sessions (default all)")
	owner := ownerFlag(cmd, "sessions")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 {
			query := wire.SessionQuery{State: wire.State(settingName(*state)), Name: *name, Labels: *labels, Search: *search, Owner: *owner}
			if flags.Changed("parent") && query.Parent.UnmarshalText([]byte(*parent)) != nil {
				return usagef("--parent: %.40q is not a session id", *parent)
			}
			page := func(size int, cursor string) ([]wire.Session, string, error) {
				query.Limit, query.Cursor = size, cursor
				page, err := c.Sessions(ctx, query)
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

// maxIndent keeps a deep family on the screen.
const maxIndent = 8

// sessionTable puts each session's children below it, with their names indented.
func sessionTable(sessions []wire.Session) (t table) {
	listed, children := map[string]bool{}, map[string][]wire.Session{}
	for _, s := range sessions {
		listed[s.ID] = true
		children[s.Parent] = append(children[s.Parent], s)
	}
	var add func(s wire.Session, depth int)
	add = func(s wire.Session, depth int) {
		name := s.Name
		if depth > 0 {
			name = strings.Repeat("  ", min(depth, maxIndent)-1) + `\_ ` + name
		}
		t.add(s.ID, name, s.Node, s.State, s.Owner, s.Priority, age(s.StartedAt), s.TTL, s.LockCount, waitingText(s), wire.Runner(s.Labels))
		for _, child := range children[s.ID] {
			add(child, depth+1)
		}
	}
	t.add("SESSION", "NAME", "NODE", "STATE", "OWNER", "PRIORITY", "AGE", "TTL", "HOLDS", "WAITING FOR", "PROGRAM")
	for _, s := range sessions {
		if !listed[s.Parent] {
			add(s, 0)
		}
	}
	return t
}

// waitingText names the first thing that a session waits for, and counts the rest.
func waitingText(s wire.Session) string {
	var waits []string
	for _, claim := range s.WaitingFor {
		waits = append(waits, claim.Key)
	}
	for _, wait := range s.Awaits {
		waits = append(waits, awaitText(wait))
	}
	switch {
	case s.Children == 1:
		waits = append(waits, viaText(wire.ViaChild, "", false))
	case s.Children > 1:
		waits = append(waits, fmt.Sprintf("(its %d children)", s.Children))
	}
	if len(waits) > 1 {
		return fmt.Sprintf("%s and %d more", waits[0], len(waits)-1)
	}
	return strings.Join(waits, "")
}

func awaitText(wait wire.DeclaredWait) string {
	if wait.What == wire.WhatAwait {
		return viaText(wire.ViaAwait, "", !wait.Certain)
	}
	return declaredText(cmp.Or(wait.What, "a call"), !wait.Certain)
}

func atSite(site string) string {
	if site == "" {
		return ""
	}
	return ", at " + wire.BriefSite(site)
}

func printSession(w io.Writer, s wire.Session) error {
	var facts, keys table
	facts.add("Session:", s.ID)
	facts.add("Name:", s.Name)
	facts.add("State:", s.State)
	for _, fact := range [][2]string{{"Reason:", s.Reason}, {"Deadlock:", s.Incident}, {"Owner:", s.Owner}, {"Parent:", s.Parent}, {"Left by:", s.LeftBy}, {"Serves a call:", yesIf(s.Serves)}} {
		if fact[1] != "" {
			facts.add(fact[0], fact[1])
		}
	}
	if s.Children > 0 {
		facts.add("Children:", fmt.Sprintf("%d, which 'lockd sessions --parent %s' lists", s.Children, s.ID))
	}
	for _, wait := range s.Awaits {
		facts.add("Waits for:", fmt.Sprint(awaitText(wait), " for ", age(wait.Since), atSite(wait.Site)))
	}
	facts.add("Node:", s.Node)
	facts.add("Started:", timestamp(s.StartedAt))
	facts.add("TTL:", s.TTL)
	if s.AtLeast > 0 {
		facts.add("At least:", s.AtLeast)
	}
	if s.AtMost > 0 {
		facts.add("At most:", s.AtMost)
	}
	facts.add("Durable:", s.Durable)
	facts.add("Priority:", s.Priority)
	facts.add("On deadlock:", s.OnDeadlock)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		facts.add("Label:", name+"="+s.Labels[name])
	}
	facts.add("Holds:", s.LockCount)

	if len(s.Locks)+len(s.WaitingFor) > 0 {
		keys.add("KEY", "STATE", "MODE", "FENCE", "FOR", "SITE")
	}
	for _, hold := range s.Locks {
		keys.add(hold.Key, heldText(hold.Borrowed), modeText(hold.Mode.String(), hold.Count, 0), hold.Fence, age(hold.Since), wire.BriefSite(hold.Site))
	}
	for _, claim := range s.WaitingFor {
		keys.add(claim.Key, "waiting", modeText(claim.Mode.String(), claim.Count, claim.Limit), "", brief(s.Waited), wire.BriefSite(s.WaitingSite))
	}
	return printTables(w, facts, keys)
}
