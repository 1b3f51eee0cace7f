package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/cli/lab"
)

func newLabCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lab [--trace [ALGORITHM]]",
		Short: "Run the classic distributed algorithms beside lockd's own, in a simulator",
		Long: `Run the classic distributed algorithms beside lockd's own, in a simulator, and
print what each costs and where it fails. The same seed gives the same figures.

--trace draws one run as a Mermaid sequence diagram, of Ricart-Agrawala or of:
  ` + strings.Join(lab.Traces(), " "),
		Example: `  lockd lab
  lockd lab --nodes 9 --seed 7 --json
  lockd lab --trace bully`,
		Args: cobra.MaximumNArgs(1),
	}
	seed := cmd.Flags().Uint64("seed", 1, "decides every delay and choice")
	nodes := cmd.Flags().Int("nodes", lab.DefaultNodes,
		fmt.Sprintf("nodes that contend and vote, %d to %d", lab.MinNodes, lab.MaxNodes))
	trace := cmd.Flags().Bool("trace", false, "draw one run as a Mermaid sequence diagram")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *trace {
			return drawLabRun(cmd.OutOrStdout(), append(args, "ricart-agrawala")[0], *seed, *nodes, *asJSON)
		}
		if len(args) > 0 {
			return usagef("an algorithm is named only to draw it: add --trace")
		}
		results, err := lab.Run(*seed, *nodes)
		if err != nil {
			return usagef("%w", err)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), results)
		}
		var tables []string
		for _, table := range results.Tables() {
			tables = append(tables, table.Title+"\n\n"+table.String())
		}
		_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(tables, "\n"))
		return err
	}
	return cmd
}

func drawLabRun(w io.Writer, algorithm string, seed uint64, nodes int, asJSON bool) error {
	diagram, err := lab.Trace(algorithm, seed, nodes)
	if err != nil {
		return usagef("%w", err)
	}
	if asJSON {
		return printJSON(w, map[string]string{"mermaid": diagram})
	}
	_, err = io.WriteString(w, diagram)
	return err
}
