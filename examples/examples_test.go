//go:build unix

package examples

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const secret = "a-secret-that-is-long-enough"

// site is a node with a token, and a file for an example to work on. The first
// address that examples are given carries out every call, but answers 503.
type site struct {
	*testing.T
	client *client.Client
	env    []string
	file   string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	node := daemontest.Start(t, 1, func(cfg *daemon.Config) {
		cfg.Tokens = []api.Token{{Name: "test", Role: api.Operator, Secret: secret}}
	})[0]
	target, _ := url.Parse(node.URL())
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		r.StatusCode = http.StatusServiceUnavailable
		return nil
	}
	forgetful := httptest.NewServer(proxy)
	t.Cleanup(forgetful.Close)

	c, err := client.New(client.Config{Addrs: []string{node.URL()}, Token: secret})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	env := append(os.Environ(), "LOCKD_ADDR="+forgetful.URL+","+node.URL(), "LOCKD_TOKEN="+secret)
	return &site{t, c, env, filepath.Join(t.TempDir(), "store")}
}

// start runs a program, and returns a function that waits for its output.
func (s *site) start(wantStatus int, argv ...string) func() string {
	cmd := exec.CommandContext(s.Context(), argv[0], argv[1:]...)
	var out strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, &out, &out
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	return sync.OnceValue(func() string {
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != wantStatus {
			s.Errorf("%v: %v, want status %d\n%s", argv, cmd.ProcessState, wantStatus, &out)
		}
		return out.String()
	})
}

func (s *site) counter(wantStatus int, settings ...string) func() string {
	testenv.Program(s, "curl")
	testenv.Program(s, "jq")
	return s.start(wantStatus, append(append([]string{"env"}, settings...), "sh", "counter.sh", s.file)...)
}

func (s *site) transfer(args ...string) func() string {
	return s.start(0, append([]string{"env", "PYTHONPATH=../clients/python/src", testenv.Python(s), "transfer.py", s.file}, args...)...)
}

// holder waits until some session holds key.
func (s *site) holder(key string) (session string) {
	testenv.Eventually(s, key+" is held", func() bool {
		if page, _ := s.client.Locks(s.Context(), wire.LockQuery{Key: key}); len(page.Locks) > 0 && len(page.Locks[0].Holders) > 0 {
			session = page.Locks[0].Holders[0].Session
		}
		return session != ""
	})
	return session
}

func (s *site) want(output, part string) {
	s.Helper()
	if !strings.Contains(output, part) {
		s.Errorf("no %q in:\n%s", part, output)
	}
}

func TestCounterLosesNoUpdateAndRenews(t *testing.T) {
	s := newSite(t)
	runs := []func() string{s.counter(0, "TTL=4", "WORK=5"), s.counter(0), s.counter(0)}
	s.want(runs[0]()+runs[1]()+runs[2](), "counter is 3,")
	if page, err := s.client.Locks(t.Context(), wire.LockQuery{}); err != nil || len(page.Locks) > 0 {
		t.Errorf("left %+v, %v", page, err)
	}
}

func TestCounterRefusesAStaleFence(t *testing.T) {
	s := newSite(t)
	if err := os.WriteFile(s.file, []byte("9007199254740991 7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.want(s.counter(76)(), "is stale")
}

func TestCounterDoesNotWriteAfterALoss(t *testing.T) {
	s := newSite(t)
	run := s.counter(76, "WORK=4")
	testenv.Eventually(t, "the script has read the counter", func() bool {
		_, err := os.Stat(s.file)
		return err == nil
	})
	if err := s.client.Abort(t.Context(), s.holder("counter/"+s.file), "", true); err != nil {
		t.Fatal(err)
	}
	s.want(run(), "the lock was lost")
	stored, _ := os.ReadFile(s.file)
	s.want(string(stored), " 0\n")
}

func TestTransferStartsOverAfterADeadlock(t *testing.T) {
	s := newSite(t)
	rival, err := s.client.NewSession(t.Context(), client.WithPriority(1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := rival.Lock(t.Context(), "account/bob"); err != nil {
		t.Fatal(err)
	}
	run := s.transfer("alice", "bob", "10")
	s.holder("account/alice")
	if _, err := rival.Lock(t.Context(), "account/alice"); err != nil {
		t.Fatal(err)
	}
	if err := rival.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.want(run(), "victim again")
	s.want(run(), "alice has 90, bob has 110")
}

func TestOppositeTransfersLoseNoMoney(t *testing.T) {
	s := newSite(t)
	runs := []func() string{s.transfer("alice", "bob", "10"), s.transfer("bob", "alice", "3"), s.transfer("alice", "bob", "1")}
	for _, run := range runs {
		run()
	}
	if out := s.transfer("alice", "bob", "0")(); out != "alice has 92, bob has 108\n" {
		t.Errorf("printed %q", out)
	}
}
