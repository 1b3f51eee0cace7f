package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Python returns the interpreter in LOCKD_PYTHON, or else python3. It ends the test
// as Need does unless that has the Python client's libraries, and these modules.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	python := Program(t, cmp.Or(os.Getenv("LOCKD_PYTHON"), "python3"))
	const findMissing = "import importlib.util, sys; print(*[m for m in sys.argv[1:] if not importlib.util.find_spec(m)])"
	out, err := exec.Command(python, append([]string{"-c", findMissing, "msgpack", "websockets"}, modules...)...).Output()
	Need(t, err)
	if missing := strings.TrimSpace(string(out)); missing != "" {
		Need(t, fmt.Errorf("%s lacks %s: set LOCKD_PYTHON to one that has them", python, missing))
	}
	return python
}
