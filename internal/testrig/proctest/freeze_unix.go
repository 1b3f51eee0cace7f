//go:build unix

package proctest

import "syscall"

// Freeze pauses the nodes with SIGSTOP.
func Freeze(nodes ...*Node) error { return signal(syscall.SIGSTOP, nodes) }

// Thaw lets frozen nodes go on.
func Thaw(nodes ...*Node) error { return signal(syscall.SIGCONT, nodes) }
