package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	// pollPeriod is how often to look at what cannot be waited for.
	pollPeriod = 10 * time.Millisecond
	// checkPeriod bounds how late a run hears of an abort, however long its lease.
	checkPeriod = time.Second

	// The time from TERM to KILL, where the lease allows it.
	protectedGrace   = 10 * time.Second       // while the locks are still held
	unprotectedGrace = 500 * time.Millisecond // once they may be someone else's

	// quietStop is how long the run waits for what the command left, before it says so.
	quietStop = 2 * time.Second
)

// termTime and killTime are when the command must be stopped, unless the lease
// is renewed first.
func termTime(s *client.Session) time.Time { return s.Deadline().Add(-min(s.TTL()/5, protectedGrace)) }
func killTime(s *client.Session) time.Time { return s.Deadline().Add(-min(s.TTL()/50, time.Second/4)) }

// exit is how the command ended.
type exit struct {
	status int
	signal syscall.Signal // that killed it, or 0
	heard  syscall.Signal // that its group got while on a terminal, or 0
	lost   error          // why its guard killed it, or can guard it no more
}

// abrupt reports whether the command had no chance to wait for its children.
// A broken pipe is an ordinary way to end.
func (e *exit) abrupt() bool { return e.signal != 0 && e.signal != syscall.SIGPIPE }

// supervisor watches the command and the lease, until nothing that relies on
// the locks is left.
type supervisor struct {
	*run
	session *client.Session
	process *process

	exit        *exit
	exitedAt    time.Time
	toldOfWait  bool
	interrupted bool      // a signal asked the command to end
	victim      bool      // the session or an ancestor lost a deadlock, so the lease is the last
	lost        *Error    // why the locks can no longer be counted on
	killAt      time.Time // zero until the locks are lost
	leaseEnd    time.Time // the latest killTime so far
	// telling writes messages in the background, so that a full pipe cannot delay a KILL.
	telling sync.WaitGroup
}

func (r *run) supervise(p *process, cmd *exec.Cmd, g *grant) error {
	s := &supervisor{run: r, session: g.session, process: p}
	if err := p.start(cmd, func() time.Time { return killTime(g.session) }); err != nil {
		return err
	}
	s.watch()
	p.detach()
	s.telling.Wait()
	if s.lost == nil {
		s.confirm()
	}
	switch {
	case s.lost != nil:
		return s.lost
	case s.exit.status != 0:
		return &Error{Status: s.exit.status, signal: s.exit.signal}
	}
	return nil
}

func (s *supervisor) watch() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	statuses := make(chan sessionStatus)
	go s.checkSession(ctx, statuses)

	for ended := s.session.Done(); !s.step(); {
		select {
		case exit := <-s.process.exited:
			s.handleExit(exit)
		case signal := <-s.signals:
			s.interrupted = s.interrupted || asksToEnd(signal)
			if s.lost == nil || signal != syscall.SIGTERM { // an outer run may have lost its locks too
				s.process.forward(signal)
			}
		case r := <-statuses:
			s.handleStatus(r)
		case <-ended:
			ended = nil
		case <-time.After(s.pause()):
		}
	}
}

// pause returns how long the next step can wait.
func (s *supervisor) pause() time.Duration {
	pause := checkPeriod
	switch {
	case s.lost != nil:
		return pollPeriod
	case s.exit != nil: // each step lists the machine's processes
		pause = min(pollPeriod+time.Since(s.exitedAt)/10, checkPeriod/4)
	}
	return min(time.Until(termTime(s.session)), pause)
}

func (s *supervisor) handleExit(e exit) {
	s.exit, s.exitedAt = &e, time.Now()
	if e.heard != 0 && !s.interrupted {
		s.process.heard(e.heard)
		s.interrupted = e.status != 0 // to a shell or an editor, Ctrl-C is routine
	}
	if e.lost != nil {
		s.lose(e.lost, 0)
	}
}

