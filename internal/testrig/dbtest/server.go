package dbtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// leftovers is what outlives a test, for Stop to end.
var leftovers struct {
	sync.Mutex
	dirs    []string
	servers []*server
}

// Stop ends the servers that tests share, and removes all servers' files.
func Stop() {
	leftovers.Lock()
	defer leftovers.Unlock()
	for _, s := range leftovers.servers {
		s.stop()
	}
	for _, dir := range leftovers.dirs {
		_ = os.RemoveAll(dir)
	}
}

// newDir makes a directory for a server's files. A test's own would not do, since
// the user that PostgreSQL runs as could not enter it.
func newDir() (string, error) {
	dir, err := os.MkdirTemp("", "lockd-db")
	leftovers.Lock()
	defer leftovers.Unlock()
	leftovers.dirs = append(leftovers.dirs, dir)
	return dir, err
}

// server is a running process.
type server struct {
	cmd    *exec.Cmd
	signal os.Signal // which stops it at once
	exited chan struct{}
	output testenv.Log
}

// start runs a server until it is stopped, and waits until ready returns nil.
func start(cmd *exec.Cmd, signal os.Signal, ready func() error) (*server, error) {
	s := &server{cmd: cmd, signal: signal, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = proctest.DieWithParent()
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	leftovers.Lock()
	leftovers.servers = append(leftovers.servers, s)
	leftovers.Unlock()

	deadline := time.After(testenv.Patience)
	for {
		err := ready()
		if err == nil {
			return s, nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-s.exited:
		case <-deadline:
		}
		return nil, fmt.Errorf("%s did not come up: %w\n%s", filepath.Base(cmd.Path), err, &s.output)
	}
}

// startForTest starts a server that ends with the test, and waits until d answers.
func startForTest(t testing.TB, cmd *exec.Cmd, signal os.Signal, d *Database) {
	t.Helper()
	s, err := start(cmd, signal, d.ping)
	testenv.Check(t, err)
	t.Cleanup(func() {
		s.stop()
		if printed := s.output.String(); t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), printed[max(0, len(printed)-4000):])
		}
	})
}

func (s *server) stop() {
	if err := s.cmd.Process.Signal(s.signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		_ = s.cmd.Process.Kill() // Windows has no other signal
	}
	<-s.exited
}

func (d *Database) ping() error { return d.exec(Admin, "SELECT 1") }

func (d *Database) hostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(d.Addr)
	return host, port
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, out)
	}
	return nil
}

// shared is a server that starts when a test first needs it.
type shared struct {
	once  sync.Once
	first *Database // in which to make the others
	err   error
}

func (s *shared) get(t testing.TB, launch func() (*Database, error)) *Database {
	t.Helper()
	s.once.Do(func() { s.first, s.err = launch() })
	testenv.Check(t, s.err)
	return s.first
}
