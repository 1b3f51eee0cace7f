package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/cli/workload"
)

const maxBenchClients = 100_000

// benchmark holds the flags of `lockd bench`.
type benchmark struct {
	conn    *connection
	length  time.Duration
	clients int
	rest    bool
	durable bool
	asJSON  *bool
}

func newBenchCommand() *cobra.Command {
	var list strings.Builder
	for _, w := range workload.All() {
		fmt.Fprintf(&list, "  %-16s %6d  %s\n", w.Name, w.Clients, w.Summary)
	}
	b := benchmark{length: 5 * time.Second}
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure your cluster, checking exclusion as it goes",
		Long: `Put a cluster under full load, and print its steps a second and its time to
acquire. Clients are spread over every --addr, and all keys begin with bench/.
With no names, it runs fresh, own, single and handoff. The deadlock workloads
make real incidents, which set off your alerts.

Workloads, with their clients and what each does in a step:
` + strings.TrimRight(list.String(), "\n"),
		Example: `  lockd bench
  lockd bench --addr n1:7400,n2:7400,n3:7400 crowd zipf --duration 30s
  lockd bench --rest fresh --clients 16 --json`,
		RunE: b.run,
	}
	for _, w := range workload.All() {
		cmd.ValidArgs = append(cmd.ValidArgs, w.Name)
	}
	b.conn, b.asJSON = connectionFlags(cmd), jsonFlag(cmd)
	durationVar(cmd.Flags(), &b.length, "duration", "how long to measure each workload")
	cmd.Flags().IntVar(&b.clients, "clients", 0, "how many clients, in place of each workload's own number")
	cmd.Flags().BoolVar(&b.rest, "rest", false, "make one HTTP request for each call, in place of the Go client's stream")
	cmd.Flags().BoolVar(&b.durable, "durable", false, "use durable sessions, whose holds outlive a loss of power")
	return cmd
}

func (b *benchmark) run(cmd *cobra.Command, names []string) error {
	workloads, err := b.choose(names)
	if err != nil {
		return err
	}
	system, err := b.connect()
	if err != nil {
		return err
	}
	defer system.Close()

	const row = "%-16s %7v %10v %10v %10v\n"
	var results []workload.Result
	for i, w := range workloads {
		progress, done := b.progress(cmd.ErrOrStderr(), w)
		result, err := w.Run(cmd.Context(), system, b.length, progress)
		if done(); err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		if results = append(results, result); *b.asJSON {
			continue
		}
		if i == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), row, "WORKLOAD", "CLIENTS", "STEPS/S", "MEDIAN", "P99")
		}
		fmt.Fprintf(cmd.OutOrStdout(), row, w.Name, w.Clients, int64(result.PerSecond),
			result.Median.Std().Round(time.Microsecond), result.P99.Std().Round(time.Microsecond))
	}
	if *b.asJSON {
		return printJSON(cmd.OutOrStdout(), map[string]any{"results": results})
	}
	return nil
}

func (b *benchmark) choose(names []string) ([]workload.Workload, error) {
	if b.length == 0 {
		return nil, usagef("--duration: give more than 0s")
	}
	if b.clients < 0 || b.clients > maxBenchClients {
		return nil, usagef("--clients: %d is out of range: give 1 to %d", b.clients, maxBenchClients)
	}
	if len(names) == 0 {
		names = []string{"fresh", "own", "single", "handoff"}
	}
	var workloads []workload.Workload
	for _, name := range names {
		w, err := workload.Named(name)
		if err != nil {
			return nil, usagef("%w", err)
		}
		if b.clients > 0 {
			w.Clients = b.clients
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

func (b *benchmark) connect() (workload.System, error) {
	e, err := b.conn.endpoint()
	if err != nil {
		return nil, err
	}
	cfg := workload.Config{Config: client.Config{Addrs: e.addrs, Token: e.token, TLS: e.tls}, Durable: b.durable}
	if b.rest {
		return workload.REST(cfg)
	}
	return workload.Lockd(cfg)
}

// progress keeps one line of a terminal up to date, until done wipes it.
// Anywhere else it only says what has begun, and to a script nothing.
func (b *benchmark) progress(out io.Writer, w workload.Workload) (update workload.Progress, done func()) {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		if !*b.asJSON {
			fmt.Fprintf(out, "running %s for %v\n", w.Name, b.length)
		}
		return nil, func() {}
	}
	const wipe = "\r\x1b[K"
	fmt.Fprintf(out, "%s: opening sessions", w.Name)
	update = func(elapsed time.Duration, steps int64) {
		fmt.Fprintf(out, wipe+"%s: %v of %v, %.0f steps/s", w.Name, elapsed.Round(time.Second), b.length, float64(steps)/elapsed.Seconds())
	}
	return update, func() { fmt.Fprint(out, wipe) }
}
