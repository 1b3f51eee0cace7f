// Package server runs a core.Node on real time, files and sockets, and offers it
// to the API as a Backend.
//
// There is no loop goroutine. Whichever goroutine has inputs, such as one that
// has just read from a socket, takes the node's lock and steps it; see step.go.
package server
