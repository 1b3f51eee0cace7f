// Package client is lockd's Go client. It is meant for importing, and is a module
// of its own that needs only Go 1.23 and none of the server's libraries.
//
// A [Session] is one thread of work: it holds locks under a lease that it
// renews itself, and waits for one request at a time. [Client.Do] runs a
// function in a fresh session, and runs it again if it loses a deadlock.
//
// A context carries the work that it was given to. A Do on that work's goroutine
// opens a child session. Any other wait, in [Await] or for a [Call], is declared
// to lockd once it has lasted some milliseconds, so that deadlocks through
// goroutines and services are found too. A [Pool] does the same for database
// connections.
//
// All sessions of a client share one WebSocket to each node, and calls made at
// the same time travel in one message. When a node fails or falls silent,
// the client repeats every unanswered call on another. Each sending has a
// higher sequence number than the last, so a late copy changes nothing.
//
// The client trusts only answers and its own clock. A lease is counted from
// when the call that renewed it was sent, so a session's context ends before
// the cluster can have given its locks to anyone else.
package client
