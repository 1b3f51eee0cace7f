package lab

import (
	"fmt"
	"strings"
)

// Table is one experiment's results, for people.
type Table struct {
	Title string
	rows  [][]string // the headings first
}

func newTable[R any](title, headings string, rows []R, cells func(R) []any) Table {
	t := Table{Title: title, rows: [][]string{strings.Split(headings, " | ")}}
	for _, row := range rows {
		var texts []string
		for _, cell := range cells(row) {
			texts = append(texts, fmt.Sprint(cell))
		}
		t.rows = append(t.rows, texts)
	}
	return t
}

// String lays the table out as Markdown that also reads well in a terminal.
func (t Table) String() string {
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var b strings.Builder
	for r, row := range t.rows {
		for i, cell := range row {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
		if r == 0 {
			for _, width := range widths {
				b.WriteString("|" + strings.Repeat("-", width+2))
			}
			b.WriteString("|\n")
		}
	}
	return b.String()
}

// Tables lays out every result.
func (r *Results) Tables() []Table {
	return []Table{
		newTable(fmt.Sprintf("Mutual exclusion on %d nodes: messages per entry, idle traffic and handoff delay", r.Nodes),
			"algorithm | in turn | same node | contended | idle, per second | handoff, hops", r.MutexCosts,
			func(c MutexCost) []any {
				return []any{c.Algorithm, c.InTurn, c.SameNode, c.Contended, c.Idle, c.Handoff}
			}),
		newTable("Mutual exclusion: runs in which a checker found a violation",
			"algorithm | crashes | runs | two inside | stalled | out of causal order", r.MutexTrials,
			func(t MutexTrial) []any {
				return []any{t.Algorithm, count(t.Crash), t.Runs, t.Unsafe, t.Stalled, t.OutOfOrder}
			}),
		newTable("lockd: messages between nodes, by size of cluster",
			"nodes | fresh key | handoff | grant by a round | grant by a token | release | snapshot", r.Scaling,
			func(s Scaling) []any {
				return []any{s.Nodes, s.Fresh, s.Handoff, s.Round, s.Token, s.Release, s.Snapshot}
			}),
		newTable(fmt.Sprintf("Election among p0 to p%d", r.Nodes-1),
			"algorithm | case | messages | leader", r.Elections,
			func(e Election) []any { return []any{e.Algorithm, e.Case, e.Messages, names(e.Leaders)} }),
		newTable(fmt.Sprintf("Failure detection, with a heartbeat every %v", beatInterval),
			"typical delay, ms | time-out, ms | time to detect, ms | beats | false suspicions", r.Detection,
			func(d Detection) []any { return []any{d.DelayMs, d.TimeoutMs, d.DetectMs, d.Beats, d.FalseSuspicions} }),
		newTable("Byzantine generals, with oral messages; p0 commands",
			"generals | traitors | messages | runs | failures | first counterexample", r.Agreement,
			func(a Agreement) []any {
				return []any{a.Generals, a.Traitors, a.Messages, a.Runs, a.Failures, a.Counterexample}
			}),
		newTable(fmt.Sprintf("Global state of %d processes: deadlocks reported", observedNodes),
			"method | rounds | real | phantom", r.GlobalState,
			func(o Observation) []any { return []any{o.Method, o.Rounds, o.Real, o.Phantoms} }),
	}
}

// names lists processes in words.
func names(ids []int) string {
	if len(ids) == 0 {
		return "none"
	}
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = fmt.Sprint("p", id)
	}
	return strings.Join(words, " and ")
}
