// Package waitgraph finds the deadlocks in a consistent cut, and plans how to
// break them.
//
// It is not meant for importing: it serves lockd's own server and commands, and any
// release may change it.
//
// The nodes' reports are joined into an indexedCut: parties, what they hold and
// what they want. That becomes a needGraph, in which every way of waiting has one
// form: a need for a counter to fall. One algorithm then serves locks, pools,
// queues and waits outside lockd. It is Holt's reduction ("Some Deadlock
// Properties of Computer Systems", 1972): take out whoever could finish, return
// what they hold, and repeat. Those who remain are stuck, and their strongly
// connected components (Tarjan, 1972) are the deadlocks.
//
// A wait for a hold is a hard edge. A wait for an earlier request is a soft edge,
// because reordering the queue removes it.
//
// A wait for other sessions to end is a link: a parent's for its children, or a
// declared one for those that serve a call (family.go). What ancestors hold is left
// out of a claim's needs (lending.go, permits.go), and a victim is never entered by
// a link (relays.go).
//
// Sessions also declare the database connections that they have and await. A pool of
// them is counted as one of permits is (connectionpools.go), and a source's connections
// are matched to those sessions (connections.go).
//
// A deadlock of holds costs victims. A deadlock that needs a queue's order is dissolved
// by moving one request to the front. A deadlock with hearsay, which is an outside or
// a declared wait, must first be confirmed, because that is no part of the cut. One
// with an uncertain link is only reported.
//
// The package has no clock and does not recurse, and equal inputs give equal
// outputs. docs/deadlocks.md argues that no deadlock is missed or made up.
package waitgraph
