package peer

import (
	"net"
	"sync"
)

const (
	// maxBacklog is how far a peer may fall behind, beyond the largest burst
	// that it has been sent, before its link is broken.
	maxBacklog = 512 << 20
	// chunkSize bounds one buffer, so that a growing backlog is never copied.
	chunkSize = keptBuffer / 2
)

// outbox writes to a socket without ever blocking the sender. What the kernel
// takes at once is written by the sender itself, which saves waking another
// goroutine; the rest is left to drain.
type outbox struct {
	conn   net.Conn
	direct *direct
	broken <-chan struct{}
	fail   func(error)
	wake   chan struct{}
	limit  int

	mu       sync.Mutex
	full     net.Buffers // come before tail
	tail     []byte
	backlog  int
	largest  int  // burst so far
	draining bool // drain owns the socket, and nothing may overtake it
}

func newOutbox(conn net.Conn, broken <-chan struct{}, fail func(error)) *outbox {
	return &outbox{conn: conn, direct: newDirect(conn), broken: broken, fail: fail, wake: make(chan struct{}, 1), limit: maxBacklog}
}

func (o *outbox) allowFor(burst int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.largest = max(o.largest, burst)
}

// Write queues data until flush.
func (o *outbox) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.backlog += len(data); o.backlog-o.largest > o.limit {
		return 0, ErrBacklog
	}
	if len(o.tail)+len(data) > chunkSize && len(o.tail) > 0 {
		o.full, o.tail = append(o.full, o.tail), make([]byte, 0, chunkSize)
	}
	o.tail = append(o.tail, data...)
	return len(data), nil
}

func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.draining {
		return
	}
	if len(o.full) == 0 {
		n := o.direct.write(o.tail)
		o.backlog -= n
		if n == len(o.tail) {
			o.tail = o.tail[:0]
			return
		}
		o.tail = o.tail[n:]
	}
	o.draining = true
	notify(o.wake)
}

// drain writes the backlog, and meets any error that a direct write ran into.
func (o *outbox) drain() {
	for {
		select {
		case <-o.broken:
			return
		case <-o.wake:
		}
		for batch := o.take(0); batch != nil; {
			n, err := batch.WriteTo(o.conn)
			if err != nil {
				o.fail(err)
				return
			}
			batch = o.take(int(n))
		}
	}
}

// take returns all that is queued, or else gives the socket back to senders.
func (o *outbox) take(written int) net.Buffers {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog -= written
	if len(o.tail) == 0 {
		o.draining = false
		return nil
	}
	batch := append(o.full, o.tail)
	o.full, o.tail = nil, nil
	return batch
}
