package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/printable"
)

func newDeadlocksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deadlocks [ID]",
		Short: "List, explain or follow deadlocks",
		Long:  "List the deadlocks that lockd broke, newest first, or explain one.",
		Example: `  lockd deadlocks
  lockd deadlocks 42               # its cycle, its victim, and how to prevent it
  lockd deadlocks --patterns       # grouped by shape, whatever the ids in the keys
  lockd deadlocks --follow --json  # one line for each, as it happens`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	follow := flags.BoolP("follow", "f", false, "print each new deadlock until interrupted")
	patterns := flags.Bool("patterns", false, "count the deadlocks of each shape")
	pattern := flags.String("pattern", "", "only deadlocks of this `PATTERN`")
	limit := flags.Uint("limit", 100, "list at most `N` deadlocks; 0 lists all")
	owner := ownerFlag(cmd, "deadlocks")
	asJSON := jsonFlag(cmd)
	return withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		out := cmd.OutOrStdout()
		switch one := len(args) == 1; {
		case one && (*follow || *patterns) || *follow && *patterns:
			return usagef("give only one of an ID, --follow and --patterns")
		case one:
			return showIncident(ctx, c, out, args[0], *asJSON)
		case *patterns && *owner != "":
			return usagef("--owner selects deadlocks, and cannot go with --patterns")
		case *patterns:
			return showPatterns(ctx, c, out, *asJSON)
		case *follow:
			return followDeadlocks(cmd, c, *pattern, *owner, *asJSON)
		}
		page := func(size int, cursor string) ([]*wire.Incident, string, error) {
			page, err := c.Deadlocks(ctx, client.DeadlockQuery{Pattern: *pattern, Owner: *owner, Limit: size, Cursor: cursor})
			return page.Deadlocks, page.Next, err
		}
		return listing[*wire.Incident]{"deadlocks", *limit, page, incidentTable}.print(cmd, *asJSON)
	})
}

func incidentTable(incidents []*wire.Incident) (t table) {
	t.add("ID", "TIME", "VICTIM", "NAME", "CYCLE", "FINAL", "PATTERN", "CAUSE")
	for _, incident := range incidents {
		name := ""
		if incident.Victim != "" && len(incident.Cycle) > 0 {
			name = incident.Cycle[0].Name
		}
		t.add(incident.ID, timestamp(incident.Time), incident.Victim, name, incident.Length, yesIf(incident.Final), incident.Pattern, incident.Cause)
	}
	return t
}

func showIncident(ctx context.Context, c *client.Client, w io.Writer, id string, asJSON bool) error {
	incident, err := c.Deadlock(ctx, id)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(w, incident)
	}
	return printIncident(w, incident)
}

// printIncident explains a deadlock. One from a saved snapshot has no id.
func printIncident(w io.Writer, incident *wire.Incident) error {
	title := "Deadlock"
	if incident.Final {
		title = "Final deadlock"
	}
	if incident.ID != "" {
		title += " " + incident.ID
	}
	fmt.Fprintf(w, "%s at %s\n%s\n\n", printable.Text(title), timestamp(incident.Time), printable.Text(incident.Summary))

	var facts table
	cycle := cycleTable(incident.Cycle)
	if omitted := incident.Length - len(incident.Cycle); omitted > 0 {
		cycle.add(fmt.Sprintf("and %d more", omitted))
	}
	facts.add("Victim:", cmp.Or(incident.Victim, "none"))
	facts.add("Why:", incident.Reason)
	facts.add("Cause:", incident.Cause)
	facts.add("Cure:", incident.Cure)
	facts.add("Pattern:", incident.Pattern)
	return printTables(w, cycle, codeTable(incident.Cycle), facts)
}

func cycleTable(cycle []wire.Step) (t table) {
	names := make(map[string]string, len(cycle))
	for _, step := range cycle {
		names[step.Session] = step.Name
	}
	t.add("SESSION", "NAME", "NODE", "WAITS FOR", "MODE", "WAITED", "BLOCKED BY")
	for _, step := range cycle {
		what, how := step.Key, modeText(step.Mode, step.Count, step.Limit)
		if step.Via != "" {
			what, how = viaText(step.Via, step.What, step.Uncertain), ""
		}
		t.add(step.Session, step.Name, step.Node, what, how, waitedText(step.Via, step.Waited), cmp.Or(names[step.Blocker], step.Blocker))
	}
	return t
}

// maxCodeSteps is how many steps of a cycle are shown with their code.
const maxCodeSteps = 16

// codeTable tells what runs each session of a cycle, and where it took its hold and waits.
func codeTable(cycle []wire.Step) (t table) {
	took := map[string]string{}
	for _, step := range cycle {
		took[step.Blocker] = step.HeldSite
	}
	for _, step := range cycle[:min(len(cycle), maxCodeSteps)] {
		session := step.Session
		add := func(fact, lines string) {
			for line := range strings.Lines(lines) {
				t.add(session, fact, strings.TrimSuffix(line, "\n"))
				session, fact = " ", " "
			}
		}
		add("belongs to", step.Owner)
		add("is", wire.Runner(step.Labels))
		add("in trace", step.Labels[wire.LabelTraceID])
		add("took its lock at", took[step.Session])
		add("waits at", step.Site)
	}
	return t
}

func showPatterns(ctx context.Context, c *client.Client, w io.Writer, asJSON bool) error {
	patterns, err := c.Patterns(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(w, map[string]any{"patterns": patterns})
	}
	if len(patterns) == 0 {
		_, err := fmt.Fprintln(w, "No deadlocks have been found.")
		return err
	}
	var t table
	t.add("PATTERN", "COUNT", "LAST SEEN", "LATEST", "CAUSE")
	for _, p := range patterns {
		t.add(p.Pattern, p.Count, timestamp(p.LastSeen), p.Latest, p.Cause)
	}
	return t.print(w)
}

// followDeadlocks prints a line for each deadlock from now on, through any
// failure of a node, until it is interrupted.
func followDeadlocks(cmd *cobra.Command, c *client.Client, pattern, owner string, asJSON bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	// Starting from a known id leaves no gap if the stream breaks before its
	// first event. No event's id is below its incident's, but older ones may follow.
	newest, err := c.Deadlocks(ctx, client.DeadlockQuery{Limit: 1})
	if err != nil {
		return err
	}
	after := "0"
	if len(newest.Deadlocks) > 0 {
		after = newest.Deadlocks[0].ID
	}
	report(cmd.ErrOrStderr(), "following deadlocks; Ctrl-C ends")
	for event, err := range c.Events(ctx, after) {
		switch incident := event.Deadlock; {
		case ctx.Err() != nil:
			return nil
		case event.Gap:
			report(cmd.ErrOrStderr(), "some events were missed: the history no longer has them")
		case incident == nil || !isLater(incident.ID, after) || pattern != "" && incident.Pattern != pattern:
		case owner != "" && !wire.HasOwner(incident.Cycle, owner):
		case asJSON:
			err = encodeJSON(out, incident, "")
		default:
			_, err = fmt.Fprintln(out, timestamp(incident.Time), printable.Text(" deadlock "+incident.ID+"  "+incident.Summary))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isLater compares two ids, which are decimal numbers.
func isLater(id, other string) bool {
	return cmp.Or(cmp.Compare(len(id), len(other)), cmp.Compare(id, other)) > 0
}
