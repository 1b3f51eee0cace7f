//go:build unix

package guard

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	shell = "/bin/sh"
	// The guard looks for new process groups this often. Where looks are slow, it
	// rests restPerLook times as long as the quicker of the last two took. One slow
	// look may show only that the guard was paused.
	lookPeriod  = 250 * time.Millisecond
	restPerLook = 200
)

// init does the guard's work and exits, if this process was started as a guard.
// Doing so from main would make every run wait while the server's libraries are
// initialised a second time.
func init() {
	if len(os.Args) != guardArgs || os.Args[0] != processName {
		return
	}
	socket, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return
	}
	syscall.CloseOnExec(socket)
	w := &watchdog{conn: newConn(os.NewFile(uintptr(socket), "run")), switches: killSwitches{}, childless: make(chan struct{})}
	w.run()
	os.Exit(0)
}

// watchdog is the guard process's own state.
type watchdog struct {
	conn      conn
	tree      tree
	switches  killSwitches
	witness   witness
	expired   atomic.Bool
	childless chan struct{} // closed once no child is left
}

func (w *watchdog) run() {
	// These are caught and dropped. If they were ignored, the command would inherit that.
	Catch(make(chan os.Signal, 1), append(Signals(), syscall.SIGTSTP)...)
	adoptOrphans()
	runGroup, _ := syscall.Getpgid(os.Getppid())

	var first order
	if w.conn.Decode(&first) != nil || first.Dismiss {
		return
	}
	if uptime() >= first.KillAt {
		_ = w.conn.Encode(Event{Kind: NotStarted, Expired: true})
		return
	}
	pid, err := start(*first.Start)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		_ = w.conn.Encode(Event{Kind: NotStarted, Errno: errno})
		return
	}
	w.tree = tree{root: os.Getpid(), group: pid, runGroup: runGroup}
	w.switches.setOn([]int{pid})
	// The witness inherits this. If it stopped with the command's group before its exec,
	// the guard would wait for that exec, and watch neither the command nor the lease.
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGTSTP)
	if first.Start.Terminal {
		w.witness.join(pid)
	}

	orders := make(chan order)
	go w.listen(orders)
	go w.report()
	if w.awaitDismissal(orders, first.KillAt) {
		w.switches.setOn(nil)
	} else {
		w.killAll()
	}
}

func start(command Command) (pid int, err error) {
	system := &syscall.SysProcAttr{Setpgid: true}
	if command.Foreground {
		system.Ctty, err = syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
		system.Foreground = err == nil
	}
	attributes := &syscall.ProcAttr{Env: command.Env, Files: []uintptr{0, 1, 2}, Sys: system}
	pid, err = syscall.ForkExec(command.Path, command.Args, attributes)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which execvp gives to the shell
		return syscall.ForkExec(shell, append([]string{shell, command.Path}, command.Args[1:]...), attributes)
	}
	return pid, err
}

// listen passes on the run's orders, and closes the channel if the run dies.
func (w *watchdog) listen(orders chan<- order) {
	defer close(orders)
	for {
		var next order
		if w.conn.Decode(&next) != nil {
			return
		}
		orders <- next
	}
}

// report tells the run what becomes of the command. It has its own goroutine,
// since a run that is stopped reads nothing.
func (w *watchdog) report() {
	_ = w.conn.Encode(Event{Kind: Started, PID: w.tree.group})
	// A group stops as a whole, so one child speaks for it: the command, and after
	// its end the first that stops.
	speaker := w.tree.group
	waitForChildren(func(pid int, status syscall.WaitStatus) {
		ended := status.Exited() || status.Signaled()
		if group, _ := syscall.Getpgid(pid); speaker == 0 && !ended && group == w.tree.group {
			speaker = pid
		}
		event := Event{Kind: Changed, Status: status, Expired: w.expired.Load()}
		switch {
		case pid == w.witness.pid && ended:
			w.witness.ended(status)
		case pid != speaker:
		case !ended:
			_ = w.conn.Encode(event)
		case pid == w.tree.group:
			speaker, event.Heard = 0, w.witness.dismiss()
			_ = w.conn.Encode(event)
		default:
			speaker = 0
		}
	})
	_ = w.conn.Encode(Event{Kind: Childless, Expired: w.expired.Load()})
	close(w.childless)
}

// awaitDismissal returns false if the lease ends or the run dies first.
func (w *watchdog) awaitDismissal(orders <-chan order, killAt time.Duration) bool {
	look := time.NewTimer(lookPeriod)
	var lastLook time.Duration // how long it took
	for uptime() < killAt {
		select {
		case next, alive := <-orders:
			if !alive || next.Dismiss {
				return alive
			}
			if next.Orphan {
				w.orphanCommand()
			} else {
				killAt = next.KillAt
			}
		case <-look.C:
			began := time.Now()
			w.switches.setOn(w.tree.groups())
			took := time.Since(began)
			look.Reset(max(lookPeriod, restPerLook*min(took, lastLook)))
			lastLook = took
		case <-time.After(min(killAt-uptime(), lookPeriod)): // timers stand still while the machine sleeps
		}
	}
	w.expired.Store(true)
	return false
}

// orphanCommand leaves the session, so that the command has no parent in it. Only a
// process that leads no group can leave.
func (w *watchdog) orphanCommand() {
	_ = syscall.Setpgid(0, w.tree.runGroup)
	_, _ = syscall.Setsid()
	_ = syscall.Kill(-w.tree.group, syscall.SIGCONT)
}

// killAll kills until no child is left. It slows down in the end, since what
// belongs to another user cannot be killed.
func (w *watchdog) killAll() {
	for began := time.Now(); ; {
		w.tree.kill()
		select {
		case <-w.childless:
			return
		case <-time.After(min(time.Since(began)/100, time.Second)):
		}
	}
}

// waitForChildren reports each child that stops or ends, until none is left.
func waitForChildren(changed func(pid int, status syscall.WaitStatus)) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		if err == nil {
			changed(pid, status)
		} else if !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
