//go:build !amd64 || !gc || purego

package client

import "runtime"

// returnAddresses fills addresses from the innermost frame on, and returns how many there are.
func returnAddresses(addresses *[stackDepth]uintptr) int { return runtime.Callers(3, addresses[:]) }

// goroutineAddress tells the calling goroutine from all others that are alive.
func goroutineAddress() uintptr { return uintptr(goroutineID()) }
