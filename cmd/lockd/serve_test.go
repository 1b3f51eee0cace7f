//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// served is a real `lockd serve`.
type served struct {
	*exec.Cmd
	log     transcript
	url     string
	reloads int
}

func startServe(t *testing.T, args ...string) *served {
	s := &served{Cmd: exec.CommandContext(t.Context(), proctest.Binary(t),
		append([]string{"serve", "--http", "127.0.0.1:0", "--cluster", "127.0.0.1:0"}, args...)...)}
	s.Dir, s.Stderr, s.Env = t.TempDir(), &s.log, append(os.Environ(), "LOCKD_DATADIR=x", "LOCKD_PORT=tcp://10.0.0.1:7400")
	s.Env = append(s.Env, "XDG_STATE_HOME="+s.Dir)
	testenv.Check(t, s.Start())
	t.Cleanup(func() {
		_ = s.Wait()
		if t.Failed() {
			t.Log(&s.log)
		}
	})
	s.url = s.log.await(t, `msg=serving url=(\S+)`)
	return s
}

// reload rewrites files, sends SIGHUP, and returns the log's verdict.
func (s *served) reload(t *testing.T, files map[string]string) string {
	t.Helper()
	for path, text := range files {
		testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	testenv.Check(t, s.Process.Signal(syscall.SIGHUP))
	s.reloads++
	return s.log.await(t, fmt.Sprintf(`(?s)(?:.*?msg="?(reloaded|reload failed)){%d}`, s.reloads))
}

func TestServeRunsUntilASignalAndExitsZero(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		s := startServe(t, "--pprof", "127.0.0.1:0")
		holding(t, clientOf(t, s.url), "alice", "k").Close(t.Context())
		for page, want := range map[string]int{"heap": 200, "cmdline": 404} {
			response, err := http.Get(s.log.await(t, `profiles" url=(\S+)`) + page)
			testenv.Check(t, err)
			if response.Body.Close(); response.StatusCode != want {
				t.Errorf("the %s profile answers %s", page, response.Status)
			}
		}
		testenv.Check(t, s.Process.Signal(signal))
		testenv.Check(t, s.Wait())
		_, err := os.Stat(s.Dir + "/lockd/0/identity.json")
		testenv.Check(t, err)
		wantMatch(t, s.log.String(), `name=LOCKD_DATADIR did_you_mean=LOCKD_DATA_DIR`)
		if strings.Contains(s.log.String(), "LOCKD_PORT") {
			t.Error("a variable of Kubernetes drew a warning")
		}
	}
}

func TestHangupReloadsTokensAndKeepsThemIfTheNewAreBad(t *testing.T) {
	const old, fresh, inline = "the-old-secret-of-some-length", "the-new-secret-of-some-length", "the-secret-in-the-configuration"
	tokens := tempFile(t, "ci viewer "+old)
	config := tempFile(t, "tokens-file: "+tokens)
	s := startServe(t, "--config", config, "--log-level", "debug")
	try := func(secret string, status int) {
		t.Helper()
		invoke(t, status, "deadlocks", "--addr", s.url, "--token", secret)
	}
	try(old, 0)
	try(fresh, exitDenied)

	wantMatch(t, s.reload(t, map[string]string{tokens: "ci viewer " + fresh}), "reloaded")
	try(old, exitDenied)
	for _, bad := range []map[string]string{{tokens: "ci " + old + " viewer"}, {tokens: ""}, {config: ""}, {config: "tokns: x"}} {
		wantMatch(t, s.reload(t, bad), "failed")
		try(fresh, 0)
		try("", exitDenied)
	}
	wantMatch(t, s.reload(t, map[string]string{config: "tokens: ci viewer " + inline}), "reloaded")
	try(inline, 0)
	if strings.Contains(s.log.String(), "-secret-") {
		t.Error("a secret is in the log")
	}
}

func TestHangupReloadsTheCertificateAndKeepsItIfTheNewIsBad(t *testing.T) {
	oldCert, oldKey := selfSigned(t)
	newCert, newKey := selfSigned(t)
	cert, key := tempFile(t, oldCert), tempFile(t, oldKey)
	s := startServe(t, "--tls-cert", cert, "--tls-key", key)
	trusting := func(authority string, status int) string {
		t.Helper()
		return invoke(t, status, "deadlocks", "--addr", s.url, "--ca-cert", tempFile(t, authority))
	}
	wantMatch(t, trusting(newCert, exitUnreachable), "--ca-cert")
	wantMatch(t, s.reload(t, map[string]string{cert: newCert}), "failed")
	trusting(oldCert, 0)
	wantMatch(t, s.reload(t, map[string]string{key: newKey}), "reloaded")
	trusting(newCert, 0)
}

func selfSigned(t *testing.T) (cert, key string) {
	c, err := testenv.NewCertificate()
	testenv.Check(t, err)
	return string(c.Cert), string(c.Key)
}

func TestServeDividesTheMemoryThatItHasOrIsGiven(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "120MiB")
	wantMatch(t, startServe(t).log.String(), `max="120 MiB" set_by=GOMEMLIMIT sessions_and_locks="20 MiB" requests_and_answers="12 MiB"`)
	wantMatch(t, startServe(t, "--config", tempFile(t, "max-memory: 600Mi")).log.String(), `max="600 MiB" set_by=--max-memory`)
}

func TestTraceURLTakesWhatABrowserShows(t *testing.T) {
	for typed, want := range map[string]string{
		" https://j.example/trace/{trace_id}\n":     "https://j.example/trace/{trace_id}",
		"https://g.example/e?q=%22%7BtraceId%7D%22": "https://g.example/e?q=%22{trace_id}%22",
		"https://j.example/trace/":                  "",
		"javascript:alert(1)//{trace_id}":           "",
		"https://me:secret@j.example/t/{trace_id}":  "",
	} {
		if got, err := traceURL(typed); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v", typed, got, err)
		}
	}
}
