package waitgraph

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// DOT returns the graph in the language of Graphviz. Deadlocked sessions are
// red, soft edges dashed, and what lies outside lockd is dotted. Edges to children
// and callees have hollow heads, and are dashed if uncertain.
func (g *Graph) DOT() string {
	var b strings.Builder
	b.WriteString("digraph waits {\n  rankdir=LR;\n  node [shape=box, style=rounded];\n")
	for _, v := range g.Sessions {
		fmt.Fprintf(&b, `  %s [label="%s"`, dotID(v.ID), label(v.lines(), dotEscaper.Replace, `\n`))
		if v.Deadlocked {
			b.WriteString(", color=red, penwidth=2")
		}
		if v.Outside {
			b.WriteString(`, style="rounded,dotted"`)
		}
		b.WriteString("];\n")
	}
	styles := map[string]string{EdgeQueue: ", style=dashed", EdgeOutside: ", style=dotted"}
	for _, e := range g.Edges {
		style := styles[e.Kind]
		if e.isLink() {
			style = ", arrowhead=empty"
		}
		if e.Uncertain {
			style += ", style=dashed"
		}
		fmt.Fprintf(&b, "  %s -> %s [label=\"%s\"%s];\n", dotID(e.Waiter), dotID(e.Blocker), label(e.lines(), dotEscaper.Replace, `\n`), style)
	}
	b.WriteString("}\n")
	return b.String()
}

// Graphviz reads both backslash escapes and HTML entities in a label.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

// dotID keeps different ids different. Go's quoting is also valid in DOT.
func dotID(id string) string { return strconv.Quote(id) }

// Mermaid returns the graph as a Mermaid flowchart. Deadlocked sessions are
// red, soft edges dotted, and waits outside lockd thick. Edges to children and
// callees have round heads, and are dotted if uncertain.
func (g *Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart LR\n  classDef deadlocked stroke:#d00,stroke-width:3px\n")
	numbers := make(map[string]int, len(g.Sessions))
	for i, v := range g.Sessions {
		numbers[v.ID] = i
		fmt.Fprintf(&b, `  s%d["%s"]`, i, label(v.lines(), mermaidEscape, "<br>"))
		if v.Deadlocked {
			b.WriteString(":::deadlocked")
		}
		b.WriteByte('\n')
	}
	arrows := map[string]string{EdgeHold: "-->", EdgeQueue: "-.->", EdgeOutside: "==>"}
	for _, e := range g.Edges {
		arrow := arrows[e.Kind]
		if e.Uncertain {
			arrow = "-.-o"
		} else if e.isLink() {
			arrow = "--o"
		}
		fmt.Fprintf(&b, "  s%d %s|\"%s\"| s%d\n", numbers[e.Waiter], arrow, label(e.lines(), mermaidEscape, "<br>"), numbers[e.Blocker])
	}
	return b.String()
}

// mermaidEscape writes as an entity all punctuation that is not known to be
// harmless, since a label passes through Mermaid's parser, Markdown and HTML.
func mermaidEscape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r > unicode.MaxASCII || isAlphanumeric(byte(r)) || strings.ContainsRune(" /-.,", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

func label(lines []string, escape func(string) string, lineBreak string) string {
	var shown []string
	for _, line := range lines {
		if line != "" {
			shown = append(shown, escape(printable.Text(line)))
		}
	}
	if len(shown) == 0 {
		return " " // Mermaid refuses an empty label
	}
	return strings.Join(shown, lineBreak)
}

func (v Vertex) lines() []string {
	if v.Outside {
		return []string{v.ID}
	}
	return []string{v.Name, v.ID, v.Node}
}

func (e Edge) isLink() bool {
	return e.Kind == EdgeChild || e.Kind == EdgeCall || e.Kind == EdgeAwait || e.Kind == EdgeStatement
}

func (e Edge) lines() []string {
	detail := e.Mode
	switch {
	case e.Uncertain:
		return []string{e.What, e.Kind + ", uncertain"}
	case e.isLink():
		return []string{e.What, e.Kind}
	case e.Kind == EdgeOutside:
		detail = "in " + e.Source
	case e.Mode == wire.Permit.String():
		detail = fmt.Sprintf("%d of %s", e.Count, printable.Count(int(e.Limit), "permit"))
	}
	if e.Kind == EdgeQueue {
		detail += ", queued behind"
	}
	return []string{e.Key, detail}
}

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }
