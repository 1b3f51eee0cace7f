// Package runner runs a command under locks, for `lockd run`.
//
// Its one rule is that the command's work lies inside the hold. The locks are
// released only once the command has ended, and if the lease cannot be renewed,
// all that the command started is killed, by this machine's clock, before the
// lease can have run out. Package guard sees to that if the run itself is stopped
// or killed.
//
// A run inside another opens a child of that run's session, so that lockd sees a
// script that holds one key and waits for a second. nesting.go tells how it finds
// its parent.
//
// Run takes over the process's signals, children and terminal, so a process
// calls it once.
package runner
