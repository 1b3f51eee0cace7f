package databases

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/dbtest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestTheGuidesProgramBreaksAPoolDeadlock(t *testing.T) {
	guide, err := os.ReadFile("../../../../docs/pool-tutorial.md")
	testenv.Check(t, err)
	_, program, _ := strings.Cut(string(guide), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	file := filepath.Join(t.TempDir(), "main.go")
	testenv.Check(t, os.WriteFile(file, []byte(program), 0o600))
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "run", file)
	cmd.Env = append(os.Environ(), "LOCKD_ADDR="+shop.Addrs()[0], "DATABASE_URL="+dbtest.Postgres(t).URL(dbtest.App))
	out, err := cmd.CombinedOutput()
	text := string(out)
	if t.Log(text); err != nil || strings.Count(text, "lost a deadlock") != 1 || strings.Count(text, "is done") != 2 || !strings.Contains(text, "main.go:") {
		t.Fatalf("got %v, want one loss with its line, and two orders done", err)
	}
}
