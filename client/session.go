package client

import (
	"container/heap"
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// TagPrefix comes before a session's id in the name of a database connection.
const TagPrefix = "lockd:"

// Session is one thread of work. Its methods may be called from any goroutine,
// but it acquires one request at a time, and its locks exclude only other sessions.
type Session struct {
	client  *Client
	work    work // its context
	cancel  context.CancelCauseFunc
	spec    wire.SessionSpec
	managed bool // Do closes it

	// The client's lock guards the rest.
	id wire.SessionID // drawn at the first sending, and fixed once opened
	// opened means that the home has answered. From then on no call may open
	// the session, or one that expired would come back without its holds.
	opened bool
	conn   *conn // that carries its calls
	seq    uint64
	holds  holdSet
	family family

	// A release is repeated under a new number, and could then free a later
	// hold. So an acquire is deferred until every release has been answered.
	acquiring       *call
	acquireDeferred bool
	releasing       []*call
	renewing        bool
	watch           watch

	deadline instant // 0 until the first lease
	renewAt  instant
	wake     instant // its key in the client's schedule
	position int     // in the schedule

	aborted error
	capped  bool // its lease has been cut short by AtMost
	victim  bool // a deadlock aborted it, or an ancestor
	tagged  bool
	err     error // why it ended
	closed  bool  // the cluster needs to hear no more of it

	lossTraced bool // the client's Tracer has been told of its deadlock
}

// NewSession opens a session, which renews itself until it is closed. The
// context bounds only the opening.
//
// The session is no child of a Do in ctx, which it may outlive. But if ctx carries
// work, then work that waits in one of the session's acquires is seen to.
func (c *Client) NewSession(ctx context.Context, options ...Option) (*Session, error) {
	s := &Session{client: c}
	if err := s.configure(options); err != nil {
		return nil, err
	}
	if workIn(ctx) != nil {
		s.spec.Serves = newCallID()
	}
	return s.establish(ctx)
}

func (s *Session) configure(options []Option) error {
	s.spec.TTL = wire.DefaultTTL
	for _, option := range options {
		option(&s.spec)
	}
	if s.spec.Parent == notAnID {
		return errorOf(wire.Invalid("parent", "it is not a session's id, such as ID gives and lockd run puts in LOCKD_SESSION"))
	}
	if p := s.spec.Validate(); p != nil {
		return errorOf(p)
	}
	return nil
}

// establish starts the session and waits for its first lease.
func (s *Session) establish(ctx context.Context) (*Session, error) {
	if err := s.begin(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	if err := s.open(ctx); err != nil {
		s.client.mu.Lock()
		defer s.client.mu.Unlock()
		s.close()
		return nil, err
	}
	return s, nil
}

// begin puts the session in the client's care.
func (s *Session) begin(parent context.Context) error {
	c := s.client
	c.observer.labelTrace(parent, &s.spec)
	s.work.Context, s.cancel = context.WithCancelCause(parent)
	s.work.client, s.work.session, s.family.self = c, s, s
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		s.cancel(ErrClosed)
		return ErrClosed
	}
	c.start()
	c.expectWithin(s.TTL())
	s.renewAt = nextRenewal(c.clock.now(), s.TTL())
	s.wake = s.renewAt
	heap.Push(&c.sessions, s)
	if s.managed {
		c.running++
	}
	return nil
}

// open opens the session or, if it is open, renews it.
func (s *Session) open(ctx context.Context) error {
	c := s.client
	c.mu.Lock()
	if s.err != nil {
		defer c.mu.Unlock()
		return s.err
	}
	k := s.newCall(wire.OpOpen)
	c.send(k)
	c.mu.Unlock()

	// The call is dropped without an answer if the session ends first.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(&s.work, cancel)()
	_, err := k.await(ctx)
	if lost := s.Err(); err != nil && lost != nil {
		return lost
	}
	return err
}

// ID returns the session's id. In Do, a session opens with its first lock, so
// asking before that costs a round trip; if that fails, the session ends and
// the id is empty. Another process may Join it, so a Do that has asked checks, in
// one more round trip at its end, that it has not lost a deadlock that way.
func (s *Session) ID() string {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	id := s.openedID()
	if s.managed {
		s.family.expectJoiners()
	}
	return id
}

// openedID returns the id. It lets go of the client's lock if it must open the session.
func (s *Session) openedID() string {
	if !s.opened {
		s.client.mu.Unlock()
		err := s.open(&s.work)
		s.client.mu.Lock()
		if !s.opened {
			s.end(err)
			return ""
		}
	}
	return s.id.String()
}

// Tag returns "lockd:" and the id. Set as a PostgreSQL connection's
// application_name, it makes that connection's waits this session's.
func (s *Session) Tag() string {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.tagged = true
	return TagPrefix + s.openedID()
}

// TTL returns the length of the session's lease.
func (s *Session) TTL() time.Duration { return s.spec.Lease().Std() }

// Context returns a context that ends when the session is closed or aborted by
// an operator, and before its lease can have run out. Its cause is Err. A
// deadlock's victim keeps it until Deadline, to undo its work, unless it is waiting
// in Await, for a call or for a process that joined it. In Do, it is the function's
// context, and so ends with the caller's too.
func (s *Session) Context() context.Context { return &s.work }

// Done is closed when Context ends.
func (s *Session) Done() <-chan struct{} { return s.work.Done() }

// Err returns nil while the session's locks can be counted on, and else why
// not. It reads the clock, so it is right even just after the process was paused.
func (s *Session) Err() error {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.expire(s.client.clock.now())
	return context.Cause(s.work.Context)
}

// Close ends the session and releases its locks. If ctx ends first, the client
// goes on trying in the background. Closing again, or after a loss, is harmless.
func (s *Session) Close(ctx context.Context) error {
	s.client.mu.Lock()
	k := s.close()
	s.client.mu.Unlock()
	if k == nil {
		return nil
	}
	if _, err := k.await(ctx); !errors.Is(err, ErrSessionGone) {
		return err
	}
	return nil
}

// close ends the session, and returns the call that gives up its holds, if one is needed.
func (s *Session) close() *call {
	if s.closed {
		return nil
	}
	s.closed = true
	s.end(ErrClosed)
	if s.id.Origin == 0 {
		return nil
	}
	k := s.newCall(wire.OpClose)
	s.client.send(k)
	return k
}

// end stops the renewals and tells everyone who relies on the session. It
// releases nothing that the work knows of, since that may still be stopping.
func (s *Session) end(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	s.client.observer.logEnd(s, err)
	heap.Remove(&s.client.sessions, s.position)
	s.cancel(err)
	s.watch.reset(nil)
	s.family.end()
	if !s.managed {
		s.work.ended.Store(true)
	}
	for _, k := range s.releasing {
		k.resolve(err)
	}
	if s.acquiring != nil {
		s.abandonAcquire(err)
	}
}
