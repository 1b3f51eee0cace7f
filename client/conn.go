package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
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

// A live node answers a probe at once, even with no view. So a client that knows
// another node leaves a silent one after firstSilence, as the other nodes do. In
// case the network is only slow, that time doubles with each conn that falls
// silent, until none has for calmAfter.
const (
	firstSilence = 500 * time.Millisecond
	calmAfter    = time.Minute
)

// maxMessageBytes bounds a node's message: a full batch of large answers.
const maxMessageBytes = 1 << 30

var (
	errSilent   = errors.New("the node has stopped answering")
	errLeaving  = errors.New("the node is leaving")
	errNotReady = errors.New("the node is not part of an active view")
)

// conn is one connection to one node.
type conn struct {
	client *Client
	node   int // the index of its address
	socket *websocket.Conn
	cork   *cork
	ctx    context.Context // ends with the conn
	fail   context.CancelCauseFunc
	work   chan struct{} // tells the writer that there is something to send

	inbox   bytes.Buffer
	answers wire.Answers
	// answered are the callers that one message resolves. They are woken once the
	// client's lock is free, since most will want it at once.
	answered []chan struct{}

	// The client's lock guards the rest.
	queue        []*call          // to be sent, in order
	pending      map[uint64]*call // sent, by id
	ended        bool
	origin       wire.Origin // the last that was not 0
	role         wire.Role
	toldAt       instant // when origin and role were last known to hold
	asideSince   instant // since when other nodes have had a view, and this one has not
	served       bool    // some call has had a real answer
	answeredAt   instant
	heardAt      instant
	probedAt     instant       // 0 unless a probe is unanswered
	silence      time.Duration // for how long that probe may go unanswered
	late         bool          // it has done so for a tick
	probeDue     bool
	overdue      bool
	unreadySince instant // 0 while the node knows a view
}

func (c *Client) expectWithin(ttl time.Duration) {
	c.patience = min(c.patience, max(ttl/5, minPatience))
}

func (c *Client) bearableSilence(now instant) time.Duration {
	switch {
	case len(c.nodes.addrs) == 1:
		return c.patience
	case c.silentAt == 0 || now-c.silentAt > calmAfter:
		return min(c.patience, firstSilence)
	}
	return min(c.patience, c.silence)
}

// begin makes the conn one of c's, and gives it the calls that were waiting for one.
func (cn *conn) begin(c *Client) {
	cn.client, cn.work, cn.pending = c, make(chan struct{}, 1), map[uint64]*call{}
	cn.ctx, cn.fail = context.WithCancelCause(c.life)
	context.AfterFunc(cn.ctx, func() { _ = cn.socket.CloseNow() })
	c.mu.Lock()
	defer c.mu.Unlock()
	now, waiting := c.clock.now(), c.queue
	cn.heardAt, cn.toldAt, cn.asideSince = now, now, now
	c.conns.all, c.outage, c.queue = append(c.conns.all, cn), nil, nil
	for _, k := range waiting {
		c.send(k)
	}
}

// serve carries calls until the conn fails. The cause of its context says why it did.
func (cn *conn) serve() {
	written := make(chan struct{})
	go func() {
		defer close(written)
		cn.fail(cn.writeCalls())
	}()
	cn.fail(cn.readAnswers())
	<-written

	c := cn.client
	c.mu.Lock()
	defer c.mu.Unlock()
	cn.ended = true
	c.conns.all = slices.DeleteFunc(c.conns.all, func(other *conn) bool { return other == cn })
	cn.passOn()
	err := context.Cause(cn.ctx)
	if c.life.Err() == nil && !errors.Is(err, errLeaving) {
		c.observer.logDisconnect(c.nodes.addrs[cn.node], err)
	}
	if errors.Is(err, errSilent) && cn.probedAt > c.silentAt { // conns that fall silent together count once
		now := c.clock.now()
		c.silence, c.silentAt = min(2*c.bearableSilence(now), maxPatience), now
	}
}

