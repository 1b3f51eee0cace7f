//go:build unix

package guard

import (
	"io"
	"os/exec"
	"syscall"
)

// witness is an idle process in the command's group. A terminal sends Ctrl-C to that
// group alone, and the command may hide it by exiting as usual. The witness dies of it.
type witness struct {
	pid   int       // 0 if there is none, or it has ended
	input io.Closer // it runs for as long as this is open
	heard syscall.Signal
}

// join starts the witness. If that fails, it has heard nothing.
func (w *witness) join(group int) {
	cmd := exec.Command(shell, "-c", "ulimit -c 0; exec cat")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	input, err := cmd.StdinPipe()
	if err == nil && cmd.Start() == nil {
		w.pid, w.input = cmd.Process.Pid, input
	}
}

// ended is told how the witness ended.
func (w *witness) ended(status syscall.WaitStatus) {
	w.pid = 0
	if status.Signaled() && AsksToEnd(status.Signal()) {
		w.heard = status.Signal()
	}
}

// dismiss ends the witness, and returns the signal that it heard, or 0.
func (w *witness) dismiss() syscall.Signal {
	if w.pid != 0 {
		var status syscall.WaitStatus
		_ = syscall.Kill(w.pid, syscall.SIGKILL) // a fatal signal that came earlier still counts
		_, _ = syscall.Wait4(w.pid, &status, 0, nil)
		w.ended(status)
	}
	return w.heard
}
