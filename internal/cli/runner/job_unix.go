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
	tty          int  // the controlling terminal, or -1
	ownsTerminal bool // the command gets the terminal without asking
	signals      chan os.Signal

	mu             sync.Mutex
	group          int // the command's
	commandStopped bool
	suspending     bool // we have been told to stop, and will when the command has
	closed         bool
}

func newJob(leaseHolds func() bool) *job {
	j := &job{leaseHolds: leaseHolds, tty: -1, signals: make(chan os.Signal, 8)}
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
	case ourGroup() == os.Getpid(): // it wants the terminal, which our parent must give us
		j.suspend()
	default: // the same, but our parent is a script, whose own parent must see it stop
		_ = syscall.Kill(0, syscall.SIGTTIN)
	}
}

// suspend stops this process too, so that the shell above it takes over. In the
// group of a session's leader, as under ssh -t, there is no such shell.
func (j *job) suspend() {
	if session, _ := unix.Getsid(0); session == ourGroup() {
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

// killedBy passes a Ctrl-C that only the command got to the script that called
// us, as the terminal would have.
func (j *job) killedBy(s syscall.Signal) {
	if s == syscall.SIGINT && j.inForeground(j.group) {
		_ = syscall.Kill(0, s)
	}
}

// endAsInterrupted dies of SIGINT if a shell on a terminal is watching. The
// shell shows 130 either way, but takes a plain exit to mean that Ctrl-C was
// dealt with, and would go on with its loop or script.
func endAsInterrupted() {
	if session, _ := unix.Getsid(0); session != os.Getpid() && term.IsTerminal(2) {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may get the signal
	}
}

// close takes the terminal back, and wakes those of our group that stopped for
// want of it.
func (j *job) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	signal.Stop(j.signals)
	close(j.signals)
	signal.Ignore(syscall.SIGTTOU)
	// A command that failed to start may have taken the terminal first.
	if j.inForeground(j.group) || j.group == 0 && j.ownsTerminal && !j.foregroundAlive() {
		j.giveTerminal(ourGroup())
		_ = syscall.Kill(0, syscall.SIGCONT)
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
