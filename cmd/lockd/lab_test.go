package main

import (
	"bytes"
	"strings"
	"testing"
)

func TestLab(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"lab --nodes 2", 0, "| Ricart-Agrawala | 2 "},
		{"lab --nodes 2 --seed 9 --json", 0, `"seed": 9`},
		{"lab --trace", 0, ": request at 1"},
		{"lab --trace Bully", 0, "coordinator"},
		{"lab --trace lockd --json", 0, `"mermaid": "sequenceDiagram`},
		{"lab --trace paxos", exitUsage, "use one of bully"},
		{"lab bully", exitUsage, "add --trace"},
		{"lab --nodes 1", exitUsage, "2 to 16 nodes"},
	} {
		var out bytes.Buffer
		if status := run(t.Context(), strings.Fields(c.line), streams{out: &out, err: &out}); status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: status %d, and no %q in:\n%s", c.line, status, c.want, &out)
		}
	}
}
