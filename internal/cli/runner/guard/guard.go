//go:build unix

package guard

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// ErrExpired means that the lease ended before the command could start.
var ErrExpired = errors.New("the lease ended before the command could start")

// Guard is a run's handle on its guard process.
type Guard struct {
	conn    conn // its encoder is safe for several goroutines
	process *os.Process
	tree    tree
	gone    chan struct{} // closed once the guard has exited

	// adopts says that the guard's children become ours if it dies.
	adopts bool
	// childless says that the command and all its orphans have ended.
	childless atomic.Bool
	dismissed bool
}

// New starts a guard, which waits for Start. From then on this process must
// start no other child, since the Guard waits for them all. The guard's
// descendants can read tag with Enclosing, and so can any user with ps.
func New(tag string) (*Guard, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	// The guard inherits its end under whatever number that has. A fixed number
	// could be one that the user passes to the command, as in 3>file.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	g := &Guard{conn: newConn(os.NewFile(uintptr(ends[0]), "guard")), gone: make(chan struct{})}

	// Children that this process had before its exec are not the command's.
	_, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	g.adopts = errors.Is(err, syscall.ECHILD) && adoptOrphans()

	g.process, err = os.StartProcess(path, []string{processName, strconv.Itoa(ends[1]), tag}, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true}, // out of reach of what stops or kills our group
	})
	if err != nil {
		return nil, err
	}
	g.tree = tree{root: g.process.Pid, guard: g.process.Pid, runGroup: syscall.Getpgrp()}
	if g.adopts {
		g.tree.root = os.Getpid()
	}
	go g.reap()
	return g, nil
}

// reap waits for the guard and for what it leaves, and wakes it if it is stopped.
func (g *Guard) reap() {
	waitForChildren(func(pid int, status syscall.WaitStatus) {
		switch {
		case pid != g.process.Pid:
		case status.Exited() || status.Signaled():
			if !g.adopts {
				g.childless.Store(true) // we can learn no more
			}
			close(g.gone)
		default:
			_ = g.process.Signal(syscall.SIGCONT)
		}
	})
	g.childless.Store(true)
}

// Start runs the command as the leader of a new process group, and returns its
// pid. If it cannot be executed, the error is a syscall.Errno.
func (g *Guard) Start(command Command, killAt time.Time) (int, error) {
	_ = g.conn.Encode(order{Start: &command, KillAt: toUptime(killAt)}) // Next finds a dead guard
	event, err := g.Next()
	switch {
	case err != nil:
		g.Kill() // it may have got as far as starting the command
		return 0, err
	case event.Kind == Started:
		g.tree.group = event.PID
		return event.PID, nil
	case event.Expired:
		return 0, ErrExpired
	}
	return 0, event.Errno
}

// Next waits for the next event. It fails once the guard has exited.
func (g *Guard) Next() (Event, error) {
	var event Event
	if g.conn.Decode(&event) != nil {
		return event, fmt.Errorf("the guard process (%s, pid %d) has died", processName, g.process.Pid)
	}
	if event.Kind == Childless {
		g.childless.Store(true)
	}
	return event, nil
}

// Extend moves the time at which the guard kills everything.
func (g *Guard) Extend(killAt time.Time) {
	_ = g.conn.Encode(order{KillAt: toUptime(killAt)}) // Next finds a dead guard
}

// Orphan makes the command's group an orphaned one, and resumes it. Where it would
// have stopped for want of the terminal, it then gets an error.
func (g *Guard) Orphan() {
	_ = g.conn.Encode(order{Orphan: true}) // Next finds a dead guard
}

// Kill kills the command and its descendants. Repeat it while Running, since
// one of them may have been forking.
func (g *Guard) Kill() { g.tree.kill() }

// Running reports whether the command or any of its descendants is left.
func (g *Guard) Running() bool { return !g.childless.Load() || g.tree.groupExists() }

// Dismiss tells the guard to exit, and to spare whatever still runs.
func (g *Guard) Dismiss() {
	if !g.dismissed {
		g.dismissed = true
		_ = g.conn.Encode(order{Dismiss: true}) // it may be dead already
	}
}

// Close dismisses the guard, and gives it a moment to exit, so that it leaves no
// zombie. A guard that is still killing takes longer.
func (g *Guard) Close() {
	g.Dismiss()
	select {
	case <-g.gone:
	case <-time.After(time.Second):
	}
}
