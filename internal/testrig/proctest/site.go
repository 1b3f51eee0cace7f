package proctest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

const servers = 4

// Site is an operator's desk and some servers, each in namespaces of its own,
// on a network that leads nowhere else. A server's processes end with it.
type Site struct {
	// Unread has the sh blocks of docs/operations.md that are yet to be followed:
	// of each, the whole match, the prose before it, and the script.
	Unread [][]string

	t               *testing.T
	repository, dir string
	env             []string
}

// NewSite boots a site on which nothing is installed. Server nI is at 10.0.0.I,
// on the desk's bridge "lan".
func NewSite(t *testing.T) *Site {
	for _, program := range []string{"unshare", "nsenter", "ip", "setpriv", "flock", "useradd", "openssl", "curl"} {
		testenv.Program(t, program)
	}
	if err := exec.Command("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "true").Run(); err != nil {
		testenv.Need(t, fmt.Errorf("namespaces need root on Linux: %w", err))
	}
	repository, err := moduleRoot()
	testenv.Check(t, err)
	s := &Site{t: t, repository: repository, dir: t.TempDir()}
	s.Unread = regexp.MustCompile("(?s)(.*?)```sh\n(.*?)```").FindAllStringSubmatch(s.read(repository, "docs/operations.md"), -1)
	testenv.Check(t, os.Symlink(Binary(t), filepath.Join(s.dir, "lockd")))
	s.env = []string{"SITE=" + s.dir, "HOME=" + s.dir, "PATH=" + s.testdata("bin") + ":" + s.dir + ":" + os.Getenv("PATH")}
	hosts := "127.0.0.1 localhost\n"
	for i := 1; i <= servers; i++ {
		hosts += fmt.Sprintf("10.0.0.%d n%[1]d.lockd.example\n", i)
	}
	path := filepath.Join(s.dir, "hosts")
	testenv.Check(t, os.WriteFile(path, []byte(hosts), 0o600), os.Chmod(path, 0o644))

	// The desk has no process namespace, so that it can name the servers' pids.
	s.boot("desk")
	s.Run("ip link add lan type bridge && ip addr add 10.0.0.9/24 dev lan && ip link set lan up")
	for i := 1; i <= servers; i++ {
		s.boot(fmt.Sprint("n", i), "--pid")
		s.Run(fmt.Sprintf(`ip link add n%[1]d type veth peer name eth0 netns "$(cat "$SITE/n%[1]d.pid")"
			ip link set n%[1]d master lan up
			ssh n%[1]d 'ip addr add 10.0.0.%[1]d/24 dev eth0 && ip link set eth0 up'`, i))
	}
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.Try("for n in n1 n2 n3; do echo $n; ssh $n tail -n 25 /var/lib/lockd.log; done")
			t.Log(logs)
		}
	})
	return s
}

func (s *Site) boot(name string, flags ...string) {
	cmd := exec.Command("unshare", append(flags, "--net", "--mount", "--uts", "--kill-child", "sh", s.testdata("machine.sh"), name)...)
	cmd.Env, cmd.SysProcAttr = s.env, DieWithParent()
	testenv.Background(s.t, cmd)
	testenv.Eventually(s.t, name+" is up", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, name+".up"))
		return err == nil
	})
	child := s.read(fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid))
	testenv.Check(s.t, os.WriteFile(filepath.Join(s.dir, name+".pid"), []byte(strings.TrimSpace(child)), 0o600))
}

func (s *Site) testdata(name string) string {
	return filepath.Join(s.repository, "deploy/testdata", name)
}

func (s *Site) read(path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	testenv.Check(s.t, err)
	return string(content)
}

// enter returns a wrapper that runs a command on a machine, but as the caller's own child.
func (s *Site) enter(name string) []string {
	return []string{"nsenter", "--target", s.read(s.dir, name+".pid"), "--net", "--mount", "--uts"}
}

// TakeOver stops the service on the server of n's name, and makes n that service:
// the installed binary, run as the installed unit says, on the same files.
func (s *Site) TakeOver(n *Node) {
	s.Run("ssh " + n.Name + " systemctl stop lockd")
	ip := "10.0.0." + strings.TrimPrefix(n.Name, "n")
	n.HTTP, n.Cluster = ip+":7400", ip+":7401"
	n.Wrapper, n.serve = s.enter(n.Name), []string{s.testdata("bin/systemctl"), "foreground"}
}

// Follow types the next blocks, up to the next heading. They must be under heading.
func (s *Site) Follow(heading string) {
	s.t.Helper()
	if !strings.Contains(s.Unread[0][1], "# "+heading+"\n") {
		s.t.Fatalf("the next block is not under %q: %s", heading, s.Unread[0][2])
	}
	var script string
	for script == "" || len(s.Unread) > 0 && !strings.Contains(s.Unread[0][1], "\n#") {
		script, s.Unread = script+s.Unread[0][2], s.Unread[1:]
	}
	s.Run(script)
}

// Try types script at the desk: in the repository at first, and once the manual
// has made env.sh, beside that and with it sourced.
func (s *Site) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*testenv.Patience)
	defer cancel()
	const prelude = `cd "$1"; if [ -f ~/lockd-cluster/env.sh ]; then cd ~/lockd-cluster; . ./env.sh; fi` + "\n"
	args := append(s.enter("desk"), "sh", "-ec", prelude+script, "sh", s.repository)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.WaitDelay = s.env, time.Second
	printed, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(printed)), err
}

// Run is Try for a script that must succeed.
func (s *Site) Run(script string) string {
	s.t.Helper()
	printed, err := s.Try(script)
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, printed)
	}
	return printed
}

// Await types script until it prints want.
func (s *Site) Await(script, want string) {
	s.t.Helper()
	var printed string
	defer func() {
		if !strings.Contains(printed, want) {
			s.t.Log(printed)
		}
	}()
	testenv.Eventually(s.t, fmt.Sprintf("%s prints %q", script, want), func() bool {
		printed, _ = s.Try(script)
		return strings.Contains(printed, want)
	})
}
