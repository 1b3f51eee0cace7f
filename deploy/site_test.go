package deploy

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/proctest"
	"github.com/lockd/lockd/internal/testenv"
)

const servers = 4

// site is an operator's desk and some servers, each in namespaces of its own,
// on a network that leads nowhere else. A server's processes end with it.
type site struct {
	t   *testing.T
	dir string
	env []string
}

func newSite(t *testing.T) *site {
	needLinuxRoot(t)
	for _, program := range []string{"nsenter", "ip", "setpriv", "flock", "useradd", "openssl", "curl"} {
		testenv.Program(t, program)
	}
	testenv.Need(t, tool(t, "unshare", "--net", "--mount", "--uts", "--pid", "--fork", "true").Run())
	standIns, err := filepath.Abs("testdata/bin")
	testenv.Check(t, err)
	s := &site{t: t, dir: t.TempDir()}
	testenv.Check(t, os.Symlink(proctest.Binary(t), filepath.Join(s.dir, "lockd")))
	s.env = []string{"SITE=" + s.dir, "HOME=" + s.dir, "PATH=" + standIns + ":" + s.dir + ":" + os.Getenv("PATH")}
	hosts := "127.0.0.1 localhost\n"
	for i := 1; i <= servers; i++ {
		hosts += fmt.Sprintf("10.0.0.%d n%[1]d.lockd.example\n", i)
	}
	testenv.Check(t, os.Chmod(write(t, s.dir, "hosts", hosts), 0o644))

	// The desk has no process namespace, so that it can name the servers' pids.
	s.boot("desk")
	s.run("ip link add lan type bridge && ip addr add 10.0.0.9/24 dev lan && ip link set lan up")
	for i := 1; i <= servers; i++ {
		s.boot(fmt.Sprint("n", i), "--pid")
		s.run(fmt.Sprintf(`ip link add n%[1]d type veth peer name eth0 netns "$(cat "$SITE/n%[1]d.pid")"
			ip link set n%[1]d master lan up
			ssh n%[1]d 'ip addr add 10.0.0.%[1]d/24 dev eth0 && ip link set eth0 up'`, i))
	}
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := s.try("for n in n1 n2 n3; do echo $n; ssh $n tail -n 25 /var/lib/lockd.log; done")
			t.Log(logs)
		}
	})
	return s
}

func (s *site) boot(name string, flags ...string) {
	cmd := tool(s.t, "unshare", append(flags, "--net", "--mount", "--uts", "--kill-child", "sh", "testdata/machine.sh", name)...)
	cmd.Env = s.env
	background(s.t, cmd)
	testenv.Eventually(s.t, name+" is up", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, name+".up"))
		return err == nil
	})
	child := read(s.t, fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid))
	write(s.t, s.dir, name+".pid", strings.TrimSpace(child))
}

// try types script at the desk: in the repository at first, and once the manual
// has made env.sh, beside that and with it sourced.
func (s *site) try(script string) (string, error) {
	repository, err := filepath.Abs("..")
	testenv.Check(s.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*testenv.Patience)
	defer cancel()
	const prelude = `cd "$1"; if [ -f ~/lockd-cluster/env.sh ]; then cd ~/lockd-cluster; . ./env.sh; fi` + "\n"
	cmd := exec.CommandContext(ctx, "nsenter", "--target", read(s.t, filepath.Join(s.dir, "desk.pid")), "--net", "--mount",
		"sh", "-ec", prelude+script, "sh", repository)
	cmd.Env, cmd.WaitDelay = s.env, time.Second
	printed, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(printed)), err
}

func (s *site) run(script string) string {
	s.t.Helper()
	printed, err := s.try(script)
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, printed)
	}
	return printed
}

// await types script until it prints want.
func (s *site) await(script, want string) {
	s.t.Helper()
	var printed string
	defer func() {
		if !strings.Contains(printed, want) {
			s.t.Log(printed)
		}
	}()
	testenv.Eventually(s.t, fmt.Sprintf("%s prints %q", script, want), func() bool {
		printed, _ = s.try(script)
		return strings.Contains(printed, want)
	})
}
