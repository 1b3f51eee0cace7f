//go:build unix && (!linux || race)

package rawio

import "syscall"

// TryWrite writes what a socket takes at once, and returns how much that was.
func TryWrite(fd uintptr, data []byte) int {
	n, _ := syscall.Write(int(fd), data)
	return max(n, 0)
}
