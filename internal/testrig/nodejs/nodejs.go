// Package nodejs builds clients/typescript for the tests and benchmarks that run it.
// Its own test runs that client's tests, with the servers that they need.
package nodejs

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Client is the TypeScript client, compiled.
type Client struct {
	Node string // the program
	Dir  string // clients/typescript
}

// Script returns the path of a compiled file of the client's tests, such as "agent.js".
func (c Client) Script(name string) string { return filepath.Join(c.Dir, "build", name) }

// Need returns the client, or ends the test as testenv.Need does.
func Need(t testing.TB) Client {
	t.Helper()
	_, err := find()
	testenv.Need(t, err)
	c, err := Build()
	testenv.Check(t, err)
	return c
}

// Build compiles the client and its tests, if they have changed. Its error is a
// testenv.ErrMissing if Node.js or the client's libraries are not installed.
var Build = sync.OnceValues(func() (Client, error) {
	c, err := find()
	if err != nil {
		return c, err
	}
	// The tests of several packages may get here at once.
	lock := flock.New(filepath.Join(c.Dir, "node_modules", ".build-lock"))
	if err := lock.Lock(); err != nil {
		return c, err
	}
	defer lock.Close()
	stamp := c.Script(".built")
	if lastChange(filepath.Join(c.Dir, "src"), filepath.Join(c.Dir, "test")).Before(lastChange(stamp)) {
		return c, nil
	}
	for _, project := range []string{".", "test"} {
		tsc := exec.Command(c.Node, c.compiler(), "--noCheck", "--project", project) // check.sh checks the types
		tsc.Dir = c.Dir
		if out, err := tsc.CombinedOutput(); err != nil {
			return c, fmt.Errorf("tsc: %w\n%s", err, out)
		}
	}
	return c, os.WriteFile(stamp, nil, 0o600)
})

func (c Client) compiler() string {
	return filepath.Join(c.Dir, "node_modules", "typescript", "bin", "tsc")
}

func find() (c Client, err error) {
	c.Node, err = testenv.Find("node")
	if err != nil {
		return c, err
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/lockd/lockd").Output()
	if err != nil {
		return c, fmt.Errorf("find the source of lockd: %w", err)
	}
	c.Dir = filepath.Join(strings.TrimSpace(string(root)), "clients", "typescript")
	if _, err := os.Stat(c.compiler()); err != nil {
		return c, fmt.Errorf("what `npm ci` puts in clients/typescript is %w", testenv.ErrMissing)
	}
	return c, nil
}

// lastChange returns the latest time of any file at or under the paths. Looking at
// them also tells go test that a cached result depends on them.
func lastChange(paths ...string) (latest time.Time) {
	for _, root := range paths {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(path); err == nil && info.ModTime().After(latest) {
				latest = info.ModTime()
			}
			return nil
		})
	}
	return latest
}
