//go:build !linux

package proctest

import "syscall"

// DieWithParent returns nil: only Linux ties a child's life to its parent's.
func DieWithParent() *syscall.SysProcAttr { return nil }
