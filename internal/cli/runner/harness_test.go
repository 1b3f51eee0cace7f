//go:build unix

package runner_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// The scripts must not inherit the INT that a background job ignores, nor the HUP that nohup does.
func init() {
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// stage is a node, and a directory in which shell scripts use the real binary.
// Scripts wait for the test with `await FILE`.
type stage struct {
	*testing.T
	url, dir string
	client   *client.Client
}

const awaitScript = "#!/bin/sh\nuntil [ -e \"$1\" ]; do sleep 0.02; done\n"

func newStage(t *testing.T, tweak ...func(*daemon.Config)) *stage {
	t.Parallel()
	return openStage(t, tweak...)
}

func openStage(t *testing.T, tweak ...func(*daemon.Config)) *stage {
	s := &stage{T: t, url: daemontest.Start(t, 1, tweak...)[0].URL(), dir: t.TempDir()}
	s.connect("")
	s.write("await", awaitScript)
	return s
}

func (s *stage) connect(token string) {
	c, err := client.New(client.Config{Addrs: []string{s.url}, Token: token})
	s.must(err)
	s.Cleanup(func() { c.Close() })
	s.client = c
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) write(name, text string) {
	// A file that this process had open while another test forked cannot be
	// executed until that child is done, so a child writes it.
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(s.dir, name))
	cmd.Stdin = strings.NewReader(text)
	s.must(cmd.Run())
}

func (s *stage) exists(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

// hold takes a key in a session of the test's.
func (s *stage) hold(name, key string) *client.Session {
	s.Helper()
	session, err := s.client.NewSession(s.Context(), client.WithName(name))
	s.must(err)
	_, err = session.Acquire(s.Context(), testenv.Patience, client.Exclusive(key))
	s.must(err)
	return session
}

func (s *stage) lock(key string) wire.Lock {
	s.Helper()
	page, err := s.client.Locks(s.Context(), wire.LockQuery{Key: key})
	s.must(err)
	return append(page.Locks, wire.Lock{})[0]
}

func (s *stage) awaitQueue(key string, holders, waiters int) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%s has %d holders and %d waiters", key, holders, waiters), func() bool {
		lock := s.lock(key)
		return len(lock.Holders) == holders && len(lock.Waiters) == waiters
	})
}

func (s *stage) wantNoSessions() {
	s.Helper()
	page, err := s.client.Sessions(s.Context(), wire.SessionQuery{})
	s.must(err)
	if len(page.Sessions) > 0 {
		s.Errorf("sessions were left: %+v", page.Sessions)
	}
}

// script is a running shell, and all that it and its descendants have printed.
type script struct {
	*testing.T
	cmd      *exec.Cmd
	terminal *os.File
	exited   chan struct{}
	silent   chan struct{} // closed once no process is left that could print

	mu     sync.Mutex
	output []byte
}

func (s *stage) command(text string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", text)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LOCKD_") })
	cmd.Env = append(cmd.Env, "LOCKD_ADDR="+s.url,
		"PATH="+filepath.Dir(proctest.Binary(s))+":"+s.dir+":"+os.Getenv("PATH"))
	return cmd
}

// start runs a script with no terminal.
func (s *stage) start(text string) *script {
	cmd := s.command(text)
	r, w, err := os.Pipe()
	s.must(err)
	defer w.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = w, w, &syscall.SysProcAttr{Setsid: true}
	s.must(cmd.Start())
	return s.follow(cmd, r)
}

// startOnTerminal runs a script as the first process of a new terminal.
func (s *stage) startOnTerminal(text string) *script {
	cmd := s.command(text)
	terminal, err := pty.Start(cmd)
	testenv.Need(s, err)
	return s.follow(cmd, terminal)
}

func (s *stage) follow(cmd *exec.Cmd, output *os.File) *script {
	p := &script{T: s.T, cmd: cmd, terminal: output, exited: make(chan struct{}), silent: make(chan struct{})}
	go func() {
		_, _ = io.Copy(p, output)
		close(p.silent)
	}()
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	s.Cleanup(func() {
		select {
		case <-p.exited:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		output.Close()
		if s.Failed() {
			s.Logf("%s\nprinted:\n%s", cmd.Args[2], p.text())
		}
	})
	return p
}

func (p *script) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output = append(p.output, b...)
	return len(b), nil
}

func (p *script) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output)
}

// expect waits for output that matches pattern, and returns its last group.
func (p *script) expect(pattern string) string {
	p.Helper()
	var match []string
	testenv.Eventually(p, "the script prints "+pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.text())
		return match != nil
	})
	return match[len(match)-1]
}

// pid waits for a line "pid N".
func (p *script) pid() int {
	p.Helper()
	pid, _ := strconv.Atoi(p.expect(`pid (\d+)\s`))
	return pid
}

func (p *script) press(keys string) { _, _ = p.terminal.WriteString(keys) }

func (p *script) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *script) await(event <-chan struct{}, what string) {
	p.Helper()
	select {
	case <-event:
	case <-time.After(testenv.Patience):
		p.Fatalf("gave up waiting until %s", what)
	}
}

// status waits until the script and all that it started have ended.
func (p *script) status() int {
	p.Helper()
	p.await(p.exited, "the script exits")
	p.await(p.silent, "its descendants have ended")
	return p.cmd.ProcessState.ExitCode()
}

func (p *script) wantExit(want int) *script {
	p.Helper()
	if got := p.status(); got != want {
		p.Fatalf("exit status %d, want %d", got, want)
	}
	return p
}

// alive reports whether a process exists, other than as a zombie.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// link is a way to the node that can fall silent, as a network does.
type link struct {
	addr string
	cut  atomic.Bool
}

func (s *stage) newLink() *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Cleanup(func() { listener.Close() })
	l := &link{addr: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
			if err != nil {
				near.Close()
				continue
			}
			go l.carry(near, far)
			go l.carry(far, near)
		}
	}()
	return l
}

func (l *link) carry(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !l.cut.Load() {
			_, _ = to.Write(buffer[:n])
		}
	}
}

// closedPort returns a port that refuses connections until the test ends. It is
// the near end of one, so nothing else can start to listen there.
func closedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return strconv.Itoa(conn.LocalAddr().(*net.TCPAddr).Port)
}

// idle waits for a signal. One long sleep would not do: dash loses an INT that
// comes while it is starting a command, until that command ends.
const idle = "echo ready; while :; do sleep 0.05; done"

// roomyTTL is for a command that must be killed as its lease ends. The time that a run
// leaves for that grows with the ttl, and is 0.4 s at this one.
const roomyTTL = 8 * time.Second
