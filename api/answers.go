package api

import (
	"encoding/binary"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

const (
	// maxStreamCalls bounds a conn's unanswered calls. Past half of it, only
	// calls that keep or give up what a session has are taken.
	maxStreamCalls = 500_000
	// Above pauseBytes of unsent answers a conn takes no more calls. The calls
	// already taken can still add answers, and above dropBytes it is dropped.
	pauseBytes = 1 << 20
	dropBytes  = 64 << 20
	// maxDescribing bounds the unanswered calls whose answer describes a session.
	// Such a call is a few bytes and its answer can be a megabyte, so without a
	// bound one message could make the cluster build gigabytes at once.
	maxDescribing = 32
	// fullMessageBytes ends a message while it still fits the write buffer, with
	// room for one more answer of any usual size.
	fullMessageBytes = writeBufferBytes - 2<<10
)

// messageHeader starts a wire.Answers that ends before its notices: an array of
// two, the origin, and the length of the array of answers. Its numbers have a
// fixed width, so that they can be filled in as the answers arrive.
var messageHeader = [...]byte{0x92, 0xcf, 0, 0, 0, 0, 0, 0, 0, 0, 0xdc, 0, 0}

const originOffset, countOffset = 2, 11

// batch is a run of encoded messages.
type batch struct {
	data   []byte
	starts []int // where each message begins in data
}

// message returns the message numbered i.
func (b *batch) message(i int) []byte {
	if i+1 < len(b.starts) {
		return b.data[b.starts[i]:b.starts[i+1]]
	}
	return b.data[b.starts[i]:]
}

// answerQueue gathers one conn's answers, between the node, which must never wait,
// and the goroutine that writes them. It also counts those that are owed.
type answerQueue struct {
	wake       chan struct{} // tells the writer that unsent has a message
	onOverflow func()        // must not block

	mu         sync.Mutex
	room       sync.Cond           // signalled when unsent is taken, or the queue closes
	owed       int                 // answers
	lastID     uint64              // of the calls admitted
	describing map[uint64]struct{} // the ids of some that are owed
	origin     wire.Origin
	unsent     batch
	count      int // of the answers in the last message of unsent
	full       bool
	closed     bool
}

func newAnswerQueue(onOverflow func()) *answerQueue {
	q := &answerQueue{wake: make(chan struct{}, 1), onOverflow: onOverflow, describing: map[uint64]struct{}{}}
	q.room.L = &q.mu
	return q
}

// deliver adds answers, and returns how many bytes are unsent. The caller sends
// them, or signals.
func (q *answerQueue) deliver(origin wire.Origin, answers []wire.Answer) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if origin != q.origin {
		q.addNews(origin, nil)
	}
	q.owed -= len(answers)
	for i := range answers {
		delete(q.describing, answers[i].ID)
		q.add(&answers[i])
	}
	return len(q.unsent.data)
}

// signal wakes the writer.
func (q *answerQueue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// tell queues a message with no answers, and wakes the writer.
func (q *answerQueue) tell(origin wire.Origin, notices ...wire.Notice) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addNews(origin, notices)
	q.signal()
}

// addNews adds a message of what the client did not ask for.
func (q *answerQueue) addNews(origin wire.Origin, notices []wire.Notice) {
	q.origin = origin
	if !q.closed {
		q.unsent.starts = append(q.unsent.starts, len(q.unsent.data))
		q.unsent.data, _ = (&wire.Answers{Origin: origin, Notices: notices}).MarshalMsg(q.unsent.data) // It always encodes.
		q.full = true
	}
}

// admit notes the calls that the node may have, and returns them in the same
// slice. It answers the others itself, among them each that has a problem.
func (q *answerQueue) admit(calls []wire.Call, problems []*wire.Problem) []wire.Call {
	q.mu.Lock()
	defer q.mu.Unlock()
	admitted := 0
	for i := range calls {
		problem := problems[i]
		if problem == nil {
			problem = q.owe(&calls[i])
		}
		if problem != nil {
			q.add(&wire.Answer{ID: calls[i].ID, Session: calls[i].Session, Problem: problem})
			q.signal()
			continue
		}
		if admitted != i {
			calls[admitted] = calls[i]
		}
		admitted++
	}
	return calls[:admitted]
}

var (
	errTooManyCalls = wire.Problemf(wire.CodeLimit, "this stream has reached its limit of %d unanswered calls: wait for some, or open another stream", maxStreamCalls/2)
	errRepeatedID   = wire.Invalid("id", "give each call on a stream a greater id than the one before, starting from 1")
)

func (q *answerQueue) owe(call *wire.Call) *wire.Problem {
	switch {
	case call.ID <= q.lastID:
		return errRepeatedID
	case q.owed >= maxStreamCalls, q.owed >= maxStreamCalls/2 && (call.Op == wire.OpOpen || call.Op == wire.OpAcquire):
		return errTooManyCalls
	}
	q.owed, q.lastID = q.owed+1, call.ID
	if describes(call) {
		q.describing[call.ID] = struct{}{}
	}
	return nil
}

func describes(call *wire.Call) bool {
	return call.Flags&wire.Brief == 0 && (call.Op == wire.OpOpen || call.Op == wire.OpRenew || call.Op == wire.OpAbort || call.Op == wire.OpGet)
}

func (q *answerQueue) add(answer *wire.Answer) {
	if q.closed {
		return
	}
	if len(q.unsent.starts) == 0 || q.full {
		q.beginMessage()
	}
	q.unsent.data, _ = answer.MarshalMsg(q.unsent.data) // An answer always encodes.
	q.count++
	message := q.unsent.message(len(q.unsent.starts) - 1)
	binary.BigEndian.PutUint16(message[countOffset:], uint16(q.count))
	q.full = q.count == wire.MaxFrameCalls || len(message) >= fullMessageBytes
	if len(q.unsent.data) > dropBytes {
		q.unsent, q.closed = batch{}, true
		q.onOverflow()
	}
}

func (q *answerQueue) beginMessage() {
	start := len(q.unsent.data)
	q.unsent.starts = append(q.unsent.starts, start)
	q.unsent.data = append(q.unsent.data, messageHeader[:]...)
	binary.BigEndian.PutUint64(q.unsent.data[start+originOffset:], uint64(q.origin))
	q.count, q.full = 0, false
}

// take returns what is unsent, in exchange for a batch that has been sent.
func (q *answerQueue) take(sent batch) batch {
	if cap(sent.data) > maxKeptBuffer {
		sent = batch{}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	unsent := q.unsent
	q.unsent = batch{sent.data[:0], sent.starts[:0]}
	q.room.Signal()
	return unsent
}

func (q *answerQueue) crowded() bool {
	return !q.closed && (len(q.unsent.data) > pauseBytes || len(q.describing) == maxDescribing)
}

// awaitRoom waits, after a flush, while too many answers are unread or being made.
// It returns how many of calls can be taken next, and whether the queue is still open.
func (q *answerQueue) awaitRoom(calls []wire.Call, flush func()) (int, bool) {
	q.mu.Lock()
	if q.crowded() {
		q.mu.Unlock()
		flush()
		q.mu.Lock()
	}
	for q.crowded() {
		q.room.Wait()
	}
	room, open := maxDescribing-len(q.describing), !q.closed
	q.mu.Unlock()
	for i := range calls {
		if describes(&calls[i]) {
			room--
			if room == 0 {
				return i + 1, open
			}
		}
	}
	return len(calls), open
}

// close drops every later answer.
func (q *answerQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.room.Signal()
}
