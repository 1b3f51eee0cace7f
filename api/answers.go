package api

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/server"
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

// batches lends memory to the conns that have something to send, so that an idle
// conn keeps none.
var batches = sync.Pool{New: func() any { return new(batch) }}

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
	wake  chan struct{} // tells the writer that unsent has a message
	share share         // of the budget, for what is unsent or being written

	mu         sync.Mutex
	room       sync.Cond           // signalled when unsent is taken, or the queue closes
	owed       int                 // answers
	lastID     uint64              // of the calls admitted
	describing map[uint64]struct{} // the ids of some that are owed
	state      server.State        // as last told
	unsent     *batch              // nil if there is nothing
	writing    int                 // the bytes of the batch that has been taken
	count      int                 // of the answers in the last message of unsent
	full       bool
	spoke      bool // a message has been taken since the last breakSilence
	closed     bool
}

// newAnswerQueue calls cutOff, which must not block, if too many answers are unread.
func newAnswerQueue(b *budget, cutOff func()) *answerQueue {
	q := &answerQueue{wake: make(chan struct{}, 1), share: share{budget: b, cutOff: cutOff}, describing: map[uint64]struct{}{}}
	q.room.L = &q.mu
	return q
}

// deliver adds answers. The caller sends them, or signals.
func (q *answerQueue) deliver(state server.State, answers []wire.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if state != q.state {
		q.addNews(state, nil)
	}
	for i := range answers {
		if !answers[i].Provisional {
			q.owed--
		}
		delete(q.describing, answers[i].ID)
		q.add(&answers[i])
	}
	q.account()
}

func (q *answerQueue) unsentBytes() int {
	if q.unsent == nil {
		return 0
	}
	return len(q.unsent.data)
}

// account tells the budget how much waits for the client.
func (q *answerQueue) account() {
	if !q.closed {
		q.share.hold(q.unsentBytes() + q.writing)
	}
}

// signal wakes the writer.
func (q *answerQueue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// tell queues a message with no answers, and wakes the writer.
func (q *answerQueue) tell(state server.State, notices ...wire.Notice) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.addNews(state, notices)
	q.account()
	q.signal()
}

// breakSilence repeats the last news, unless the client has been sent something since
// the last call, or is being.
func (q *answerQueue) breakSilence() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.spoke && q.unsentBytes()+q.writing == 0 {
		q.addNews(q.state, nil)
		q.account()
		q.signal()
	}
	q.spoke = false
}

// addNews adds a message of what the client did not ask for.
func (q *answerQueue) addNews(state server.State, notices []wire.Notice) {
	if state.Role != q.state.Role {
		notices = append(notices, wire.Notice{Kind: wire.NoticeRole, Role: state.Role})
	}
	q.state = state
	if !q.closed {
		q.startMessage()
		q.unsent.data, _ = (&wire.Answers{Origin: state.Origin, Notices: notices}).MarshalMsg(q.unsent.data) // It always encodes.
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
	q.account()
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
	case q.owed >= maxStreamCalls, q.owed >= maxStreamCalls/2 && (call.Op == wire.OpOpen || call.Op == wire.OpAcquire || call.Op == wire.OpAwait && call.Wait > 0):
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
	if q.unsent == nil || q.full {
		q.startAnswers()
	}
	q.unsent.data, _ = answer.MarshalMsg(q.unsent.data) // An answer always encodes.
	q.count++
	message := q.unsent.message(len(q.unsent.starts) - 1)
	binary.BigEndian.PutUint16(message[countOffset:], uint16(q.count))
	q.full = q.count == wire.MaxFrameCalls || len(message) >= fullMessageBytes
	if len(q.unsent.data) > dropBytes {
		q.unsent, q.closed = nil, true
		q.share.cutOff()
	}
}

// startMessage returns where in unsent the next message starts.
func (q *answerQueue) startMessage() int {
	if q.unsent == nil {
		q.unsent = batches.Get().(*batch)
	}
	q.unsent.starts = append(q.unsent.starts, len(q.unsent.data))
	return len(q.unsent.data)
}

// startAnswers starts a message that add can fill.
func (q *answerQueue) startAnswers() {
	start := q.startMessage()
	q.unsent.data = append(q.unsent.data, messageHeader[:]...)
	binary.BigEndian.PutUint64(q.unsent.data[start+originOffset:], uint64(q.state.Origin))
	q.count, q.full = 0, false
}

// take returns what is unsent, or nil. The caller writes it, and then calls sent.
func (q *answerQueue) take() *batch {
	taken, _ := q.takeAtMost(math.MaxInt)
	return taken
}

// takeAtMost is take, unless more than so many bytes are unsent.
func (q *answerQueue) takeAtMost(bytes int) (taken *batch, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unsentBytes() > bytes {
		return nil, false
	}
	taken, q.spoke = q.unsent, q.spoke || q.unsent != nil
	q.writing, q.unsent = q.unsentBytes(), nil
	q.room.Signal()
	return taken, true
}

// sent gives back the memory of a batch that take returned.
func (q *answerQueue) sent(b *batch) {
	if cap(b.data) <= maxKeptBuffer {
		b.data, b.starts = b.data[:0], b.starts[:0]
		batches.Put(b)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writing = 0
	q.account()
}

func (q *answerQueue) crowded() bool {
	return !q.closed && (q.unsentBytes() > pauseBytes || len(q.describing) == maxDescribing)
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
	q.share.release()
	q.room.Signal()
}
