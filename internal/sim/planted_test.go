package sim

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/testrig/plant"
)

var planted = flag.Bool("planted", false, "build the simulator with planted bugs, and check that each is caught")

const huntSeeds = 30_000

func sourceRoot(t *testing.T) string {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// A bug's place is marked in the source by a comment, such as "//plant:skip NAME"
// at the end of a statement. The comment moves with its line, and package plant
// finds it wherever it is. This test notices when one is lost, copied, or left on
// a line that its kind cannot change, without building anything.
func TestEachBugHasOneAnchorAndEachAnchorABug(t *testing.T) {
	anchors, err := plant.Find(sourceRoot(t))
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Clone(plantedElsewhere)
	for _, b := range bugs {
		names = append(names, b.name)
		if found, _ := filepath.Glob("testdata/*/" + b.scenario); b.scenario != "" && len(found) != 1 {
			t.Errorf("the bug %s names the scenario %s, of which there are %d", b.name, b.scenario, len(found))
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(anchors, func(a plant.Anchor) bool { return a.Name == name }) {
			t.Errorf("the bug %s has no anchor: put its comment back where that mistake could be made", name)
		}
	}
	for _, a := range anchors {
		if !slices.Contains(names, a.Name) {
			t.Errorf("%s:%d: the anchor %s is not listed in bugs_test.go", a.File, a.Line, a.Name)
		}
	}
}

// TestPlantedBugsAreCaught builds this package's tests once, with every bug planted
// in a copy of the source. Then it runs them for each bug, with only that one on.
func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("needs a build of its own: pass -planted")
	}
	overlay, err := plant.Switched(t.TempDir(), sourceRoot(t))
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(t.TempDir(), "planted.test.exe")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	runWith := func(bug, test string) (string, error) {
		cmd := exec.Command(binary, "-test.v", "-test.run", test)
		cmd.Env = append(os.Environ(), plant.Variable+"="+bug)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := runWith("", "Promise|Calls|Seeds"); err != nil {
		t.Fatalf("with no bug switched on: %v\n%s", err, out)
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			if b.rule != "" {
				out, err := runWith(b.name, "^TestHuntForAPlantedBug$")
				if t.Log(out); err != nil {
					t.Errorf("no seed broke %q", b.rule)
				}
			}
			if b.scenario != "" {
				if out, _ := runWith(b.name, "(Promise|Calls)/^"+b.scenario+"$"); !strings.Contains(out, "--- FAIL: Test") {
					t.Errorf("the scenario %s passes", b.scenario)
				}
			}
		})
	}
}

// TestHuntForAPlantedBug runs in a planted binary. It passes once a seed breaks
// the rule that the bug should.
func TestHuntForAPlantedBug(t *testing.T) {
	for _, b := range bugs {
		if b.name == os.Getenv(plant.Variable) {
			hunt(t, b.rule)
			return
		}
	}
	t.Skip("no bug is planted")
}

func hunt(t *testing.T, rule check.Rule) {
	others := map[check.Rule]int{}
	for seed := range uint64(huntSeeds) {
		_, err := Run(seed, seed%4 != 0, nil)
		if v, ok := errors.AsType[*check.Violation](err); ok && v.Rule == rule {
			t.Logf("seed %d, %.200v", seed, err)
			return
		} else if ok {
			if others[v.Rule]++; others[v.Rule] == huntSeeds/10 {
				break
			}
		}
	}
	t.Errorf("the seeds broke only %v", others)
}
