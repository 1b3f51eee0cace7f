//go:build !linux && !darwin

package journal

// bootID cannot tell a crash of the process from one of the machine here, so a
// journal counts only after a clean stop.
func bootID() string { return "" }
