package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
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
	if errors.Is(err, client.ErrUnavailable) {
		return exitUnreachable
	}
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		switch problem.Code {
		case wire.CodeInvalid:
			return exitUsage
		case wire.CodeUnauthorized, wire.CodeForbidden:
			return exitDenied
		}
	}
	return exitFailure
}

// explain returns an error's message, and what to do about it where the error
// itself cannot know the flags.
func explain(err error) string {
	message := strings.TrimPrefix(strings.TrimSpace(err.Error()), "lockd: ")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return message + "\nIf a private authority signed the node's certificate, name it with --ca-cert or LOCKD_CA_CERT."
	}
	if errors.Is(err, client.ErrUnavailable) {
		return message + "\nName running nodes with --addr or LOCKD_ADDR. 'lockd serve' starts one, and 'lockd status' shows which are missing."
	}
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.CodeUnauthorized {
		return message + "\nGive a token's secret with --token, --token-file or LOCKD_TOKEN."
	}
	return message
}
