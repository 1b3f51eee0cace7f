package server

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
)

// waitersPort carries the calls and queries for which a goroutine is waiting.
// Each stream has a port of its own.
const waitersPort = 1

// ports is where answers go. The node's lock guards it.
type ports struct {
	lastID  uint64 // of waiters and of streams
	waiters map[uint64]chan<- core.Answer
	streams map[uint64]*stream
	due     []*stream
	busy    int // streams that are owed answers
}

type stream struct {
	node    *Node
	port    uint64
	deliver func(wire.Origin, []wire.Answer)
	answers []wire.Answer
	owed    int // how many of its calls are unanswered

	unflushed atomic.Bool
}

func (p *ports) init() {
	p.lastID = waitersPort
	p.waiters = map[uint64]chan<- core.Answer{}
	p.streams = map[uint64]*stream{}
}

// await returns an id whose answer will be sent to a channel that has room for it.
func (p *ports) await(answers chan<- core.Answer) uint64 {
	p.lastID++
	p.waiters[p.lastID] = answers
	return p.lastID
}

func (p *ports) deliver(origin wire.Origin, answers []core.Answer) {
	var s *stream
	for i := range answers {
		a := &answers[i]
		if a.Port == waitersPort {
			if waiter := p.waiters[a.ID]; waiter != nil {
				delete(p.waiters, a.ID)
				waiter <- *a
			}
			continue
		}
		if s == nil || s.port != a.Port {
			if s = p.streams[a.Port]; s == nil {
				continue
			}
		}
		if len(s.answers) == 0 {
			p.due = append(p.due, s)
		}
		s.answers = append(s.answers, a.Answer)
		s.owe(-1)
	}
	for _, s := range p.due {
		s.deliver(origin, s.answers)
		clear(s.answers)
		s.answers = s.answers[:0]
	}
	clear(p.due)
	p.due = p.due[:0]
}

// Do makes one call, and hangs up on it if ctx ends first.
func (n *Node) Do(ctx context.Context, call *wire.Call) wire.Answer {
	unnamed := call.Open != nil && call.Session == wire.SessionID{}
	if unnamed {
		call.Session.Nonce = rand.Uint64()
	}
	answered := make(chan core.Answer, 1)
	n.step(func() {
		call.ID = n.ports.await(answered)
		n.core.Call(waitersPort, call)
	})
	select {
	case a := <-answered:
		return a.Answer
	case <-n.ctx.Done():
	case <-ctx.Done():
	}
	n.step(func() {
		delete(n.ports.waiters, call.ID)
		session := n.core.Hangup(waitersPort, call.ID, call.Session)
		if len(answered) > 0 {
			session = (<-answered).Session
		}
		if unnamed {
			n.closeOrphan(session)
		}
	})
	return wire.Answer{Problem: core.ErrUnavailable}
}

// closeOrphan closes a session, if it was opened, whose id no client will ever
// learn. Its first acquire may have been granted as its caller went away.
func (n *Node) closeOrphan(session wire.SessionID) {
	n.ports.lastID++
	n.core.Call(waitersPort, &wire.Call{ID: n.ports.lastID, Op: wire.OpClose, Session: session, Flags: wire.Operator})
}

// Attach opens a port for the calls of one client stream.
func (n *Node) Attach(deliver func(wire.Origin, []wire.Answer)) api.Port {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports.lastID++
	s := &stream{node: n, port: n.ports.lastID, deliver: deliver}
	n.ports.streams[s.port] = s
	return s
}

func (s *stream) owe(more int) {
	s.node.ports.busy += min(s.owed+more, 1) - min(s.owed, 1)
	s.owed += more
}

func (s *stream) Origin() wire.Origin { return read(s.node, s.node.core.Origin) }

func (s *stream) Submit(calls []wire.Call) {
	s.unflushed.Store(true)
	s.node.stepOn(true, func() {
		s.owe(len(calls))
		for i := range calls {
			s.node.core.Call(s.port, &calls[i])
		}
	})
}

func (s *stream) Flush() {
	if s.unflushed.Swap(false) {
		s.node.step(func() {})
	}
}

func (s *stream) Close() {
	s.node.step(func() {
		delete(s.node.ports.streams, s.port)
		s.node.core.ClosePort(s.port)
		s.owe(-s.owed)
	})
}
