package main

import (
	"errors"
	"syscall"
)

// reservedAddresses is about how much address space the Go runtime and its
// threads reserve without using it.
const reservedAddresses = 1536 << 20

// ulimitMemory returns what `ulimit -d` and `ulimit -v` leave for the heap.
func ulimitMemory() (uint64, error) {
	var data, addresses syscall.Rlimit
	err := errors.Join(syscall.Getrlimit(syscall.RLIMIT_DATA, &data), syscall.Getrlimit(syscall.RLIMIT_AS, &addresses))
	return min(data.Cur, max(addresses.Cur, reservedAddresses+minMemory)-reservedAddresses), err
}
