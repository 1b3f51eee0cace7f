package main

import (
	"testing"

	"github.com/lockd/lockd/internal/cli/workload"
)

func TestBenchPrintsATableOrJSON(t *testing.T) {
	oneNode(t)
	wantMatch(t, invoke(t, 0, "bench", "--duration", "20ms", "Handoff"), `handoff +16 +[1-9]`)
	results := decodeOutput[struct{ Results []workload.Result }](t, "bench", "--json", "--rest", "--duration", "20ms", "--clients", "3", "own").Results
	if len(results) != 1 || results[0].Clients != 3 || results[0].Steps == 0 {
		t.Errorf("got %+v", results)
	}
}

func TestBenchRefusesBadInput(t *testing.T) {
	oneNode(t)
	wantMatch(t, invoke(t, exitUsage, "bench", "frsh"), `"frsh" is not a workload: use fresh`)
	wantMatch(t, invoke(t, exitUsage, "bench", "--clients", "-1"), `--clients: -1 is out of range`)
	wantMatch(t, invoke(t, exitUsage, "bench", "--duration", "0s"), `--duration`)
}
