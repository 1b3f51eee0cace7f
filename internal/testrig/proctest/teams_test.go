//go:build unix

package proctest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestTeamsShareAClusterThroughReloadsAndCrashes(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens")
	write := func(shopOptions string) {
		testenv.Check(t, os.WriteFile(tokens, []byte("admin operator a\nbank client b keys=bank/\nshop client s "+shopOptions), 0o600))
	}
	write("keys=shop/ max-sessions=1 max-holds=2 max-ttl=1m")
	s := story{t, proctest.Start(t, proctest.Options{Size: 3, Token: "a", Args: []string{"--tokens-file", tokens}})}
	lockd := func(n *node, token, line string, status int, says string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), s.Binary, strings.Fields(line)...)
		cmd.Env = append(os.Environ(), "LOCKD_ADDR="+n.URL(), "LOCKD_TOKEN="+token)
		out, _ := cmd.CombinedOutput() // Its status is checked.
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), says) {
			t.Errorf("lockd %s ended with %v, saying %s", line, cmd.ProcessState, out)
		}
		return string(out)
	}
	first, second := s.Nodes[0], s.Nodes[1]

	// Each Do opens at the next node, just after the last has closed at another.
	var shops []*client.Client
	for _, url := range s.URLs() {
		shop, err := client.New(client.Config{Addrs: []string{url}, Token: "s"})
		s.must(err)
		defer shop.Close()
		shops = append(shops, shop)
	}
	lock := func(key string) error {
		shops = append(shops[1:], shops[0])
		return shops[0].Do(t.Context(), func(ctx context.Context, session *client.Session) error {
			_, err := session.Lock(ctx, key)
			return err
		})
	}
	for i := range 200 {
		testenv.Eventually(t, "the news of the last close arrives", func() bool {
			began := time.Now()
			err := lock(fmt.Sprint("shop/", i))
			// A node waits this long for the news, which a busy machine can make later still.
			if proctest.Code(err) == wire.CodeLimit && time.Since(began) >= 50*time.Millisecond {
				return false
			}
			s.must(err)
			return true
		})
	}
	if err := lock("common/1"); proctest.Code(err) != wire.CodeForbidden {
		t.Errorf("a key outside the prefixes gave %v", err)
	}

	lockd(first, "b", "run --at-least 1h bank/nightly -- true", 0, "")
	lockd(first, "s", "run --at-least 1m shop/a shop/b -- true", 0, "")
	lockd(second, "s", "run bank/nightly -- true", 77, `only keys that begin with "shop/"`)
	lockd(second, "s", "run --ttl 24h shop/c -- true", 77, "max-ttl of 1m")
	lockd(second, "s", "run shop/c -- true", 1, "(max-holds) of 2")
	for _, listing := range []string{lockd(second, "s", "locks", 0, "shop/b"), lockd(second, "a", "locks --owner shop", 0, "shop/b")} {
		if strings.Contains(listing, "bank") {
			t.Errorf("the shop's keys are\n%s", listing)
		}
	}

	write("keys=shop/,common/ max-holds=3")
	for _, n := range s.Nodes {
		s.must(syscall.Kill(n.PID(), syscall.SIGHUP))
		s.awaitLog(n, "reloaded")
	}
	s.must(lock("common/1"))

	s.must(proctest.Kill(first))
	s.settle(s.Nodes[1:]...)
	lockd(second, "b", "run --wait 0 bank/nightly -- true", 75, "lingering until")
	s.must(proctest.Kill(s.Nodes[1:]...))
	s.must(proctest.Restart(s.Nodes...))
	s.settle(s.Nodes...)
	lockd(first, "b", "run --wait 0 bank/nightly -- true", 75, "lingering until")
	lockd(first, "s", "run shop/c shop/d -- true", 1, "(max-holds) of 3")
}
