package sim

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/testrig/proctest"
)

var plant = flag.Bool("planted", false, "build the simulator with planted bugs, and check that each is caught")

const (
	// bugVariable names the one bug that is switched on in a planted binary.
	bugVariable = "LOCKD_PLANTED_BUG"
	huntSeeds   = 30_000
)

// TestPlantedBugsAreCaught builds this package's tests once, over patched copies
// of the sources, so that no switch for a bug exists in the product.
func TestPlantedBugsAreCaught(t *testing.T) {
	if !*plant {
		t.Skip("needs a build of its own: pass -planted")
	}
	binary := filepath.Join(t.TempDir(), "planted.test.exe")
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", writeOverlay(t), "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	runWith := func(bug, test string) (string, error) {
		cmd := exec.Command(binary, "-test.v", "-test.run", test)
		cmd.Env = append(os.Environ(), bugVariable+"="+bug)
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
		if b.name == os.Getenv(bugVariable) {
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

// writeOverlay patches every bug in, each behind a test of bugVariable, and
// returns the file for go's -overlay flag.
func writeOverlay(t *testing.T) string {
	var patches []proctest.Patch
	for _, b := range bugs {
		becomes := strings.NewReplacer("BUG", fmt.Sprintf("(planted == %q)", b.name), "SAME", b.at).Replace(b.becomes)
		dir := filepath.Dir(b.file)
		variable := fmt.Sprintf("package %s\nimport \"os\"\nvar planted = os.Getenv(%q)\n", filepath.Base(dir), bugVariable)
		patches = append(patches,
			proctest.Patch{File: b.file, Old: b.at, New: becomes},
			proctest.Patch{File: filepath.Join(dir, "planted.go"), New: variable})
	}
	overlay, err := proctest.Overlay(t.TempDir(), patches...)
	if err != nil {
		t.Fatal(err)
	}
	return overlay
}
