package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api/wire"
)

// A node that owes answers may withhold them for a fifth of the shortest
// lease, within these bounds, before the client turns to another.
const (
	minPatience = 250 * time.Millisecond
	maxPatience = 2 * time.Second
)

// A node answers a probe at once, view or no view, so where there is another to
// turn to, silence is borne for only as long as the nodes bear it of each other.
// That doubles while streams keep falling silent, in case the network is just slow.
const (
	firstSilence = 500 * time.Millisecond
	calmAfter    = time.Minute
)

// maxMessageBytes bounds a node's message: a full batch of large answers.
const maxMessageBytes = 1 << 30

var (
	errSilent   = errors.New("the node has stopped answering")
	errNotReady = errors.New("the node is not part of an active view")
)

// stream is one connection to one node.
type stream struct {
	client *Client
	node   int // the index of its address
	socket *websocket.Conn
	cork   *cork
	ctx    context.Context // ends with the stream
	fail   context.CancelCauseFunc

	inbox   bytes.Buffer
	answers wire.Answers
	// answered are the callers that one message settles. They are woken once the
	// client's lock is free, since most will want it at once.
	answered []chan struct{}

	// The client's lock guards the rest.
	origin       wire.Origin // the last that was not 0
	served       bool        // some call has had a real answer
	answeredAt   instant
	heardAt      instant
	probedAt     instant // 0 unless a probe is unanswered
	delivering   bool
	probeDue     bool
	overdue      bool
	unreadySince instant // 0 while the node knows a view
}

func (c *Client) expectWithin(ttl time.Duration) {
	c.patience = min(c.patience, max(ttl/5, minPatience))
}

func (c *Client) bearableSilence(now instant) time.Duration {
	switch {
	case len(c.addrs) == 1:
		return c.patience
	case c.silentAt == 0 || now-c.silentAt > calmAfter:
		return min(c.patience, firstSilence)
	}
	return min(c.patience, c.silence)
}

// serve carries calls until the stream fails, and returns why it did.
func (st *stream) serve() error {
	c := st.client
	st.ctx, st.fail = context.WithCancelCause(c.life)
	context.AfterFunc(st.ctx, func() { _ = st.socket.CloseNow() })
	c.mu.Lock()
	c.stream, c.outage, st.heardAt = st, nil, c.clock.now()
	c.mu.Unlock()

	written := make(chan struct{})
	go func() {
		defer close(written)
		st.fail(st.writeCalls())
	}()
	st.fail(st.readAnswers())
	<-written

	c.mu.Lock()
	defer c.mu.Unlock()
	c.stream = nil
	c.requeue()
	err := context.Cause(st.ctx)
	if errors.Is(err, errSilent) {
		now := c.clock.now()
		c.silence, c.silentAt = min(2*c.bearableSilence(now), maxPatience), now
	}
	return err
}

func (st *stream) writeCalls() error {
	c := st.client
	var batch wire.Calls
	var message []byte
	for {
		c.mu.Lock()
		if len(c.pending) > len(c.queue) {
			// The client is busy and the message small, so others may be about to join it.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		batch.Calls = c.takeBatch(batch.Calls[:0], st.origin)
		due := len(batch.Calls) > 0 || st.probeDue
		st.probeDue = false
		// Encoded under the lock, because the batch points into calls.
		message, _ = batch.MarshalMsg(message[:0]) // appending cannot fail
		c.mu.Unlock()
		clear(batch.Calls)

		if due {
			if err := st.write(message); err != nil {
				return err
			}
		}
		select {
		case <-c.work:
		case <-st.ctx.Done():
			return nil
		}
	}
}

func (st *stream) write(message []byte) error {
	return st.cork.together(func() error {
		return st.socket.Write(context.Background(), websocket.MessageBinary, message)
	})
}

func (st *stream) readAnswers() error {
	for {
		if err := st.read(context.Background()); err != nil {
			return err
		}
		unable := st.deliver()
		for _, done := range st.answered {
			done <- struct{}{}
		}
		if st.answered = st.answered[:0]; unable != nil {
			return errorOf(unable)
		}
	}
}

// read decodes the next message into st.answers.
func (st *stream) read(ctx context.Context) error {
	_, message, err := st.socket.Reader(ctx)
	if err != nil {
		return err
	}
	st.inbox.Reset()
	if _, err := st.inbox.ReadFrom(message); err != nil {
		return err
	}
	clear(st.answers.Answers) // or decoding would overwrite what callers were given
	if _, err := st.answers.UnmarshalMsg(st.inbox.Bytes()); err != nil {
		return fmt.Errorf("reading the node's answers: %w", err)
	}
	return nil
}

// deliver hands out the answers, and returns a problem if the node cannot serve.
func (st *stream) deliver() (unable *wire.Problem) {
	c := st.client
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.now()
	st.heardAt, st.probedAt, st.overdue = now, 0, false
	if origin := st.answers.Origin; origin != 0 {
		st.origin, st.unreadySince = origin, 0
	} else if st.unreadySince == 0 {
		st.unreadySince = now
	}
	st.delivering = true
	for i := range st.answers.Answers {
		if p := c.receive(&st.answers.Answers[i], st.origin, now); p != nil {
			unable = p
		} else {
			st.served, st.answeredAt = true, now
		}
	}
	st.delivering = false
	return unable
}

// watch tells a long wait from a dead node by probing, and drops a dead one.
func (st *stream) watch(now instant) {
	c := st.client
	switch silence := c.bearableSilence(now); {
	case st.probedAt != 0 && now-st.probedAt <= silence:
	case st.probedAt != 0 && !st.overdue:
		st.overdue = true // this process may have been paused: give the reader a turn
	case st.probedAt != 0:
		st.fail(errSilent)
	case len(c.pending) == 0:
		st.heardAt, st.answeredAt = now, now
	case st.unreadySince != 0 && st.heardAt-st.unreadySince > c.patience && len(c.addrs) > 1:
		st.fail(errNotReady)
	case now-st.heardAt > silence/4:
		if st.stalled() {
			st.fail(unavailable([]error{c.nodeError(st.node, errNotReady)}))
		}
		st.probedAt, st.probeDue = now, true
		c.wakeWriter()
	}
}

// stalled reports whether the node answers probes but not even the calls that
// never wait, as one does that is cut off from the others. It would say so in
// the end, but too late for a short lease.
func (st *stream) stalled() bool {
	overdue := st.heardAt - st.client.patience
	if st.answeredAt > overdue {
		return false
	}
	for _, k := range st.client.pending {
		if k.wait == 0 && k.sentAt < overdue {
			return true
		}
	}
	return false
}
