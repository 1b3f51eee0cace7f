//go:build unix && !linux

package runner

// Only Linux lets a process keep track of descendants that leave its command's
// group.

func adoptOrphans() bool { return false }

func strays(int, int, scope) []int { return nil }
