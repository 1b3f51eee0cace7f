//go:build unix

package runner

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guard kills the command's group if this process dies without dismissing it,
// as after kill -9. It is a shell, since that starts in a fraction of the time
// that a second lockd would. A nil guard does nothing: a system with no shell
// is a container, whose processes end with its first.
type guard struct {
	shell *os.Process
	pipe  io.WriteCloser
}

func startGuard() *guard {
	cmd := exec.Command(shell, "-c", `read group && { read done || kill -s KILL -- "-$group"; }`, "lockd-guard")
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of what kills our group
	pipe, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return nil
	}
	return &guard{cmd.Process, pipe}
}

func (g *guard) pid() int {
	if g == nil {
		return 0
	}
	return g.shell.Pid
}

func (g *guard) watch(group int) {
	if g != nil {
		fmt.Fprintln(g.pipe, group)
	}
}

func (g *guard) dismiss() {
	if g != nil {
		_ = g.shell.Kill()
		g.pipe.Close()
	}
}
