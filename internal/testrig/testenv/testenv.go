package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Patience is how long Eventually waits. It is long because only a failing
// test, or one on a very busy machine, uses it up.
const Patience = 60 * time.Second

// Need ends the test if err, the reason why it cannot run here, is not nil.
func Need(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatalf("CI must be able to run this test: %v", err)
	}
	t.Skipf("cannot run here: %v", err)
}

// Program returns what Find does, or ends the test as Need does.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	path, err := Find(names...)
	Need(t, err)
	return path
}

// ErrMissing means that a program is not installed.
var ErrMissing = errors.New("not installed")

// Find returns the path of the first of names that is installed. A name is
// looked up in PATH, unless it is an absolute path or pattern; of a pattern's
// matches, the last in lexical order is preferred.
func Find(names ...string) (string, error) {
	for _, name := range names {
		candidates := []string{name}
		if filepath.IsAbs(name) {
			candidates, _ = filepath.Glob(name) // a malformed pattern matches nothing
		}
		for _, candidate := range slices.Backward(candidates) {
			if path, err := exec.LookPath(candidate); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s is %w", strings.Join(names, " or "), ErrMissing)
}

// Check ends the test if any of errs is not nil.
func Check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until done returns true, and fails the test if Patience runs
// out first. what finishes the sentence "gave up waiting until".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, gave up waiting until %s", Patience, what)
			return
		}
		time.Sleep(pause)
	}
}
