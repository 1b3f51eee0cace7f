package api

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections keeps the number of open connections within a limit.
//
// At the limit a new connection takes the place of the one that has been quiet
// longest. Refusing it instead would let idle sockets keep out the renewal of a
// session, which would then lose its locks.
type connections struct {
	limit   int
	streams *quota // hijacked, so they are no longer in open

	mu    sync.Mutex
	open  map[net.Conn]*list.Element // into quiet, or nil while a request is served
	quiet list.List                  // of net.Conn, longest quiet first
}

func newConnections(limit int, streams *quota) *connections {
	return &connections{limit: limit, streams: streams, open: map[net.Conn]*list.Element{}}
}

// track is an http.Server's ConnState.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	surplus := c.move(conn, state)
	if secure, ok := surplus.(*tls.Conn); ok {
		surplus = secure.NetConn() // A TLS goodbye could block the accepting goroutine.
	}
	if surplus != nil {
		_ = surplus.Close()
	}
}

// move records a connection's new state, and returns one that must be closed.
func (c *connections) move(conn net.Conn, state http.ConnState) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	place, known := c.open[conn]
	if !known && state != http.StateNew {
		return nil
	}
	if place != nil {
		c.quiet.Remove(place)
	}
	switch state {
	case http.StateActive:
		c.open[conn] = nil
	case http.StateNew, http.StateIdle:
		c.open[conn] = c.quiet.PushBack(conn)
	default:
		delete(c.open, conn)
	}
	if state != http.StateNew || len(c.open)+int(c.streams.used.Load()) <= c.limit {
		return nil
	}
	surplus := c.quiet.Remove(c.quiet.Front()).(net.Conn)
	delete(c.open, surplus)
	return surplus
}
