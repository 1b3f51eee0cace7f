// Package history keeps the cluster's recent events: deadlocks, inversions and stuck
// holders, totals for each pattern of deadlock, and how far each alert receiver
// has been told.
//
// A Log is part of the Raft state machine. Every node feeds it the same calls in
// the same order, and feeds them again after a restart, so Append and
// SetDelivered read no clock, depend on no map order and have no effect outside
// the Log. That is why an event's id means the same on every node.
//
// Everything is bounded, and the oldest goes first. Events are shared between
// the Log and all its readers: nobody changes one once it is appended.
package history
