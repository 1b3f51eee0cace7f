//go:build !linux

package main

import "errors"

// ulimitMemory fails, since only Linux holds a Go program's heap to a ulimit.
func ulimitMemory() (uint64, error) { return 0, errors.ErrUnsupported }
