// Package guard keeps a command from outliving its lease, whatever happens to
// the `lockd run` that holds the lease.
//
// The guard is a second process of this program, and the command's parent:
//
//	lockd run -> guard -> command -> its descendants
//
// The run tells the guard each new end of the lease. If that time comes, because
// the run is stopped, or if the run dies, the guard kills the command and its
// descendants. On Linux orphans become the guard's children, so no descendant
// can get away. Elsewhere it knows only the command's process group.
//
// If the guard dies, the run kills them. If both die at once, a kill switch that
// the guard has set on each process group does.
//
// Short of that, nothing is killed. Ending asks each process to end, once.
//
// Windows has no guard: a job object does that work.
package guard
