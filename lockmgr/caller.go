package lockmgr

import "github.com/lockd/lockd/api/wire"

// Caller is where an answer goes. The Manager only compares callers.
type Caller struct {
	Node wire.NodeID // the peer that forwarded the call, or 0
	Conn uint64
	ID   uint64
}

// Conn is a connection on which calls arrive.
type Conn struct {
	Node wire.NodeID
	ID   uint64
}

// Connection returns the connection that c called on.
func (c Caller) Connection() Conn { return Conn{c.Node, c.Conn} }

// attach makes p the call that a local request will answer.
func (m *Manager) attach(r *request, p poll) {
	line := p.caller.Connection()
	if r.poll, r.line = p, m.lines[line]; r.line == nil {
		r.line = new(list[request])
		m.lines[line] = r.line
	}
	r.line.pushBack(&r.ofLine, r)
}

func (m *Manager) detach(r *request) {
	if r.line.remove(&r.ofLine); r.line.head == nil {
		delete(m.lines, r.poll.caller.Connection())
	}
}

// Hangup ends the wait of a session if caller, who has gone, was waiting on it.
func (m *Manager) Hangup(id wire.SessionID, caller Caller) {
	if s := m.sessions[id]; s != nil && s.request != nil && s.request.poll.caller == caller {
		m.abandon(s.request)
		m.settle()
	}
}

// Disconnect is Hangup for every caller on a line.
func (m *Manager) Disconnect(line Conn) {
	for m.lines[line] != nil {
		m.abandon(m.lines[line].first())
	}
	m.settle()
}

// WithdrawAll ends every wait, and leaves answering its caller to fail.
func (m *Manager) WithdrawAll(fail func(Caller)) {
	for r := range m.waiting.all() {
		fail(r.poll.caller)
		m.abandon(r)
	}
	m.settle()
}

func (m *Manager) abandon(r *request) {
	m.keepPlace(r)
	m.withdraw(r)
	m.closeIfAsked(r.session, r.poll)
}
