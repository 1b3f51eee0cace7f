//go:build !amd64 || !gc || purego

package client

import "runtime"

// returnAddresses fills addresses from the innermost frame on, and returns how many there are.
func returnAddresses(addresses *[stackDepth]uintptr) int { return runtime.Callers(3, addresses[:]) }