// step does what is due, and reports whether the locks can be released.
func (s *supervisor) step() (done bool) {
	// leaseEnd only moves forward. Closing a session from outside cuts its deadline
	// short, but by then it is too late to beat that, so TERM still gets a moment.
	if end := killTime(s.session); end.After(s.leaseEnd) {
		s.leaseEnd = end
		s.process.extend(end)
	}
	if err := s.session.Err(); errors.Is(err, client.ErrAborted) {
		s.lose(err, protectedGrace) // checkSession tells if it was by force
	} else if err != nil {
		s.lose(err, unprotectedGrace)
	} else if !time.Now().Before(termTime(s.session)) {
		s.lose(whyLeaseEnds(s.session), protectedGrace)
	}
	if s.lost == nil {
		return s.exit != nil && s.windDown()
	}
	overdue := time.Since(s.killAt)
	if overdue >= 0 {
		s.process.kill()
	}
	// What outlasts KILL is a zombie, or stuck in the kernel.
	return s.exit != nil && (overdue > time.Second || !s.process.running())
}

// windDown reports whether nothing is left to wait for, after the command has ended.
//
// A wrapper that is interrupted does not wait for its children. Those that had the
// signal too get as long as they need, and may still use the others, such as a tunnel
// in the background. So the others are asked only afterwards.
func (s *supervisor) windDown() (done bool) {
	switch {
	case !s.process.running():
		return true
	case s.process.stopping():
	case s.interrupted || s.exit.abrupt():
		s.process.askOrphans()
	default:
		return true
	}
	if !s.toldOfWait && time.Since(s.exitedAt) > quietStop {
		s.toldOfWait = true
		s.telling.Go(func() {
			s.Tell("keeping the locks until what the command started has stopped; to kill that: lockd abort " + s.session.ID())
		})
	}
	return false
}

func whyLeaseEnds(s *client.Session) error {
	if s.Capped() {
		return errors.New("it is about to reach its --at-most")
	}
	return errors.New("no node renewed the lease in time")
}

// lose stops the command, within grace and within the lease.
func (s *supervisor) lose(cause error, grace time.Duration) {
	killAt := time.Now().Add(grace)
	if s.leaseEnd.Before(killAt) {
		killAt = s.leaseEnd
	}
	if s.killAt.IsZero() || killAt.Before(s.killAt) {
		s.killAt = killAt
	}
	if s.lost != nil {
		return
	}
	s.lost = &Error{Status: StatusLost}
	s.process.terminate()
	if s.victim || errors.Is(cause, client.ErrDeadlock) {
		s.lost.Status, cause = StatusBusy, errors.New("the session lost a deadlock, and its last lease is ending")
	}
	if problem, ok := errors.AsType[*wire.Problem](cause); ok {
		cause = problem
	}
	s.telling.Go(func() { s.Tell(fmt.Sprintf("lock lost, stopping the command: %v", cause)) })
}

// sessionStatus is what a node says of the session.
type sessionStatus struct {
	session wire.Session
	err     error
}

// checkSession polls the session, since the next renewal may be hours away.
func (s *supervisor) checkSession(ctx context.Context, statuses chan<- sessionStatus) {
	for sleep.For(ctx, min(checkPeriod, s.session.TTL()/4)) {
		session, err := s.client.Session(ctx, s.session.ID())
		select {
		case statuses <- sessionStatus{session, err}:
		case <-ctx.Done():
		}
	}
}

func (s *supervisor) handleStatus(r sessionStatus) {
	switch {
	case errors.Is(r.err, client.ErrSessionGone):
		s.lose(r.err, unprotectedGrace)
	case r.session.State != wire.Aborted:
	case r.session.LockCount == 0:
		s.lose(abortedBy(r.session), unprotectedGrace)
	case r.session.Incident != "":
		s.victim = true // the command may undo its work, while the lease lasts
	default:
		s.lose(abortedBy(r.session), protectedGrace)
	}
}

func abortedBy(session wire.Session) error {
	return fmt.Errorf("the session was aborted: %s", cmp.Or(session.Reason, "no reason was given"))
}

// confirm finds a loss that came too shortly before the command's end to have
// been noticed. Asking for what is held already changes nothing.
func (s *supervisor) confirm() {
	ctx, cancel := context.WithTimeout(context.Background(), checkPeriod)
	defer cancel()
	_, err := s.session.Acquire(ctx, 0, s.Claims...)
	gone := errors.Is(err, client.ErrSessionGone) && time.Now().Before(s.leaseEnd)
	if gone || errors.Is(err, client.ErrAborted) && !errors.Is(err, client.ErrDeadlock) {
		s.lost = &Error{Status: StatusLost, Err: fmt.Errorf("lock lost as the command ended: %w", err)}
	}
}
