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

// catch sends c the signals that are meant for the command.
func catch(c chan<- os.Signal) { guard.Catch(c, guard.Signals()...) }

func asksToEnd(s os.Signal) bool { return guard.AsksToEnd(s) }

// enclosingTags returns the tags of the runs that this process descends from, nearest first.
func enclosingTags() []string { return guard.Enclosing() }

// process is the command: the child of a guard, and the leader of a process
// group of its own.
type process struct {
	pid    int
	exited chan exit
	guard  *guard.Guard
	job    *job
	ending *guard.Ending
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
	p.job = newJob(func() bool { return time.Now().Before(killAt()) }, p.guard.Orphan)
	command := guard.Command{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Terminal: p.job.tty >= 0, Foreground: p.job.startsInForeground()}
	p.pid, err = p.guard.Start(command, killAt())
	if err == nil {
		p.ending = p.guard.Ending()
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
			p.exited <- exit{status: status.ExitStatus(), heard: event.Heard}
		case status.Signaled():
			if status.Signal() == syscall.SIGINT && p.job.interrupted() {
				event.Heard = syscall.SIGINT // even if it came before the witness
			}
			p.exited <- exit{status: signalStatus(status.Signal()), signal: status.Signal(), heard: event.Heard}
		default:
			p.job.stopped()
		}
	}
}

func (p *process) extend(killAt time.Time) { p.guard.Extend(killAt) }

// forward passes a signal to the command's group.
func (p *process) forward(s os.Signal) {
	if !asksToEnd(s) {
		_ = syscall.Kill(-p.pid, s.(syscall.Signal))
		return
	}
	p.ending.Send(s.(syscall.Signal))
	p.job.wake() // a stopped process cannot end
}

// heard notes a signal that the command's group did not get from us.
func (p *process) heard(s syscall.Signal) { p.ending.Heard(s) }

// stopping reports whether a process that a signal reached is still running.
func (p *process) stopping() bool { return p.ending.UnderWay() }

// askOrphans asks what the command left behind to end. It may be repeated.
func (p *process) askOrphans() {
	p.ending.AskOrphans()
	p.job.reclaim()
}

// terminate asks all that the command started to end.
func (p *process) terminate() {
	p.ending.AskAll()
	p.job.wake()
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
