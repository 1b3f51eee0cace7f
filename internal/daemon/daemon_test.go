package daemon_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// certify writes a new certificate and its key to one file, and returns a
// client that trusts no other.
func certify(t *testing.T, file string) *http.Client {
	c, err := testenv.NewCertificate()
	testenv.Check(t, err, os.WriteFile(file, append(c.Cert, c.Key...), 0o600))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: c.Trust(), DisableKeepAlives: true, ForceAttemptHTTP2: true}}
}

func post(client *http.Client, url, body string) (int, string) {
	response, err := client.Post(url, "", strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestCertificateReloadsWholeOrNotAtAll(t *testing.T) {
	file := filepath.Join(t.TempDir(), "node.pem")
	first := certify(t, file)
	d := daemontest.Start(t, 1, func(c *daemon.Config) { c.TLSCert, c.TLSKey = file, file })[0]
	expect := func(client *http.Client, want int) {
		t.Helper()
		if status, text := post(client, d.URL()+"/v1/sessions", ""); status != want {
			t.Fatalf("got %d %s, want %d", status, text, want)
		}
	}
	expect(first, 201)
	stream, _, err := websocket.Dial(t.Context(), d.URL()+wire.StreamPath, //nolint:bodyclose // Dial closes it.
		&websocket.DialOptions{HTTPClient: first, Subprotocols: []string{wire.StreamProtocol}})
	testenv.Check(t, err)
	_, _, err = stream.Read(t.Context())
	testenv.Check(t, err, stream.CloseNow())

	testenv.Check(t, os.WriteFile(file, []byte("half written"), 0o600))
	if d.Reload([]api.Token{{Name: "a", Role: api.Client, Secret: "s"}}) == nil {
		t.Fatal("a broken certificate was loaded")
	}
	expect(first, 201)

	second := certify(t, file)
	testenv.Check(t, d.Reload(nil))
	expect(second, 201)
	expect(first, 0)
}

func TestARenewedCertificateIsServedWithoutASignal(t *testing.T) {
	t.Parallel()
	dir, versions := t.TempDir(), 0
	// mount does as a kubelet: it writes a new directory, and swaps one symlink.
	mount := func(chain, key []byte) {
		versions++
		version := filepath.Join(dir, fmt.Sprint("..", versions))
		testenv.Check(t, os.Mkdir(version, 0o700), os.WriteFile(version+"/tls.crt", chain, 0o600), os.WriteFile(version+"/tls.key", key, 0o600))
		testenv.Need(t, errors.Join(os.Symlink(version, dir+"/..new"), os.Rename(dir+"/..new", dir+"/..data")))
	}
	old, errOld := testenv.NewCertificate()
	renewed, errRenewed := testenv.NewCertificate()
	mount(old.Cert, old.Key)
	testenv.Check(t, errOld, errRenewed, os.Symlink("..data/tls.crt", dir+"/tls.crt"), os.Symlink("..data/tls.key", dir+"/tls.key"))
	var log testenv.Log
	d := daemontest.Start(t, 1, func(c *daemon.Config) {
		c.TLSCert, c.TLSKey, c.Node.Logger = dir+"/tls.crt", dir+"/tls.key", log.Logger()
	})[0]
	serves := func(c testenv.Certificate) bool {
		status, _ := post(&http.Client{Transport: &http.Transport{TLSClientConfig: c.Trust(), DisableKeepAlives: true}}, d.URL()+"/v1/sessions", "")
		return status == http.StatusCreated
	}

	for fault, pair := range map[string]testenv.Certificate{
		"does not match": {Cert: renewed.Cert, Key: old.Key},
		"in the middle":  {Cert: slices.Concat(renewed.Cert, old.Cert[:100]), Key: renewed.Key},
	} {
		mount(pair.Cert, pair.Key)
		testenv.Eventually(t, "the log says "+fault, func() bool { return log.Count(fault) == 1 })
		if !serves(old) {
			t.Errorf("after %q, the old certificate is not served", fault)
		}
	}
	mount(renewed.Cert, renewed.Key)
	testenv.Eventually(t, "the renewed certificate is served", func() bool { return serves(renewed) })
}

func TestRestartKeepsLocks(t *testing.T) {
	d := daemontest.Start(t, 1)[0]
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if status, text := post(client, d.URL()+"/v1/acquire", `{"key":"a","ttl":"10m"}`); status != 200 {
		t.Fatal(text)
	}
	for _, stop := range []func() error{func() error { return d.Shutdown(t.Context()) }, func() error { return d.Close() }} {
		testenv.Check(t, stop())
		d = daemontest.Restart(t, d)
		testenv.Check(t, daemon.AwaitReady(t.Context(), d))
		if status, text := post(client, d.URL()+"/v1/acquire", `{"key":"a","wait":0}`); status != 423 {
			t.Fatalf("got %d %s, want the key still held", status, text)
		}
	}
}

func TestBadConfigurationIsRefusedBeforeAnyFileIsMade(t *testing.T) {
	taken := daemontest.Start(t, 1)[0].Config().HTTP
	for want, spoil := range map[string]func(*daemon.Config){
		"--http":      func(c *daemon.Config) { c.HTTP = taken },
		"missing.pem": func(c *daemon.Config) { c.TLSCert, c.TLSKey = "missing.pem", "missing.pem" },
		"role":        func(c *daemon.Config) { c.Tokens = []api.Token{{Name: "a", Secret: "s"}} },
		"webhook":     func(c *daemon.Config) { c.Alerts.Webhooks = []string{"nowhere"} },
	} {
		dir := t.TempDir()
		_, err := daemon.StartLocal(t.Context(), dir, 1, spoil)
		if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(files) > 0 {
			t.Errorf("got %v and %d files, want an error that names %s", err, len(files), want)
		}
	}
}
