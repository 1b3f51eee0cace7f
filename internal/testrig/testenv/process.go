package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Background starts a server, and kills it when the test ends. If the test has
// failed, the end of what the server printed goes in the test's log.
func Background(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
		if printed, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), printed[max(0, len(printed)-4000):])
		}
	})
}
