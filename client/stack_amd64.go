//go:build gc && !purego

package client

// returnAddresses fills addresses from the innermost frame on, and returns how many there
// are. It follows the frame pointers, which takes a nanosecond or two for each frame,
// where runtime.Callers takes some 50.
//
//go:noescape
func returnAddresses(addresses *[stackDepth]uintptr) int

// goroutineAddress tells the calling goroutine from all others that are alive. A later one
// may have the same.
func goroutineAddress() uintptr
