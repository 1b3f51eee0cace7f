package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockd/lockd/api/wire"
)

// The failures that callers tell apart, with errors.Is.
var (
	// ErrBusy means that the lock was not granted in time. Nothing new is held.
	ErrBusy = errors.New("lockd: the lock is busy")
	// ErrDeadlock means that the session is a deadlock's victim, or a descendant of
	// one. errors.As gives the *DeadlockError.
	ErrDeadlock = errors.New("lockd: the session lost a deadlock")
	// ErrAborted means that the session can only release and close. If a
	// deadlock aborted it, the error is ErrDeadlock too.
	ErrAborted = errors.New("lockd: the session was aborted")
	// ErrSessionGone means that the session's locks can no longer be counted
	// on: it was closed, or its lease may have run out.
	ErrSessionGone = errors.New("lockd: the session is gone")
	// ErrUnavailable means that no node answered, or none was able to serve.
	ErrUnavailable = errors.New("lockd: the cluster is unavailable")
	// ErrClosed means that the session or its client was closed by this
	// program. It is an ErrSessionGone.
	ErrClosed = errorOf(wire.Problemf(wire.CodeSessionGone, "the session or its client has been closed"))
)

var sentinels = map[wire.Code]error{
	wire.CodeBusy:        ErrBusy,
	wire.CodeDeadlock:    ErrDeadlock,
	wire.CodeAborted:     ErrAborted,
	wire.CodeSessionGone: ErrSessionGone,
	wire.CodeUnavailable: ErrUnavailable,
}

var (
	errLeaseEnded = errorOf(wire.Problemf(wire.CodeSessionGone,
		"the lease could not be renewed in time: stop the work that its locks protect"))
	errAtMostReached = errorOf(wire.Problemf(wire.CodeSessionGone,
		"the session has reached its at_most: stop the work that its locks protect"))
	errAlreadyWaiting = errorOf(wire.Problemf(wire.CodeAlreadyWaiting,
		"a session is one thread of work, and this one is in another acquire: give each goroutine its own"))
)

// Error is a call that failed with a problem document, whose Code says why.
type Error struct {
	*wire.Problem
}

func (e *Error) Error() string { return "lockd: " + e.Problem.Error() }

// Is matches the sentinel of the problem's code.
func (e *Error) Is(target error) bool { return target == sentinels[e.Code] }

// Unwrap returns the problem.
func (e *Error) Unwrap() error { return e.Problem }

// DeadlockError is the failure of a deadlock's victim.
type DeadlockError struct {
	Incident *wire.Incident
	err      *Error
}

func (e *DeadlockError) Error() string { return e.err.Error() }

// Is matches ErrDeadlock.
func (e *DeadlockError) Is(target error) bool { return target == ErrDeadlock }

// Unwrap returns the *Error.
func (e *DeadlockError) Unwrap() error { return e.err }

func errorOf(p *wire.Problem) error {
	if p.Deadlock != nil {
		return &DeadlockError{Incident: p.Deadlock, err: &Error{p}}
	}
	return &Error{p}
}

// withCause returns an error that is both err and cause. Either may be nil.
func withCause(err, cause error) error {
	switch {
	case err == nil:
		return cause
	case cause == nil || errors.Is(err, cause):
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}

// withDeadlock returns a failure that is also the deadlock that has ended ctx, if one has.
func withDeadlock(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, ErrDeadlock) {
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, ErrDeadlock) {
		return withCause(err, cause)
	}
	return err
}

// unavailable sums up why each node failed.
func unavailable(causes []error) error {
	return fmt.Errorf("%w: %w", ErrUnavailable, errors.Join(causes...))
}
