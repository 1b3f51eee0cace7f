package testenv

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	ended string
}

func (v *verdict) Helper()               {}
func (v *verdict) Skipf(string, ...any)  { v.end("skipped") }
func (v *verdict) Fatalf(string, ...any) { v.end("failed") }

func (v *verdict) end(how string) {
	v.ended = how
	runtime.Goexit()
}

func outcome(test func(testing.TB)) string {
	v, done := &verdict{ended: "passed"}, make(chan struct{})
	go func() {
		defer close(done)
		test(v)
	}()
	<-done
	return v.ended
}

func TestWhatIsMissingSkipsATestButFailsItInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skipped", "false": "skipped", "true": "failed"} {
		t.Setenv("CI", ci)
		for name, test := range map[string]func(testing.TB){
			"Need":    func(t testing.TB) { Need(t, errors.New("not root")) },
			"Program": func(t testing.TB) { Program(t, "lockd-no-such-program") },
		} {
			if got := outcome(test); got != want {
				t.Errorf("CI=%s: %s %s the test, want %s", ci, name, got, want)
			}
		}
		if got := outcome(func(t testing.TB) { Need(t, nil) }); got != "passed" {
			t.Errorf("CI=%s: Need(nil) %s the test", ci, got)
		}
	}
}

func TestProgramPrefersTheLastMatchOfAPattern(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"v14.exe", "v15.exe"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if got := Program(t, "lockd-no-such-program", filepath.Join(dir, "v*")); filepath.Base(got) != "v15.exe" {
		t.Errorf("found %s", got)
	}
}

func TestEventuallyWaitsAndThenGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		if got := outcome(func(t testing.TB) { Eventually(t, "five", func() bool { calls++; return calls == 5 }) }); got != "passed" {
			t.Errorf("a condition that came true %s the test", got)
		}
		if got := outcome(func(t testing.TB) { Eventually(t, "never", func() bool { return false }) }); got != "failed" {
			t.Errorf("a condition that stayed false %s the test", got)
		}
	})
}

// Only the system knows which ports are claimed, so this holds between processes too.
func TestFreeAddrGivesNoAddressTwice(t *testing.T) {
	given := map[string]bool{}
	for i := range 500 {
		addr := FreeAddr()
		if given[addr] {
			t.Fatalf("%s was given twice", addr)
		}
		given[addr] = true
		listener, err := net.Listen("tcp", addr)
		Check(t, err)
		Check(t, listener.Close())
		if i == 250 {
			runtime.GC() // which would close a claim that nothing keeps
		}
	}
}
