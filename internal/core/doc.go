// Package core is a whole lockd node as one pure state machine. The server drives
// it with sockets, a file and a clock, and the simulator drives it from a seed.
//
// A driver calls [Node.Advance] with the time, gives any number of inputs, and calls
// [Node.Flush]. It does so again by [Node.Deadline] at the latest. Flush tells a
// [World] what to send, write and answer. None of that is waited for: what comes of
// it is a later input. The inputs are:
//
//   - from clients: Call, Ask, Hangup, Disconnect
//   - from links: LinkUp, Receive, LinkDown
//   - from the disk: Persisted
//   - from Raft: Elected, Concluded
//   - from the driver itself: Analysed, Finished, Leave
//
// A link is a FIFO channel that can break at any point and lose what was not
// yet delivered. Between two nodes there is one at a time.
//
// Node only joins its parts, each of which is a package below this one:
//
//	cluster   the views, the leader and the links, which all the others read
//	router    takes each call to its session's home
//	home      the lock manager, its bounds, and the queries about it
//	replica   keeps the home's changes safe on its backups, in a journal
//	detector  snapshots, and the leader's search for deadlocks
//	planner   the leader's choice of views, which go in the ledger
//	protocol  the messages between nodes
package core
