package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testenv"
)

// transcript is output that a test reads while a command writes it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(b []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(b)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// await waits for text that matches pattern, and returns its last group.
func (tr *transcript) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	testenv.Eventually(t, "the command prints "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(tr.String())
		return match != nil
	})
	return match[len(match)-1]
}

// invoke runs a command line that must end with status, and returns its
// standard output and then its standard error.
func invoke(t *testing.T, status int, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var out, errs transcript
	if got := run(ctx, args, streams{http.NoBody, &out, &errs}); got != status {
		t.Fatalf("lockd %q: exit status %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String() + errs.String()
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("nothing matches %s in:\n%s", pattern, text)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	noError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func clientOf(t *testing.T, url string) *client.Client {
	c, err := client.New(client.Config{Addrs: []string{url}})
	noError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// holding opens a session that holds keys.
func holding(t *testing.T, c *client.Client, name string, keys ...string) *client.Session {
	t.Helper()
	s, err := c.NewSession(t.Context(), client.WithName(name), client.WithLabels(map[string]string{"who": name}))
	noError(t, err)
	_, err = s.LockAll(t.Context(), keys...)
	noError(t, err)
	return s
}
