package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/lockd/lockd/client"
)

// The exit statuses of a run that are not its command's.
const (
	StatusUnreachable   = 69
	StatusBusy          = 75 // or a deadlock's victim
	StatusLost          = 76
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// Request says what to run, and under which locks.
type Request struct {
	Claims  []client.Claim
	Wait    time.Duration // 0 tries, and client.Forever waits
	Session []client.Option
	Command []string
	Env     []string // added to this process's own

	// Tell gives the user a line of news.
	Tell func(message string)
	// ShowBlockers tells who is in the way during a wait.
	ShowBlockers bool
	// SkipIfBusy makes a run whose keys others have end in silence, with status 0.
	SkipIfBusy bool
}

// Error is the end of a run with a status other than 0. Err is nil if the user
// knows why already.
type Error struct {
	Status int
	Err    error
	signal syscall.Signal // that ended the wait or the command
}

func (e *Error) Error() string { return fmt.Sprintf("status %d: %v", e.Status, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// run is one Request in progress.
type run struct {
	Request
	client  *client.Client
	signals chan os.Signal
	began   time.Time
	tag     string // by which its inner runs can find its session
}

// Run takes the locks, runs the command on this process's standard streams, and
// releases them. A failure with an exit status of its own is an *Error.
func Run(ctx context.Context, c *client.Client, request Request) error {
	r := &run{Request: request, client: c, signals: make(chan os.Signal, 8), began: time.Now(), tag: rand.Text()}
	catch(r.signals)
	if ctx.Err() != nil { // from here on, signals arrive on the channel
		return &Error{Status: signalStatus(syscall.SIGINT)}
	}
	err := r.execute()
	if errors.Is(err, errSkipped) {
		return nil
	}
	if ended, ok := errors.AsType[*Error](err); ok && ended.signal == syscall.SIGINT {
		endAsInterrupted()
	}
	return err
}

func (r *run) execute() error {
	// A typing mistake should not have to wait in the queue to be found.
	path, err := exec.LookPath(r.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(r.Command[0], err)
	}
	p, err := newProcess(r.tag)
	if err != nil {
		return err
	}
	defer p.close()
	g, err := r.acquireUnlessSignalled()
	if err != nil {
		return err
	}
	defer g.release(r.Tell)

	cmd := &exec.Cmd{Path: path, Args: r.Command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.Env = append(append(os.Environ(), r.Env...), g.environment()...)
	return r.supervise(p, cmd, g)
}

func (r *run) acquireUnlessSignalled() (*grant, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var g *grant
	done := make(chan error)
	go func() {
		var err error
		g, err = r.acquire(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return g, err
	case s := <-r.signals:
		cancel()
		if <-done == nil {
			g.release(r.Tell)
		}
		return nil, &Error{Status: signalStatus(s.(syscall.Signal)), signal: s.(syscall.Signal)}
	}
}

func signalStatus(s syscall.Signal) int { return 128 + int(s) }

func cannotRun(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &Error{Status: StatusNotFound, Err: fmt.Errorf("%s: command not found; for shell syntax, use: -- sh -c '...'", name)}
	}
	for errors.Unwrap(err) != nil { // the layers only repeat the name
		err = errors.Unwrap(err)
	}
	return &Error{Status: StatusNotExecutable, Err: fmt.Errorf("%s: %w", name, err)}
}
