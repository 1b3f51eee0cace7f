package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/waitgraph"
)

// maxSnapshotBytes bounds a saved snapshot.
const maxSnapshotBytes = 1 << 30

func newGraphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Show who waits for whom, now or in a saved snapshot",
		Long: `Show who waits for whom, and explain any deadlock among them. With --from it
reads a saved snapshot, and needs no cluster.`,
		Example: `  lockd graph
  lockd graph --format dot | dot -Tsvg > waits.svg
  lockd snapshot --json > cut.json && lockd graph --from cut.json`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	formatName := flags.String("format", "table", "the `FORMAT`: table, json, dot or mermaid")
	from := flags.String("from", "", "a `FILE` that 'lockd snapshot' saved, or - for standard input")
	asJSON := jsonFlag(cmd)
	alternatives(flags, "format", "json")
	return withClient(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		format := settingName(*formatName)
		if !slices.Contains([]string{"table", "json", "dot", "mermaid"}, format) {
			return usagef("--format: %.40q is not table, json, dot or mermaid", *formatName)
		}
		if *asJSON && flags.Changed("format") && format != "json" {
			return usagef("--json and --format %s contradict each other", format)
		} else if *asJSON {
			format = "json"
		}
		var cut *waitgraph.Cut
		var err error
		if *from == "" {
			cut, err = takeCut(ctx, c)
		} else {
			cut, err = loadCut(*from, cmd.InOrStdin())
			if err != nil {
				err = usagef("--from: %w", err)
			}
		}
		if err != nil {
			return err
		}
		return printGraph(cmd, cut, format)
	})
}

func loadCut(path string, stdin io.Reader) (*waitgraph.Cut, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	encoded, err := io.ReadAll(io.LimitReader(decoded(stdin), maxSnapshotBytes+1))
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxSnapshotBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 1 GiB", path)
	}
	const advice = "save one with 'lockd snapshot --json'"
	cut := new(waitgraph.Cut)
	if err := json.Unmarshal(encoded, cut); err != nil {
		return nil, fmt.Errorf("%s is not a snapshot (%w); %s", path, err, advice)
	}
	// Other JSON would pass for a cluster in which nobody waits.
	if len(cut.Reports) == 0 || cut.ID == "" {
		return nil, fmt.Errorf("%s is JSON, but not a snapshot; %s", path, advice)
	}
	return cut, nil
}

func printGraph(cmd *cobra.Command, cut *waitgraph.Cut, format string) error {
	out, graph, plan := cmd.OutOrStdout(), waitgraph.Merge(cut), waitgraph.Analyze(cut)
	if format == "table" {
		return explainGraph(out, graph, plan, suspectedIn(cut))
	}
	for _, verdict := range plan.Verdicts {
		report(cmd.ErrOrStderr(), "deadlock: "+verdict.Incident.Summary)
	}
	var err error
	switch format {
	case "dot":
		_, err = io.WriteString(out, graph.DOT())
	case "mermaid":
		_, err = io.WriteString(out, graph.Mermaid())
	default:
		err = printJSON(out, graph)
	}
	return err
}

func suspectedIn(cut *waitgraph.Cut) []wire.Stuck {
	return slices.DeleteFunc(waitgraph.StuckNow(cut, 0), func(s wire.Stuck) bool { return !s.Suspected })
}

func explainGraph(w io.Writer, graph *waitgraph.Graph, plan waitgraph.Plan, suspected []wire.Stuck) error {
	if len(graph.Edges) == 0 {
		_, err := fmt.Fprintln(w, "Nobody waits for anyone, as far as lockd can see.")
		return err
	}
	names := make(map[string]string, len(graph.Sessions))
	for _, session := range graph.Sessions {
		names[session.ID] = session.Name
	}
	var t table
	t.add("WAITER", "NAME", "WAITS FOR", "MODE", "WAITED", "BLOCKER", "NAME", "BECAUSE")
	for _, e := range graph.Edges {
		because := map[string]string{
			waitgraph.EdgeHold:      "holds it",
			waitgraph.EdgeQueue:     "is ahead in the queue",
			waitgraph.EdgeOutside:   e.Source + " says so",
			waitgraph.EdgeChild:     "is that child",
			waitgraph.EdgeCall:      "serves it",
			waitgraph.EdgeAwait:     "does it",
			waitgraph.EdgeStatement: "runs it",
		}[e.Kind]
		what := e.Key
		if e.Borrowed {
			because = "has borrowed it"
		}
		if e.Mode == "" {
			what = viaText(wire.Via(e.Kind), e.What, e.Uncertain)
		}
		t.add(e.Waiter, names[e.Waiter], what, modeText(e.Mode, e.Count, e.Limit), waitedText(wire.Via(e.Kind), e.Waited), e.Blocker, names[e.Blocker], cmp.Or(because, e.Kind))
	}
	if err := t.print(w); err != nil {
		return err
	}
	for _, verdict := range plan.Verdicts {
		fmt.Fprintln(w)
		if err := printIncident(w, &verdict.Incident); err != nil {
			return err
		}
	}
	if err := explainStuck(w, suspected); err != nil {
		return err
	}
	var err error
	if len(plan.Moves) > 0 {
		_, err = fmt.Fprintf(w, "\nCycles that reordering a queue dissolves, with no victim: %d.\n", len(plan.Moves))
	} else if len(plan.Verdicts)+len(suspected) == 0 {
		_, err = fmt.Fprintln(w, "\nlockd sees no deadlock among these waits.")
	}
	return err
}
