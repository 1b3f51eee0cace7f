package deploy

import (
	"os"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

const unitFile = "systemd/lockd.service"

func TestSystemdAcceptsTheUnitAndRatesItHardened(t *testing.T) {
	installed, err := os.Executable() // verify wants the program to exist
	testenv.Check(t, err)
	verify := func(unit string) string {
		unit = strings.ReplaceAll(unit, "/usr/local/bin/lockd", installed)
		printed, err := tool(t, "systemd-analyze", "verify", write(t, t.TempDir(), "lockd.service", unit)).CombinedOutput()
		if err != nil {
			return err.Error() + ": " + string(printed)
		}
		return string(printed)
	}
	// It only warns of a misspelling, so any word on this unit counts.
	if complaints := verify(read(t, unitFile)); strings.Contains(complaints, "lockd.service") || strings.HasPrefix(complaints, "exit") {
		t.Error(complaints)
	}
	if !strings.Contains(verify(strings.Replace(read(t, unitFile), "ProtectHome", "ProtectHouse", 1)), "lockd.service") {
		t.Error("a misspelt setting went unnoticed")
	}
	output(t, tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=15", unitFile))
}
