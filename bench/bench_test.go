package main

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestNumbers(t *testing.T) {
	for x, want := range map[float64]string{0.1234: "0.123", 12.34: "12.3", 999.9: "1,000", 1234567: "1,230,000", -123456: "-123,000"} {
		if got := number(x); got != want {
			t.Errorf("%v is written %s, want %s", x, got, want)
		}
	}
}

func TestRowsCompareMedians(t *testing.T) {
	work := trial{name: "work"}
	res := &results{runs: map[[2]string][]figures{
		{"lockd", "work"}: {{"x": 90}, {"x": 110}, {"x": 100}},
		{"peer", "work"}:  {{"x": 40}},
	}}
	for peer, want := range map[string]string{"peer": "100 ±10%|peer 40 (2.5×)", "absent": "100 ±10%|"} {
		if got := strings.Join(compare("", "", "", work, "x", "lockd", peer).cells(res), "|"); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want it to end with %s", got, want)
		}
	}
}

func TestUnknownNameIsRefused(t *testing.T) {
	if err := run(t.Context(), []string{"-rows", "frsh"}, new(strings.Builder)); err == nil || !strings.Contains(err.Error(), "frsh") {
		t.Fatalf("got %v", err)
	}
}

func TestEachSystemRunsARow(t *testing.T) {
	for system, row := range map[string]string{
		"lockd": "handoff", "etcd": "handoff", "zookeeper": "handoff", "postgres-tuned": "deadlock",
		"lockd-far": "far-handoff", "etcd-far": "far-handoff", "redlock": "fresh", "go-redis": "fresh", "rueidis": "zipf",
		"node-lockd": "node-64", "node-etcd": "node-alone", "node-redis": "node-64", "threads-lockd": "threads-alone",
		"threads-etcd": "threads-alone", "asyncio-redis": "asyncio-alone",
	} {
		t.Run(system, func(t *testing.T) {
			var table strings.Builder
			if err := run(t.Context(), []string{"-rows", row, "-systems", system, "-length", "50ms", "-repeats", "1"}, &table); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(table.String(), testenv.ErrMissing.Error()) {
				testenv.Need(t, testenv.ErrMissing)
			}
			if cells := strings.Split(strings.Split(table.String(), "\n")[2], "|"); !strings.ContainsAny(cells[3]+cells[4], "123456789") {
				t.Fatalf("no figure in:\n%s", &table)
			}
		})
	}
}