func (cn *conn) writeCalls() error {
	c := cn.client
	var batch wire.Calls
	var message []byte
	numbers := numbering{}
	for {
		c.mu.Lock()
		if len(cn.pending) > len(cn.queue) {
			// The client is busy and the message small, so others may be about to join it.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		batch.Calls = cn.takeBatch(batch.Calls[:0])
		numbers.shorten(batch.Calls)
		due := len(batch.Calls) > 0 || cn.probeDue
		cn.probeDue = false
		// Encoded under the lock, because the batch points into calls.
		message, _ = batch.MarshalMsg(message[:0]) // appending cannot fail
		c.mu.Unlock()
		clear(batch.Calls)

		if due {
			if err := cn.write(message); err != nil {
				return err
			}
		}
		select {
		case <-cn.work:
		case <-cn.ctx.Done():
			return nil
		}
	}
}

func (cn *conn) write(message []byte) error {
	return cn.cork.together(func() error {
		return cn.socket.Write(context.Background(), websocket.MessageBinary, message)
	})
}

func (cn *conn) readAnswers() error {
	for {
		if err := cn.read(context.Background()); err != nil {
			return err
		}
		unable := cn.deliver()
		for _, done := range cn.answered {
			done <- struct{}{}
		}
		cn.answered = cn.answered[:0]
		if unable != nil {
			return errorOf(unable)
		}
		for _, notice := range cn.answers.Notices {
			if notice.Kind == wire.NoticeLeaving && len(cn.client.nodes.addrs) > 1 {
				return errLeaving
			}
		}
	}
}

// read decodes the next message into cn.answers.
func (cn *conn) read(ctx context.Context) error {
	_, message, err := cn.socket.Reader(ctx)
	if err != nil {
		return err
	}
	cn.inbox.Reset()
	if _, err := cn.inbox.ReadFrom(message); err != nil {
		return err
	}
	// Decoding would overwrite what callers were given, and keep each field that
	// this message leaves out.
	clear(cn.answers.Answers)
	cn.answers = wire.Answers{Answers: cn.answers.Answers[:0]}
	if _, err := cn.answers.UnmarshalMsg(cn.inbox.Bytes()); err != nil {
		return fmt.Errorf("reading the node's answers: %w", err)
	}
	return nil
}

// deliver hands out the answers, and returns a problem if the node cannot serve.
func (cn *conn) deliver() (unable *wire.Problem) {
	c := cn.client
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.now()
	cn.heardAt, cn.toldAt, cn.probedAt, cn.late, cn.overdue = now, now, 0, false, false
	cn.noteRole()
	if origin := cn.answers.Origin; origin != 0 {
		cn.origin, cn.unreadySince = origin, 0
	} else if cn.unreadySince == 0 {
		cn.unreadySince = now
	}
	c.delivering = cn
	for i := range cn.answers.Answers {
		if p := cn.receive(&cn.answers.Answers[i], now); p != nil {
			unable = p
		} else {
			cn.served, cn.answeredAt = true, now
		}
	}
	c.delivering = nil
	return unable
}

func (cn *conn) noteRole() {
	for _, notice := range cn.answers.Notices {
		if notice.Kind == wire.NoticeRole {
			cn.role = notice.Role
		}
	}
}

func (cn *conn) inView() bool { return cn.role != wire.RoleAside }

// sound reports whether a new session can expect the conn to serve it.
func (cn *conn) sound() bool { return cn.inView() && !cn.late }

// watch tells a long wait from a dead node by probing, and drops a dead one.
func (cn *conn) watch(now instant) {
	c := cn.client
	cn.late = cn.probedAt != 0 && now-cn.probedAt > tick/2
	switch {
	case cn.probedAt != 0 && now-cn.probedAt <= cn.silence:
	case cn.probedAt != 0 && now-cn.probedAt <= c.patience && cn.onlyRenews():
	case cn.probedAt != 0 && !cn.overdue:
		cn.overdue = true // this process may have been paused: give the reader a turn
	case cn.probedAt != 0:
		cn.fail(errSilent)
	case len(cn.pending) == 0:
		cn.heardAt, cn.answeredAt = now, now
	case cn.unreadySince != 0 && cn.heardAt-cn.unreadySince > c.patience && len(c.nodes.addrs) > 1:
		cn.fail(errNotReady)
	case now-cn.heardAt > c.bearableSilence(now)/4:
		if cn.stalled() {
			cn.fail(unavailable([]error{c.nodes.nodeError(cn.node, errNotReady)}))
		}
		cn.probe(now)
	}
}

// onlyRenews reports whether no caller would gain by leaving the node early. If it is
// merely overloaded, another would have to forward every renewal, which costs both more.
func (cn *conn) onlyRenews() bool {
	other := func(k *call) bool { return k.op != wire.OpRenew }
	for _, k := range cn.pending {
		if other(k) {
			return false
		}
	}
	return len(cn.pending) > 0 && !slices.ContainsFunc(cn.queue, other)
}

// probe asks the node for a message, unless that has been done.
func (cn *conn) probe(now instant) {
	if cn.probedAt == 0 {
		cn.probedAt, cn.probeDue, cn.silence = now, true, cn.client.bearableSilence(now)
		wake(cn.work)
	}
}

// stalled reports whether the node answers probes but not even the calls that
// never wait, as one does that is cut off from the others. It would say so in
// the end, but too late for a short lease.
func (cn *conn) stalled() bool {
	overdue := cn.heardAt - cn.client.patience
	if cn.answeredAt > overdue {
		return false
	}
	for _, k := range cn.pending {
		if k.wait == 0 && k.sentAt < overdue {
			return true
		}
	}
	return false
}
