package deploy

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// tool prepares a run of a program that the test needs.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(testenv.Program(t, name), args...)
}

// background starts a server that ends with the test, even with one that panics.
func background(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	cmd.SysProcAttr = proctest.DieWithParent()
	testenv.Background(t, cmd)
}

// output runs cmd, which must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, printed, &complaints)
	}
	return string(printed)
}

// refused runs cmd, which must fail and say why.
func refused(t *testing.T, cmd *exec.Cmd, why string) {
	t.Helper()
	if printed, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(printed), why) {
		t.Errorf("%s should fail with %q, but gave %v:\n%s", cmd, why, err, printed)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Check(t, err)
	return string(content)
}

// write makes a private file and its directories, and returns its path.
func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testenv.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// prober does not check certificates, and nor does a kubelet's probe.
var prober = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// call returns the status and the body of the answer, or 0 and why there is none.
func call(method, url, token, body string) (int, string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := prober.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a short one fails the caller's checks
	return response.StatusCode, string(answer)
}

func awaitOK(t *testing.T, url, token string) {
	t.Helper()
	testenv.Eventually(t, url+" answers 200", func() bool {
		status, _ := call("GET", url, token, "")
		return status == http.StatusOK
	})
}
