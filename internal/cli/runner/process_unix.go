//go:build unix

package runner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/cli/runner/guard"
)

// forwarded returns the signals that are meant for the command.
func forwarded() []os.Signal { return guard.Signals() }

// enclosingTags returns the tags of the runs that this process descends from, nearest first.
func enclosingTags() []string { return guard.Enclosing() }

// process is the command: the child of a guard, and the leader of a process
// group of its own.
type process struct {
	pid      int
	exited   chan exit
	guard    *guard.Guard
	job      *job
	termSent bool // the group has had a TERM
}

// newProcess starts the guard, which gets ready while the run waits for its locks.
func newProcess(tag string) (*process, error) {
	g, err := guard.New(tag)
	if err != nil {
		return nil, fmt.Errorf("cannot start the process that guards the command: %w", err)
	}
	return &process{exited: make(chan exit, 1), guard: g}, nil
}

// start runs cmd, which is killed at killAt unless extend puts that off. A
// command that has been suspended goes on only if killAt is still to come.
func (p *process) start(cmd *exec.Cmd, killAt func() time.Time) (err error) {
	p.job = newJob(func() bool { return time.Now().Before(killAt()) })
	command := guard.Command{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Foreground: p.job.startsInForeground()}
	p.pid, err = p.guard.Start(command, killAt())
	if err == nil {
		p.job.control(p.pid)
		go p.follow()
		return nil
	}
	p.job.close()
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		return cannotRun(cmd.Args[0], err)
	}
	return &Error{Status: StatusLost, Err: err}
}

// follow acts on the guard's events. It sends one exit, and a second if the guard
// dies or kills after the command has ended.
func (p *process) follow() {
	for {
		event, err := p.guard.Next()
		if event.Expired {
			err = errors.New("the lease ran out while this run was stopped")
		}
		switch status := event.Status; {
		case err != nil:
			p.exited <- exit{lost: err}
			return
		case event.Kind != guard.Changed:
		case status.Exited():
			p.exited <- exit{status: status.ExitStatus()}
		case status.Signaled():
			p.job.killedBy(status.Signal())
			p.exited <- exit{status: signalStatus(status.Signal()), signal: status.Signal()}
		default:
			p.job.stopped()
		}
	}
}

func (p *process) extend(killAt time.Time) { p.guard.Extend(killAt) }

// forward passes a signal to the command's group.
func (p *process) forward(s os.Signal) {
	_ = syscall.Kill(-p.pid, s.(syscall.Signal))
	p.termSent = p.termSent || s == syscall.SIGTERM
	if asksToEnd(s) { // which a stopped process cannot do
		p.job.wake()
	}
}

func asksToEnd(s os.Signal) bool { return s != syscall.SIGUSR1 && s != syscall.SIGUSR2 }

// terminate asks all that the command started to end. The group is asked only
// once, since a second TERM would cut short what it does about the first.
func (p *process) terminate() {
	if !p.termSent {
		p.forward(syscall.SIGTERM)
	}
	p.guard.SignalOutsideGroup(syscall.SIGTERM)
}

// kill ends all that the command started.
func (p *process) kill() { p.guard.Kill() }

// running reports whether anything that the command started is left.
func (p *process) running() bool { return p.guard.Running() }

// detach spares what the command chose to leave in the background, and takes
// the terminal back.
func (p *process) detach() {
	p.guard.Dismiss()
	p.job.close()
}

func (p *process) close() { p.guard.Close() }
