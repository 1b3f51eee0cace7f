//go:build unix

package api

import (
	"math"
	"syscall"
)

// openFileLimit returns how many files and sockets the process may have open.
func openFileLimit() uint64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) //nolint:unconvert // It is signed on FreeBSD.
}
