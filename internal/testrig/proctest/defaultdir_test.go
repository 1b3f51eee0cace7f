//go:build unix

package proctest_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// runFrom has n start in a working directory, with no --data-dir.
func runFrom(n *node, workDir string) {
	n.Wrapper = []string{"sh", "-c", `cd "$0" && exec "$@"`, workDir}
	n.Args = []string{"--data-dir="}
}

func (s story) defaultDir(n *node) string {
	_, port, _ := net.SplitHostPort(n.Cluster)
	return filepath.Join(s.Dir, "lockd", port)
}

// unstarted is a story with one node, which has not run yet.
func unstarted(t *testing.T) (story, *node) {
	t.Parallel()
	c := proctest.Start(t, proctest.Options{})
	n := c.Add()
	n.Args = nil
	return story{t, c}, n
}

func TestDefaultDataDirectoryDoesNotDependOnTheWorkingDirectory(t *testing.T) {
	s, n := unstarted(t)
	runFrom(n, t.TempDir())
	s.must(n.Start())
	h := s.hold(n, "key")
	s.must(proctest.Stop(n))
	runFrom(n, t.TempDir())
	s.must(n.Start())

	other := s.Add()
	runFrom(other, t.TempDir())
	s.must(other.Start())
	s.awaitLog(other, "starting an empty node for this cluster port")
	s.awaitLog(other, "data_dir="+s.defaultDir(other))
	s.survived(n, h)
}

func TestLocalDataDirectoryIsNeverPassedOver(t *testing.T) {
	s, n := unstarted(t)
	workDir := t.TempDir()
	local := filepath.Join(workDir, "lockd-data")
	n.Args = []string{"--data-dir", local}
	s.must(n.Start())
	h := s.hold(n, "key")
	for _, from := range []string{workDir, t.TempDir()} {
		s.must(proctest.Stop(n))
		runFrom(n, from)
		s.must(n.Start())
		if fence, err := s.acquire(n, h.session, h.key, "0s"); fence != h.fence || err != nil {
			t.Fatalf("the holder of fence %d gets %d, %v", h.fence, fence, err)
		}
	}
	s.must(proctest.Stop(n))

	other := s.Add()
	runFrom(other, workDir)
	s.must(other.Start())
	s.awaitExit(other, "has the data of a node on another cluster port")

	elsewhere := t.TempDir()
	s.must(os.CopyFS(filepath.Join(elsewhere, "lockd-data"), os.DirFS(local)))
	runFrom(n, elsewhere)
	s.must(n.Start())
	s.awaitExit(n, "choose one with --data-dir")

	s.must(os.RemoveAll(local))
	runFrom(n, workDir)
	s.must(n.Start())
	s.awaitExit(n, "and is gone: give its new place with --data-dir")
}

func TestNodeWithNoHomeAsksForADataDirectory(t *testing.T) {
	_, n := unstarted(t)
	runFrom(n, t.TempDir())
	cmd := n.Command()
	cmd.Env = []string{}
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "give --data-dir") {
		t.Errorf("it ended with %v, saying %s", err, out)
	}
	n.Wrapper, n.Args = []string{"env", "-i"}, nil
	testenv.Check(t, n.Start())
	testenv.Eventually(t, "it serves when it is given one", func() bool { return strings.Contains(n.Log(), "msg=serving") })
}
