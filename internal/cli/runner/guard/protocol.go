//go:build unix

package guard

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processName is the guard's name in ps. It leaves out "lockd", so that a signal
// for all processes of that name misses the guard.
const processName = "lock-guard"

// guardArgs counts the guard's arguments: its name, its socket and its run's tag.
const guardArgs = 3

// Command is what the guard runs, on the standard streams of the run.
type Command struct {
	Path       string
	Args, Env  []string
	Terminal   bool // there is one
	Foreground bool // it gets the terminal
}

// order is a message from the run to its guard.
type order struct {
	Start   *Command      // in the first order only
	KillAt  time.Duration // on the clock of uptime
	Orphan  bool          // orphan the command's group and resume it; it has no KillAt
	Dismiss bool          // exit, and spare whatever still runs
}

// Event is a message from the guard to the run.
type Event struct {
	Kind    Kind
	PID     int                // of Started
	Errno   syscall.Errno      // of NotStarted
	Status  syscall.WaitStatus // of Changed
	Heard   syscall.Signal     // once the command has ended: what its group got while on a terminal, or 0
	Expired bool               // the lease has ended, so the guard kills everything
}

// Kind says what an Event reports.
type Kind int

// The first event is Started or NotStarted.
const (
	Started    Kind = iota
	NotStarted      // because of Errno, or Expired
	Changed         // the command has ended, or it or what it left in its group has stopped
	Childless       // the guard has no child left
)

// conn is one end of the socket between a run and its guard. It carries gob,
// since arguments and variables need not be UTF-8.
type conn struct {
	*gob.Encoder
	*gob.Decoder
}

func newConn(socket *os.File) conn { return conn{gob.NewEncoder(socket), gob.NewDecoder(socket)} }

// uptime reads a clock that both processes share, and that nobody can set.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// toUptime reads the shared clock first, so that a pause between its two
// readings makes the result earlier and never later.
func toUptime(t time.Time) time.Duration {
	now := uptime()
	return now + time.Until(t)
}
