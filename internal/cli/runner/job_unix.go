//go:build unix

package runner

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lockd/lockd/internal/cli/runner/guard"
)

// job makes two process groups, ours and the command's, behave on a terminal as
// the one job that the user's shell started.
//
// Only one of them can be in the foreground. Our group may have other members
// that need the terminal or its Ctrl-C: a calling script, or a pager further
// down a pipe. So unless we are a job of our own, the command gets the terminal
// only once it has stopped for want of it.
//
// This process stops itself only once the command has stopped. It renews nothing
// then, so the guard kills whatever is left when the lease ends.
type job struct {
	leaseHolds   func() bool
	orphan       func() // orphans the command's group, and resumes it
	tty          int    // the controlling terminal, or -1
	ownsTerminal bool   // the command gets the terminal without asking
	signals      chan os.Signal

	mu             sync.Mutex
	group          int // the command's
	commandStopped bool
	suspending     bool // we have been told to stop, and will when the command has
	orphaned       bool // orphan has been called
	ctrlC          bool // ended the command, and the rest of the job missed it
	closed         bool
}

func newJob(leaseHolds func() bool, orphan func()) *job {
	j := &job{leaseHolds: leaseHolds, orphan: orphan, tty: -1, signals: make(chan os.Signal, 8)}
	if tty, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		j.tty = tty
		j.ownsTerminal = ourGroup() == os.Getpid() && term.IsTerminal(0) && term.IsTerminal(1)
	}
	signal.Notify(j.signals, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)
	return j
}

func ourGroup() int {
	group, _ := unix.Getpgid(0)
	return group
}

// startsInForeground reports whether the command is to get the terminal as it
// starts or resumes.
func (j *job) startsInForeground() bool { return j.ownsTerminal && j.inForeground(ourGroup()) }

// control takes charge of the command, which has started.
func (j *job) control(group int) {
	j.group = group
	// These signals reach all of our group when one member uses the terminal from
	// the background.
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	go func() {
		for s := range j.signals {
			j.handle(s.(syscall.Signal))
		}
	}()
}

func (j *job) handle(s syscall.Signal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed:
	case s == syscall.SIGCONT:
		if j.startsInForeground() {
			j.giveTerminal(j.group)
		}
		j.resume()
	case s == syscall.SIGTSTP && j.commandStopped:
		j.suspend()
	default:
		j.suspending = j.suspending || s == syscall.SIGTSTP
		_ = syscall.Kill(-j.group, s)
	}
}

// stopped is told that the command has stopped.
func (j *job) stopped() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.commandStopped = true
	switch {
	case j.suspending:
		j.suspend()
	case j.tty < 0: // someone paused it, and it keeps its locks
	case j.inForeground(ourGroup()): // it wants the terminal
		j.giveTerminal(j.group)
		j.resume()
	case j.inForeground(j.group): // Ctrl-Z, which the rest of the job missed
		_ = syscall.Kill(0, syscall.SIGTSTP)
	case guard.Orphaned(): // it wants the terminal, which nobody can give us
		j.orphanCommand()
	case ourGroup() == os.Getpid(): // it wants the terminal, which our parent must give us
		j.suspend()
	default: // the same, but our parent is a script, whose own parent must see it stop
		_ = syscall.Kill(0, syscall.SIGTTIN)
		time.AfterFunc(checkPeriod, j.checkOrphaned)
	}
}

// checkOrphaned keeps looking, while the command is stopped, whether the script
// above us has gone. No signal tells of that.
func (j *job) checkOrphaned() {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed || !j.commandStopped:
	case guard.Orphaned():
		j.orphanCommand()
	default:
		time.AfterFunc(checkPeriod, j.checkOrphaned)
	}
}

// orphanCommand has the terminal refuse the command, as it would without us. If
// the command stops after that, someone has paused it.
func (j *job) orphanCommand() {
	if !j.orphaned && j.leaseHolds() {
		j.orphaned, j.commandStopped = true, false
		j.orphan()
	}
}

// suspend stops this process too, so that the shell above it takes over. An orphaned
// group has no such shell, as under ssh -t.
func (j *job) suspend() {
	if guard.Orphaned() {
		j.resume()
		return
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
}

// resume lets the command go on, unless the lease ran out while it was stopped.
func (j *job) resume() {
	if j.leaseHolds() {
		j.commandStopped, j.suspending = false, false
		_ = syscall.Kill(-j.group, syscall.SIGCONT)
	}
}

// wake lets a stopped command act on a signal.
func (j *job) wake() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.resume()
}

// interrupted is told that the command died of INT, and reports whether that may
// have come straight from the terminal.
func (j *job) interrupted() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ctrlC = j.inForeground(j.group)
	return j.ctrlC
}

// endAsInterrupted dies of SIGINT if a shell on a terminal is watching. The
// shell shows 130 either way, but takes a plain exit to mean that Ctrl-C was
// dealt with, and would go on with its loop or script.
func endAsInterrupted() {
	if session, _ := unix.Getsid(0); session != os.Getpid() && term.IsTerminal(2) && !signal.Ignored(syscall.SIGINT) {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may get the signal
	}
}

// reclaim takes the terminal from a group that has ended, so that Ctrl-C reaches us.
func (j *job) reclaim() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.inForeground(j.group) && !j.foregroundAlive() {
		j.takeTerminal()
	}
}

// takeTerminal also wakes those of our group that stopped for want of it.
func (j *job) takeTerminal() {
	j.giveTerminal(ourGroup())
	_ = syscall.Kill(0, syscall.SIGCONT)
}

// close takes the terminal back. It passes a Ctrl-C that only the command got to the
// script that called us, as the terminal would have.
func (j *job) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	signal.Stop(j.signals)
	close(j.signals)
	signal.Ignore(syscall.SIGTTOU)
	// A command that failed to start may have taken the terminal first.
	if j.inForeground(j.group) || j.group == 0 && j.ownsTerminal && !j.foregroundAlive() {
		j.takeTerminal()
	}
	if j.ctrlC {
		_ = syscall.Kill(0, syscall.SIGINT)
	}
}

func (j *job) foreground() int {
	group, err := unix.IoctlGetInt(j.tty, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return group
}

func (j *job) inForeground(group int) bool { return j.foreground() == group }

func (j *job) foregroundAlive() bool {
	group := j.foreground()
	return group <= 0 || syscall.Kill(-group, 0) != syscall.ESRCH
}

func (j *job) giveTerminal(group int) { _ = unix.IoctlSetPointerInt(j.tty, unix.TIOCSPGRP, group) }
