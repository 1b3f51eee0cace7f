package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/daemon/findings"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func takeInTurn(t *testing.T, c *client.Client, first, second string, between func()) {
	err := c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		_, errFirst := s.Lock(ctx, first)
		between()
		_, errSecond := s.Lock(ctx, second)
		return errors.Join(errFirst, errSecond)
	})
	if err != nil {
		t.Error(err)
	}
}

// TestCheckedProgram is the command that TestCheck runs. It passes whatever it is told to do.
func TestCheckedProgram(t *testing.T) {
	what := os.Getenv("CHECKED_PROGRAM")
	if what == "" || os.Getenv(findings.DirVariable) == "" {
		t.Skip("only TestCheck runs this")
	}
	if !strings.HasPrefix(os.Getenv("GOFLAGS"), "-count=1") {
		t.Error("go test could answer from its cache")
	}
	c := clientOf(t, "")
	switch what {
	case "ordered":
		takeInTurn(t, c, "account/1", "ledger/1", func() {})
	case "inverted":
		takeInTurn(t, c, "account/1", "ledger/1", func() {})
		takeInTurn(t, c, "ledger/2", "account/2", func() {})
	case "deadlocked":
		var holding, both sync.WaitGroup
		holding.Add(2)
		for _, keys := range [][2]string{{"a", "b"}, {"b", "a"}} {
			both.Go(func() { takeInTurn(t, c, keys[0], keys[1], sync.OnceFunc(func() { holding.Done(); holding.Wait() })) })
		}
		both.Wait()
	case "failing":
		os.Exit(3)
	}
}

func TestCheck(t *testing.T) {
	t.Setenv("LOCKD_ADDR", "127.0.0.1:1") // which the command must not get
	for what, want := range map[string]struct {
		status int
		output string
	}{
		"ordered":    {0, `no deadlock and no inversion in 2 grants`},
		"idle":       {0, `took no lock.*LOCKD_ADDR`},
		"inverted":   {1, `(?s)PASS.*asks for ledger/1 \(exclusive\) at \S*check_test.go:\d+.*asks for account/2 \(exclusive\) at \S*check_test.go:\d+.*Cure: .*found 0 deadlocks and 1 inversion`},
		"deadlocked": {1, `(?s)PASS.*Deadlock, 1 time: .*check_test.go:\d+.*found 1 deadlock and`},
		"failing":    {3, ``},
	} {
		t.Setenv("CHECKED_PROGRAM", what)
		wantMatch(t, invoke(t, want.status, "check", "--", os.Args[0], "-test.run", "^TestCheckedProgram$"), want.output)
	}
	wantMatch(t, invoke(t, 127, "check", "no-such-program", "-v"), `^lockd: no-such-program: command not found`)
	wantMatch(t, invoke(t, exitUsage, "check", "--"), `give a command`)
}

func TestInversionsAreListedAndDismissed(t *testing.T) {
	url := daemontest.Start(t, 1)[0].URL()
	t.Setenv("LOCKD_ADDR", url)
	wantMatch(t, invoke(t, 0, "inversions", "--json"), `"inversions": \[\]`)
	c := clientOf(t, url)
	takeInTurn(t, c, "account/1", "ledger/\x1b", func() {})
	takeInTurn(t, c, "ledger/\x1b", "account/2", func() {})
	wantMatch(t, invoke(t, 0, "inversions"), `(?s)^ID.*\ni1 +1 .*account/\*, ledger/\\x1b .*check_test.go:\d+.*Cure: `)
	wantMatch(t, invoke(t, 0, "inversions", "--json"), `"held_key": "account/1"`)
	wantMatch(t, invoke(t, exitFailure, "inversions", "dismiss", "2"), `no inversion "2"`)
	wantMatch(t, invoke(t, 0, "inversions", "dismiss", "i1"), `Dismissed`)
	found, err := c.Inversions(t.Context())
	testenv.Check(t, err)
	if len(found) > 0 {
		t.Errorf("left %+v", found)
	}
}
