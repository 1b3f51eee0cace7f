package proctest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/lockd/lockd/internal/testrig/plant"
)

const module = "github.com/lockd/lockd"

// Binary returns the path of lockd, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := cachedBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// cachedBinary builds to a fixed path, where the tests of other packages find
// the binary up to date and need not link it again.
var cachedBinary = sync.OnceValues(func() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "lockd-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	return Build(dir)
})

// moduleRoot returns the directory of lockd's module.
func moduleRoot() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the source of %s: %w", module, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Build compiles lockd into dir, with extra flags for go build, and returns its path.
func Build(dir string, flags ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	path, err := filepath.Abs(filepath.Join(dir, "lockd"))
	if err != nil {
		return "", err
	}
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	build := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-o", path}, flags...), "./cmd/lockd")...)
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build lockd: %w\n%s", err, out)
	}
	return path, visitSource(root)
}

// BuildPlanted is Build with the named mistakes planted; see package plant.
func BuildPlanted(dir string, names ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	overlay, err := plant.Fixed(dir, root, names...)
	if err != nil {
		return "", err
	}
	return Build(dir, "-overlay", overlay)
}

// visitSource lists every directory, which tells go test that a cached result
// depends on them. It cannot see what a child process compiled.
func visitSource(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return nil
	})
}
