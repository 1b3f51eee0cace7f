// Package lab runs the classic distributed algorithms beside lockd's own code,
// on the simulator's scheduler and checkers, to show why lockd is built as it
// is. The server never calls it.
//
// Each algorithm is a small state machine in a file of its own, which knows the
// world only through a port. Each experiment (mutex.go, scaling.go, election.go,
// heartbeat.go, generals.go, phantoms.go) counts what happens in runs that its
// seed decides.
package lab
