//go:build unix && !linux && !darwin

package guard

import "syscall"

// These systems are not asked about a group's members.

func membersOf(int) []member { return nil }

func ignores(int, syscall.Signal) bool { return false }
