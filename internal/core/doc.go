// Package core is a whole lockd node as one pure state machine. It joins the
// lock manager to the journal, the views, the snapshots and the detector, and
// routes each call to its session's home. The server drives it with sockets and
// a clock, and the simulator drives it from a seed.
//
// A driver calls Advance with the time, gives any number of inputs, and calls
// Flush; and does so again by Deadline at the latest. The inputs are:
//
//   - from clients: Call, Ask, Hangup, ClosePort
//   - from links: LinkUp, Receive, LinkDown
//   - from Raft: Elected, Concluded
//   - from the driver itself: Analysed, Finished, SetSick, Leave
//
// A link is a FIFO channel that can break at any point and lose what was not
// yet delivered. Between two nodes there is one at a time.
//
// A node that learns a newer ledger.Config sends it on every link before
// anything else that depends on it. So no message ever arrives from a view that
// its receiver has not heard of, and nodes never wait for their own Raft log.
//
// To follow an acquire, read route.go, lockmgr, then outbox.go. To follow a
// deadlock, read cut.go, detector.go, then orders.go. To follow a failure, read
// link.go, planner.go, then view.go.
package core
