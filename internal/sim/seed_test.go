package sim

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 2000, "how many seeds to run")
	trace     = flag.Bool("events", false, "print every event of the first seed, and run no other")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a run keeps almost nothing
	m.Run()
}

func TestSeedsWithoutFaults(t *testing.T) { runSeeds(t, false) }
func TestSeedsWithFaults(t *testing.T)    { runSeeds(t, true) }

func runSeeds(t *testing.T, faults bool) {
	var out io.Writer
	count := *seeds
	if *trace {
		buffered := bufio.NewWriter(os.Stdout)
		defer buffered.Flush()
		out, count = buffered, 1
	}
	const maxFailures = 10
	var total Counts
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+count && failures < maxFailures; seed++ {
		counts, err := Run(seed, faults, out)
		if total.add(counts); err != nil {
			failures++
			t.Errorf("seed %d, %v\nreplay: go test ./internal/sim -run '^%s$' -seed %d -events -v", seed, err, t.Name(), seed)
		}
	}
	t.Logf("%d seeds from %d: %+v", count, *firstSeed, total)
	if count >= 1000 && failures == 0 &&
		(min(total.Grants, total.Victims, total.OutsideVictims, total.Moves, total.Compactions) == 0 ||
			min(total.Loans, total.FamilyVictims, total.CallVictims, total.PoolVictims, total.StatementVictims, total.Finals, total.Suspected, total.Lingerers, total.EarlyCloses) == 0 ||
			faults && min(total.LostHomes, total.RestoredHomes, total.Prefills) == 0) {
		t.Errorf("the seeds leave something untried: %+v", total)
	}
}

func (c *Counts) add(more Counts) {
	c.Steps += more.Steps
	c.Grants += more.Grants
	c.Victims += more.Victims
	c.OutsideVictims += more.OutsideVictims
	c.Moves += more.Moves
	c.Views += more.Views
	c.Elections += more.Elections
	c.Faults += more.Faults
	c.LostHomes += more.LostHomes
	c.RestoredHomes += more.RestoredHomes
	c.Compactions += more.Compactions
	c.Prefills += more.Prefills
	c.Loans += more.Loans
	c.FamilyVictims += more.FamilyVictims
	c.CallVictims += more.CallVictims
	c.PoolVictims += more.PoolVictims
	c.StatementVictims += more.StatementVictims
	c.Finals += more.Finals
	c.Suspected += more.Suspected
	c.Lingerers += more.Lingerers
	c.EarlyCloses += more.EarlyCloses
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(100) {
		var first, again bytes.Buffer
		untraced := fmt.Sprint(Run(seed, true, nil))
		traced := fmt.Sprint(Run(seed, true, &first))
		if fmt.Sprint(Run(seed, true, &again)) != traced || traced != untraced || !bytes.Equal(first.Bytes(), again.Bytes()) {
			t.Fatalf("seed %d ran differently the second time", seed)
		}
	}
}
