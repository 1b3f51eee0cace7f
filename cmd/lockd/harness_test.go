package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// transcript is output that a test reads while a command writes it.
type transcript struct{ testenv.Log }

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

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func clientOf(t *testing.T, url string) *client.Client {
	c, err := client.New(client.Config{Addrs: []string{url}})
	testenv.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// holding opens a session that holds keys.
func holding(t *testing.T, c *client.Client, name string, keys ...string) *client.Session {
	t.Helper()
	s, err := c.NewSession(t.Context(), client.WithName(name), client.WithLabels(map[string]string{"who": name}))
	testenv.Check(t, err)
	_, err = s.LockAll(t.Context(), keys...)
	testenv.Check(t, err)
	return s
}
