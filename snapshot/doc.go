// Package snapshot records a consistent global state of nodes that are joined
// by FIFO channels, without pausing them. It is the algorithm of Chandy and
// Lamport, "Distributed Snapshots: Determining Global States of Distributed
// Systems" (1985).
//
// It is not meant for importing: it serves lockd's own server, and any release may
// change it.
//
// An initiator records its own state and sends a marker down every channel. A
// node records its state when the first marker reaches it, and passes markers
// on before any other message. What then arrives on a channel before that
// channel's marker was in flight at the cut.
//
// Markers carry an ID, so any number of snapshots, from any initiators, can be
// under way at once. The package does no I/O: the caller sends the markers, and
// brings each node's finished part to the initiator's Collector.
package snapshot
