package lockd_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// The pattern ./... stops at a nested module, so this runs the tests of those
// that go.work lists. To pass them flags, use `go test work`.
func TestNestedModules(t *testing.T) {
	patterns := []string{"test"}
	// Listing every directory also tells go test when a cached result is out of date.
	testenv.Check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, path == ".", path == "go.mod":
			return err
		case entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "node_modules" || path == "bench"):
			return fs.SkipDir
		case entry.Name() == "go.mod":
			patterns = append(patterns, "./"+filepath.Dir(path)+"/...")
		}
		return nil
	}))
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "go"), patterns...).CombinedOutput()
	t.Logf("go %v:\n%s", patterns, out)
	testenv.Check(t, err)
}
