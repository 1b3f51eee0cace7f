package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/contract"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var chaosFor = flag.Duration("chaos.for", 0, "how long each chaos test goes on; by default, one round on each cluster")

func TestChaos(t *testing.T) {
	if !isolate(t) {
		return
	}
	sizes := []int{3, 5}
	for _, size := range sizes {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			endure(t, startSecured(t, proctest.Binary(t), size), *chaosFor/time.Duration(len(sizes)))
		})
	}
}

func TestChaosOnTheManualsCluster(t *testing.T) {
	if isolate(t) {
		endure(t, startFromManual(t), *chaosFor)
	}
}

// endure puts a cluster through rounds of every fault for a time, and at least one.
func endure(t *testing.T, c *proctest.Cluster, length time.Duration) {
	load := newLoad(t, c)
	load.Guests = startGuests(t, c)
	for end, rounds := time.Now().Add(length), 1; ; rounds++ {
		if err := round(t, c, load, faults); err != nil {
			t.Fatal(err)
		}
		// An unlucky order of faults can leave the workers little time in a round.
		if time.Now().After(end) && (hasDoneAll(load) || rounds >= 3) {
			break
		}
	}
	t.Logf("checked %v; the store turned away %d stale fences", load.Tally(), load.Store.Refused())
	for _, guest := range load.Guests {
		t.Logf("%d of the grants were to %s", guest.Grants.Load(), guest.Name)
	}
	if !hasDoneAll(load) {
		t.Error("the load did not do all that it is meant to")
	}
}

// hasDoneAll reports whether there has been a victim, and a grant in each mode and to each guest.
func hasDoneAll(load *Load) bool {
	tally, idle := load.Tally(), func(guest *Guest) bool { return guest.Grants.Load() == 0 }
	return tally.Victims > 0 && !slices.Contains(tally.Grants[wire.Shared:], 0) && !slices.ContainsFunc(load.Guests, idle)
}

// startGuests starts each client in another language that can run here.
func startGuests(t *testing.T, c *proctest.Cluster) (guests []*Guest) {
	for _, other := range contract.Clients[1:] {
		var cmd *exec.Cmd
		t.Run(other.Name, func(t *testing.T) { cmd = other.Command(t) }) // a missing program skips only this
		if cmd == nil {
			continue
		}
		guest, err := NewGuest(t.Context(), other.Name, contract.StartAgent(t, cmd), c)
		testenv.Check(t, err)
		guests = append(guests, guest)
	}
	return guests
}

// round strikes each fault once, in any order, and returns the broken promises.
func round(t *testing.T, c *proctest.Cluster, load *Load, faults []fault) error {
	var story strings.Builder
	load.Start(t.Context())
	awaitGrants(t, load)
	for _, i := range rand.Perm(len(faults)) {
		s := newScene(t, c)
		fmt.Fprintf(&story, "at %v (%s): %s, the few being %v\n", load.Now(), time.Now().Format("15:04:05.000"), faults[i].name, names(s.few))
		faults[i].strike(s, func() {
			// Most faults just outlast detection. In a long run, some outlast leases.
			if time.Sleep(jitter(700 * time.Millisecond)); *chaosFor > 0 && rand.N(8) == 0 {
				time.Sleep(jitter(usualTTL))
			}
		})
		awaitGrants(t, load)
		time.Sleep(jitter(250 * time.Millisecond))
	}
	if err := load.Finish(t.Context()); err != nil {
		return fmt.Errorf("%w\nthe faults were:\n%s", err, &story)
	}
	return nil
}

func awaitGrants(t *testing.T, load *Load) {
	before := load.Tally().Grants
	testenv.Eventually(t, "something is granted", func() bool { return load.Tally().Grants != before })
}

// plantedBugs name anchors in the server's source; see package plant. Each is
// planted in a build for this test alone.
var plantedBugs = []struct{ name, verdict string }{
	{"backup-keeps-nothing", "of its lease left"},
	{"replies-not-deferred", "not linearizable"},
}

func TestPlantedBugIsCaught(t *testing.T) {
	if !isolate(t) {
		return
	}
	for _, planted := range plantedBugs {
		t.Run(planted.name, func(t *testing.T) {
			binary, err := proctest.BuildPlanted(t.TempDir(), planted.name)
			testenv.Check(t, err)
			c := startSecured(t, binary, 3)
			load := newLoad(t, c)
			for range 10 {
				if err := round(t, c, load, []fault{kill}); err != nil && strings.Contains(err.Error(), planted.verdict) {
					t.Logf("caught: %.300s", err)
					return
				}
			}
			t.Error("the bug went unnoticed")
		})
	}
}
