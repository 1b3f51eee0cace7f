//go:build unix

package guard

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// ignoredAtStart is read before main can catch any of them. A script starts a
// background job with INT and QUIT ignored. Go shows that only for INT.
var ignoredAtStart = map[os.Signal]bool{
	syscall.SIGHUP:  signal.Ignored(syscall.SIGHUP),
	syscall.SIGINT:  signal.Ignored(syscall.SIGINT),
	syscall.SIGQUIT: signal.Ignored(syscall.SIGINT),
}

// Catch sends signals to c. Those that this process was started to ignore, as under
// nohup, are ignored instead, so that its children inherit that.
func Catch(c chan<- os.Signal, signals ...os.Signal) {
	for _, s := range signals {
		if ignoredAtStart[s] {
			signal.Ignore(s)
		} else {
			signal.Notify(c, s)
		}
	}
}

// Signals returns the signals that a run passes on to its command.
func Signals() []os.Signal {
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}
}

// AsksToEnd reports whether a signal asks a process to end.
func AsksToEnd(s os.Signal) bool {
	return slices.Contains([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP}, s)
}
