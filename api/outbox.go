package api

import (
	"encoding/binary"
	"sync"

	"github.com/lockd/lockd/api/wire"
)

const (
	// maxStreamCalls bounds a stream's unanswered calls. Past half of it, only
	// calls that keep or give up what a session has are taken.
	maxStreamCalls = 500_000
	// Above pauseBytes of unsent answers a stream takes no more calls. The calls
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

// messageHeader starts a wire.Answers: an array of two, the origin, and the
// length of the array of answers. Its numbers have a fixed width, so that they
// can be filled in as the answers arrive.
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

// outbox gathers one stream's answers, between the node, which must never wait,
// and the goroutine that writes them. It also counts those that are owed.
type outbox struct {
	wake       chan struct{} // tells the writer that unsent has a message
	onOverflow func()        // must not block

	mu         sync.Mutex
	room       sync.Cond           // signalled when unsent is taken, or the outbox closes
	owed       int                 // answers
	lastID     uint64              // of the calls admitted
	describing map[uint64]struct{} // the ids of some that are owed
	origin     wire.Origin
	unsent     batch
	count      int // of the answers in the last message of unsent
	full       bool
	closed     bool
}

func newOutbox(onOverflow func()) *outbox {
	o := &outbox{wake: make(chan struct{}, 1), onOverflow: onOverflow, describing: map[uint64]struct{}{}}
	o.room.L = &o.mu
	return o
}

// deliver adds answers, and returns how many bytes are unsent. The caller sends
// them, or signals.
func (o *outbox) deliver(origin wire.Origin, answers []wire.Answer) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if origin != o.origin {
		o.announceLocked(origin)
	}
	o.owed -= len(answers)
	for i := range answers {
		delete(o.describing, answers[i].ID)
		o.add(&answers[i])
	}
	return len(o.unsent.data)
}

// signal wakes the writer.
func (o *outbox) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// announce queues a message with no answers.
func (o *outbox) announce(origin wire.Origin) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.announceLocked(origin)
	o.signal()
}

func (o *outbox) announceLocked(origin wire.Origin) {
	o.origin = origin
	if !o.closed {
		o.beginMessage()
		o.full = true
	}
}

// admit notes the calls that the node may have, and returns them in the same
// slice. It answers the others itself, among them each that has a problem.
func (o *outbox) admit(calls []wire.Call, problems []*wire.Problem) []wire.Call {
	o.mu.Lock()
	defer o.mu.Unlock()
	admitted := 0
	for i := range calls {
		problem := problems[i]
		if problem == nil {
			problem = o.owe(&calls[i])
		}
		if problem != nil {
			o.add(&wire.Answer{ID: calls[i].ID, Session: calls[i].Session, Problem: problem})
			o.signal()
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

func (o *outbox) owe(call *wire.Call) *wire.Problem {
	switch {
	case call.ID <= o.lastID:
		return errRepeatedID
	case o.owed >= maxStreamCalls, o.owed >= maxStreamCalls/2 && (call.Op == wire.OpOpen || call.Op == wire.OpAcquire):
		return errTooManyCalls
	}
	o.owed, o.lastID = o.owed+1, call.ID
	if describes(call) {
		o.describing[call.ID] = struct{}{}
	}
	return nil
}

func describes(call *wire.Call) bool {
	return call.Flags&wire.Brief == 0 && (call.Op == wire.OpOpen || call.Op == wire.OpRenew || call.Op == wire.OpAbort || call.Op == wire.OpGet)
}

func (o *outbox) add(answer *wire.Answer) {
	if o.closed {
		return
	}
	if len(o.unsent.starts) == 0 || o.full {
		o.beginMessage()
	}
	o.unsent.data, _ = answer.MarshalMsg(o.unsent.data) // An answer always encodes.
	o.count++
	message := o.unsent.message(len(o.unsent.starts) - 1)
	binary.BigEndian.PutUint16(message[countOffset:], uint16(o.count))
	o.full = o.count == wire.MaxFrameCalls || len(message) >= fullMessageBytes
	if len(o.unsent.data) > dropBytes {
		o.unsent, o.closed = batch{}, true
		o.onOverflow()
	}
}

func (o *outbox) beginMessage() {
	start := len(o.unsent.data)
	o.unsent.starts = append(o.unsent.starts, start)
	o.unsent.data = append(o.unsent.data, messageHeader[:]...)
	binary.BigEndian.PutUint64(o.unsent.data[start+originOffset:], uint64(o.origin))
	o.count, o.full = 0, false
}

// take returns what is unsent, in exchange for a batch that has been sent.
func (o *outbox) take(sent batch) batch {
	if cap(sent.data) > maxKeptBuffer {
		sent = batch{}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	unsent := o.unsent
	o.unsent = batch{sent.data[:0], sent.starts[:0]}
	o.room.Signal()
	return unsent
}

func (o *outbox) crowded() bool {
	return !o.closed && (len(o.unsent.data) > pauseBytes || len(o.describing) == maxDescribing)
}

// awaitRoom waits, after a flush, while too many answers are unread or being made.
// It returns how many of calls can be taken next, and whether the outbox is still open.
func (o *outbox) awaitRoom(calls []wire.Call, flush func()) (int, bool) {
	o.mu.Lock()
	if o.crowded() {
		o.mu.Unlock()
		flush()
		o.mu.Lock()
	}
	for o.crowded() {
		o.room.Wait()
	}
	room, open := maxDescribing-len(o.describing), !o.closed
	o.mu.Unlock()
	for i := range calls {
		if describes(&calls[i]) {
			if room--; room == 0 {
				return i + 1, open
			}
		}
	}
	return len(calls), open
}

// close drops every later answer.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.room.Signal()
}
