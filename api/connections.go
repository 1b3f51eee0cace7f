package api

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// connections keeps the number of open connections within a limit.
//
// At the limit a new connection takes the place of the one that has been quiet
// longest. Refusing it instead would let idle sockets keep out the renewal of a
// session, which would then lose its locks. For the same reason a connection
// counts as quiet until a request has arrived whole, body and all.
type connections struct {
	limit   int
	streams *quota // hijacked, so they are no longer in open

	mu    sync.Mutex
	open  map[net.Conn]*connection
	quiet list.List // of net.Conn, longest quiet first
}

type connection struct {
	place    *list.Element // into quiet, or nil while it has requests
	requests int           // HTTP/2 serves several at once
}

func newConnections(limit int, streams *quota) *connections {
	return &connections{limit: limit, streams: streams, open: map[net.Conn]*connection{}}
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
	switch state {
	case http.StateNew:
		c.open[conn] = &connection{place: c.quiet.PushBack(conn)}
		if len(c.open)+int(c.streams.used.Load()) > c.limit {
			surplus := c.quiet.Front().Value.(net.Conn)
			c.forget(surplus)
			return surplus
		}
	case http.StateActive, http.StateIdle:
		if known := c.open[conn]; known != nil && known.place != nil {
			c.quiet.MoveToBack(known.place)
		}
	default:
		c.forget(conn)
	}
	return nil
}

func (c *connections) forget(conn net.Conn) {
	if known := c.open[conn]; known != nil && known.place != nil {
		c.quiet.Remove(known.place)
	}
	delete(c.open, conn)
}

// count changes the number of requests that a connection is serving.
func (c *connections) count(conn net.Conn, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.open[conn]
	if known == nil {
		return
	}
	if known.place != nil {
		c.quiet.Remove(known.place)
		known.place = nil
	}
	known.requests += change
	if known.requests == 0 {
		known.place = c.quiet.PushBack(conn)
	}
}

type connKey struct{}

// withConn is an http.Server's ConnContext.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// pin keeps one request's connection from being closed to make room.
type pin struct {
	all  *connections
	conn net.Conn // nil until the request has arrived
}

// set is called at most once, when the request has arrived whole.
func (p *pin) set(ctx context.Context) {
	p.conn, _ = ctx.Value(connKey{}).(net.Conn)
	p.all.count(p.conn, 1)
}

func (p *pin) release() { p.all.count(p.conn, -1) }
