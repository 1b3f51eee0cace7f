package peer

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	// maxBacklog is how far a peer may fall behind before its link is broken.
	maxBacklog = 512 << 20
	// chunkSize bounds one buffer, so that a growing backlog is never copied.
	chunkSize = keptBuffer / 2
)

// sendQueue writes to a socket without ever blocking the sender. What the kernel
// takes at once is written by whoever flushes, which saves waking another
// goroutine. The rest is left to drain.
type sendQueue struct {
	conn    net.Conn
	direct  *direct
	broken  <-chan struct{}
	fail    func(error)
	wake    chan struct{}
	backlog atomic.Int64

	mu      sync.Mutex // is never held during a system call
	limit   int64
	full    net.Buffers // come before tail
	tail    []byte
	spare   []byte
	writing bool // some goroutine has the socket, and will also write what is added
}

func newSendQueue(conn net.Conn, broken <-chan struct{}, fail func(error)) *sendQueue {
	return &sendQueue{conn: conn, direct: newDirect(conn), broken: broken, fail: fail, wake: make(chan struct{}, 1), limit: maxBacklog}
}

// Write queues data until flush. Once it has failed, it always does.
func (q *sendQueue) Write(data []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlog.Load() > q.limit {
		q.limit = -1
		return 0, ErrBacklog
	}
	if len(q.tail)+len(data) > chunkSize && len(q.tail) > 0 {
		q.full, q.tail = append(q.full, q.tail), make([]byte, 0, chunkSize)
	}
	q.tail = append(q.tail, data...)
	q.backlog.Add(int64(len(data)))
	return len(data), nil
}

func (q *sendQueue) flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing {
		return
	}
	q.writing = true
	for len(q.full) == 0 && len(q.tail) > 0 {
		data := q.tail
		q.tail, q.spare = q.spare[:0], nil
		q.mu.Unlock()
		n := q.direct.write(data)
		q.backlog.Add(-int64(n))
		q.mu.Lock()
		if n == len(data) {
			q.spare = data
		} else {
			q.full = append(net.Buffers{data[n:]}, q.full...)
		}
	}
	q.writing = len(q.full) > 0
	if q.writing {
		notify(q.wake)
	}
}

// drain writes the backlog, and meets any error that a direct write ran into.
func (q *sendQueue) drain() {
	for {
		select {
		case <-q.broken:
			return
		case <-q.wake:
		}
		for data := q.take(); data != nil; data = q.take() {
			n, err := q.conn.Write(data)
			q.backlog.Add(-int64(n))
			if err != nil {
				q.fail(err)
				return
			}
		}
	}
}

// take returns the next buffer, or else gives up the socket.
func (q *sendQueue) take() (data []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.full) > 0:
		data, q.full[0], q.full = q.full[0], nil, q.full[1:]
	case len(q.tail) > 0:
		data, q.tail = q.tail, nil
	default:
		q.writing = false
	}
	return data
}
