// Package server runs a core.Node on real time, files and sockets.
//
// There is no loop goroutine. Whichever goroutine has inputs, such as one that has
// just read from a socket, takes the node's lock and steps it. What the step wants
// sent is only queued. The same goroutine sends it after it has given up the lock,
// so a step never waits for a socket, a disk or the log.
//
// A call comes in through conn.go, and is stepped in driver.go. All that the node
// does in return goes out through world.go.
package server
