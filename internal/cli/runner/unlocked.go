package runner

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/term"
)

// RunUnlocked runs a command under no lock, and passes signals on to it.
// It returns nil if the command's status is 0.
func RunUnlocked(cmd *exec.Cmd) *Error {
	signals := make(chan os.Signal, 8)
	catch(signals)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		failed, _ := errors.AsType[*Error](cannotRun(cmd.Args[0], err))
		return failed
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			// A terminal sends its Ctrl-C and Ctrl-\ to the command too.
			if s != os.Interrupt && s != syscall.SIGQUIT || !slices.ContainsFunc([]*os.File{os.Stdin, os.Stdout, os.Stderr}, isTerminal) {
				_ = cmd.Process.Signal(s) // it fails only if the command has ended
			}
		case err := <-ended:
			return outcome(cmd.ProcessState, err)
		}
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func outcome(state *os.ProcessState, err error) *Error {
	switch {
	case err == nil:
		return nil
	case state == nil || state.Success():
		return &Error{Status: 1, Err: err}
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return &Error{Status: signalStatus(status.Signal())}
	}
	return &Error{Status: state.ExitCode()}
}
