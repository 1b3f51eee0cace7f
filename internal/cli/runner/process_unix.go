//go:build unix

package runner

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
)

const shell = "/bin/sh"

// forwarded returns the signals that are meant for the command. Under nohup,
// HUP stays ignored, for the command too.
func forwarded() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}
	return slices.DeleteFunc(signals, func(s os.Signal) bool { return s == syscall.SIGHUP && signal.Ignored(s) })
}

// process is the command, as the leader of a process group of its own.
type process struct {
	pid    int
	exited chan exit
	guard  *guard
	job    *job
	// adopting says that every descendant of this process, but the guard, is the
	// command's doing.
	adopting bool
	termed   bool // the group has had a TERM
}

// start runs cmd. A command that has been suspended goes on only if held still
// reports true.
func start(cmd *exec.Cmd, held func() bool) (*process, error) {
	p := &process{exited: make(chan exit, 1), adopting: adoptOrphans()}
	p.guard, p.job = startGuard(), newJob(held)
	cmd.SysProcAttr = p.job.attributes()
	err := cmd.Start()
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, as execvp has it
		cmd = &exec.Cmd{
			Path: shell, Args: append([]string{shell, cmd.Path}, cmd.Args[1:]...), Env: cmd.Env,
			Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, SysProcAttr: cmd.SysProcAttr,
		}
		err = cmd.Start()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	p.guard.watch(p.pid)
	p.job.control(p.pid)
	go p.reap()
	return p, nil
}

// reap stands in for Cmd.Wait, which tells of neither stops nor adopted orphans.
func (p *process) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return // no child is left
		case pid != p.pid:
		case status.Exited():
			p.exited <- exit{status: status.ExitStatus()}
		case status.Signaled():
			p.job.killedBy(status.Signal())
			p.exited <- exit{signalStatus(status.Signal()), status.Signal()}
		default:
			p.job.stopped()
		}
	}
}

// forward passes a signal to the command's group.
func (p *process) forward(s os.Signal) {
	_ = syscall.Kill(-p.pid, s.(syscall.Signal))
	p.termed = p.termed || s == syscall.SIGTERM
	if asksToEnd(s) { // which a stopped process cannot do
		p.job.wake()
	}
}

func asksToEnd(s os.Signal) bool { return s != syscall.SIGUSR1 && s != syscall.SIGUSR2 }

// terminate asks all that the command started to end. The group is asked only
// once, since a second TERM would cut short what it does about the first.
func (p *process) terminate(scope scope) {
	if !p.termed {
		p.forward(syscall.SIGTERM)
	}
	p.signalStrays(scope, syscall.SIGTERM)
}

// kill ends all that the command started.
func (p *process) kill(scope scope) {
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	p.signalStrays(scope, syscall.SIGKILL)
}

// running reports whether anything that the command started is left.
func (p *process) running(scope scope) bool {
	return syscall.Kill(-p.pid, 0) == nil || p.signalStrays(scope, 0)
}

func (p *process) signalStrays(scope scope, s syscall.Signal) (found bool) {
	if p.adopting {
		for _, pid := range strays(p.pid, p.guard.pid(), scope) {
			found = syscall.Kill(pid, s) == nil || found
		}
	}
	return found
}

func (p *process) close() {
	p.guard.dismiss()
	p.job.close()
}
