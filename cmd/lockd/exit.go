package main

import (
	"errors"
	"fmt"

	"github.com/lockd/lockd/api/wire"
)

// Exit statuses. Those from 64 up follow sysexits.h, so that they seldom
// collide with the status of a command under `lockd run`.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnreachable = 69
	exitDenied      = 77
)

// exitError ends the process with a status of its own. Without an err, it
// prints nothing.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Unwrap() error { return e.err }

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// usagef makes the error of a bad argument or setting.
func usagef(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		switch problem.Code {
		case wire.CodeInvalid:
			return exitUsage
		case wire.CodeUnavailable:
			return exitUnreachable
		case wire.CodeUnauthorized, wire.CodeForbidden:
			return exitDenied
		}
	}
	return exitFailure
}
