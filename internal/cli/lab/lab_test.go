package lab

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func mustRun(t *testing.T, seed uint64, nodes int) *Results {
	t.Helper()
	r, err := Run(seed, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

var sizes = []int{MinNodes, 3, DefaultNodes, 8, MaxNodes}

func TestMutexCostsAreThoseOfTheTheory(t *testing.T) {
	for _, nodes := range sizes {
		s, n := setting{seed: 1, nodes: nodes}, float64(nodes)
		ring := measureCost(s, "", startTokenRing)
		if ring.InTurn < 1 || ring.InTurn > n-1 {
			t.Errorf("%d nodes: the token made %v hops between two users", nodes, ring.InTurn)
		}
		for _, c := range [][2]MutexCost{
			{measureCost(s, "", startCentral), {InTurn: 3, SameNode: 3, Contended: 3, Handoff: 2}},
			{ring, {InTurn: ring.InTurn, SameNode: n, Contended: 1, Idle: 1000, Handoff: 1}},
			{measureCost(s, "", startRicartAgrawala), {InTurn: 2 * (n - 1), SameNode: 2 * (n - 1), Contended: 2 * (n - 1), Handoff: 1}},
		} {
			if c[0] != c[1] {
				t.Errorf("%d nodes: counted %+v, but the theory says %+v", nodes, c[0], c[1])
			}
		}
	}
}

func TestLockdCostsARoundAndAJournalEntry(t *testing.T) {
	for _, n := range []int{2, 3, 8, 64} {
		backups := n / 2
		want := Scaling{Nodes: n, Fresh: 2 * backups, Handoff: 2 * backups, Round: 2*(n-1) + 2*backups, Token: 2 * backups, Release: 2 * backups, Snapshot: n*(n-1) + n - 1}
		if got := measureScaling(setting{seed: 1, nodes: n}); got != want {
			t.Errorf("counted %+v, but the theory says %+v", got, want)
		}
	}
}

func TestLockdGoesOnAfterACrash(t *testing.T) {
	for _, crash := range []bool{false, true} {
		trial := tryMutex(setting{seed: 2, nodes: 3}, "lockd", startLockd, crash)
		if trial.Unsafe > 0 || trial.Stalled > 0 || !crash && trial.OutOfOrder > 0 {
			t.Errorf("%+v", trial)
		}
	}
}

func TestTextbookMutexesAreSafeButStallOnACrash(t *testing.T) {
	for _, m := range mutexes[:3] {
		for _, crash := range []bool{false, true} {
			trial := tryMutex(setting{seed: 2, nodes: DefaultNodes}, m.name, m.start, crash)
			causal := m.name == "Ricart-Agrawala"
			if trial.Unsafe > 0 || (trial.Stalled > 0) != crash || (trial.OutOfOrder == 0) != causal {
				t.Errorf("%+v", trial)
			}
		}
	}
}

// rude enters without asking.
type rude struct{ enter func() }

func (r rude) request()           { r.enter() }
func (rude) exit()                {}
func (rude) receive(int, message) {}

func TestTrialsCatchAnUnsafeMutex(t *testing.T) {
	trial := tryMutex(setting{seed: 1, nodes: 3}, "rude", func(s setting, enter func(int)) mutex {
		return textbook{newNetwork(s, s.nodes, func(p port) process { return rude{func() { enter(p.id) }} })}
	}, false)
	if trial.Unsafe == 0 {
		t.Errorf("%+v", trial)
	}
}

func TestElectionsAreThoseOfTheTheory(t *testing.T) {
	// Among k live processes, of which each challenges all above it and is
	// answered by the live ones, and the highest tells the rest.
	bully := func(k, unreachable int) int { return k*(k-1) + k*unreachable + k - 1 }
	for _, n := range sizes {
		low := n / 2
		for i, want := range []Election{
			{Messages: 2 * n, Leaders: []int{n - 1}},
			{Messages: 3*n - 1, Leaders: []int{n - 1}},
			{Messages: n - 1},
			{Messages: 1 + n - 2, Leaders: []int{n - 2}},
			{Messages: bully(n-1, 1), Leaders: []int{n - 2}},
			{Messages: bully(low, n-low) + bully(n-low, 0) + low, Leaders: []int{low - 1, n - 1}},
		} {
			got := electionCases[i].run(setting{seed: 1, nodes: n})
			if got.Messages != want.Messages || !slices.Equal(got.Leaders, want.Leaders) {
				t.Errorf("%d nodes: got %+v, but the theory says %d messages and leaders %v", n, got, want.Messages, want.Leaders)
			}
		}
	}
}

func TestALongerTimeoutTradesSpeedForFewerMistakes(t *testing.T) {
	rows := measureDetections(setting{seed: 3})
	for i, d := range rows {
		if i%3 > 0 && (d.DetectMs <= rows[i-1].DetectMs || d.FalseSuspicions > rows[i-1].FalseSuspicions) {
			t.Errorf("%+v follows %+v", d, rows[i-1])
		}
	}
	// A crash comes half an interval after the last beat, on average.
	if calm := rows[0]; calm.FalseSuspicions > 0 || calm.DetectMs < 90 || calm.DetectMs > 110 {
		t.Errorf("with short delays: %+v", calm)
	}
	if rows[6].FalseSuspicions <= rows[3].FalseSuspicions {
		t.Errorf("longer delays gave %+v after %+v", rows[6], rows[3])
	}
}

func TestGeneralsAgreeOnlyWithUnderAThirdOfTraitors(t *testing.T) {
	for _, army := range [][2]int{{3, 1}, {4, 1}, {5, 1}, {6, 2}, {7, 2}} {
		n, m := army[0], army[1]
		messages, round := 0, 1
		for i := range m + 1 {
			round *= n - 1 - i
			messages += round
		}
		a := measureAgreement(setting{seed: 4}, n, m)
		if fails := n <= 3*m; a.Messages != messages || (a.Failures > 0) != fails || (a.Counterexample != "") != fails {
			t.Errorf("%+v, with %d messages in theory", a, messages)
		}
	}
}

func TestOnlyChandyLamportSeesNoPhantoms(t *testing.T) {
	for _, m := range []method{polling, markersOnly, chandyLamport} {
		if o := observe(setting{seed: 5}, m, 5000); o.Real == 0 || (o.Phantoms == 0) != (m == chandyLamport) {
			t.Errorf("%+v", o)
		}
	}
}

func TestTheSeedDecidesEverything(t *testing.T) {
	first, again, other := mustRun(t, 7, 3), mustRun(t, 7, 3), mustRun(t, 8, 3)
	other.Seed = 7
	if !reflect.DeepEqual(first, again) || reflect.DeepEqual(first, other) {
		t.Error("results do not follow the seed")
	}
}

func TestEveryTraceIsASequenceDiagram(t *testing.T) {
	line := regexp.MustCompile(`^    (participant p\d+|Note over p\d+: [\w ]+|p\d+(->>|-x)p\d+: [\w \[\]]+)$`)
	for _, name := range Traces() {
		for _, nodes := range sizes {
			text, err := Trace(" "+strings.ToUpper(name), 1, nodes)
			body, ok := strings.CutPrefix(text, "sequenceDiagram\n")
			if err != nil || !ok || !strings.Contains(body, "->>") && !strings.Contains(body, "-x") {
				t.Fatalf("%s: %v\n%s", name, err, text)
			}
			for text := range strings.Lines(body) {
				if !line.MatchString(strings.TrimSuffix(text, "\n")) {
					t.Errorf("%s: %q", name, text)
				}
			}
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, nodes := range []int{-1, MinNodes - 1, MaxNodes + 1} {
		if _, err := Run(1, nodes); err == nil {
			t.Errorf("%d nodes were accepted", nodes)
		}
	}
	if _, err := Trace("paxos", 1, 3); err == nil || !strings.Contains(err.Error(), "bully") {
		t.Errorf("an unknown algorithm gave %v", err)
	}
}

func TestTheManualHasTodaysFigures(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/lab.md")
	if err != nil {
		t.Fatal(err)
	}
	var parts []string
	for _, table := range mustRun(t, 1, DefaultNodes).Tables() {
		parts = append(parts, table.String())
	}
	diagram, err := Trace("ricart-agrawala", 1, 3)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range append(parts, diagram) {
		if !strings.Contains(string(manual), part) {
			t.Errorf("docs/lab.md should have:\n%s", part)
		}
	}
}
