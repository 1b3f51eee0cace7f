package lockmgr

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// Manager is the lock state of one node. It starts suspended; see Resume.
type Manager struct {
	config Config
	clock  clock
	memory memory

	calls    *calls
	acquirer *acquirer
	protocol *protocol
	sessions *sessions
	table    *table
}

// New returns a Manager with no sessions.
func New(config Config, now wire.Instant) *Manager {
	m := &Manager{config: config, clock: clock{now: now}, memory: memory{limit: math.MaxInt64}}
	m.table = newTable(config.Limits.Tokens, &m.clock, &m.memory)
	m.sessions = newSessions(config, &m.clock, &m.memory, m.table)
	cycles := &cycleAlarm{effects: config.Effects}
	limits := &limiter{limits: config.Limits, node: config.Name, memory: &m.memory}
	m.protocol = &protocol{
		effects: config.Effects, table: m.table, cycles: cycles,
		local: newCountedMap[uint64, *request](&m.memory), remote: newCountedMap[peerRequestID, *request](&m.memory),
	}
	m.acquirer = &acquirer{
		self: config.Self, stats: config.Stats, clock: &m.clock, limits: limits, cycles: cycles,
		protocol: m.protocol, sessions: m.sessions, table: m.table, waits: newWaits(&m.memory),
	}
	m.calls = &calls{stats: config.Stats, limits: limits, acquirer: m.acquirer, sessions: m.sessions, table: m.table}
	return m
}

// Call makes a validated call whose session lives here, and that first reached
// the cluster at arrived. It is answered exactly once, unless its caller hangs up.
func (m *Manager) Call(caller Caller, call *wire.Call, arrived wire.Instant) {
	m.calls.handle(caller, call, arrived)
	m.wakeUnblocked()
}

// Receive takes a message of the current view.
func (m *Manager) Receive(from wire.NodeID, message *Message) {
	position := m.protocol.positionOf(from)
	switch message.Kind {
	case Request:
		m.protocol.onRequest(position, message)
	case Cancel:
		m.protocol.onCancel(from, message.ID)
	case Reply:
		if r := m.protocol.local.get(message.ID); r != nil {
			m.protocol.onReply(position, r, message.Permits)
			m.acquirer.advance(r)
		}
	case Busy:
		if r := m.protocol.local.get(message.ID); r != nil {
			m.acquirer.giveUp(r)
		}
	}
	m.wakeUnblocked()
}

// wakeUnblocked ends every input. It wakes the requests at each key that has
// changed, and at the keys that waking them changes in turn.
func (m *Manager) wakeUnblocked() {
	for m.table.changed.len() > 0 {
		k := m.table.takeChanged()
		if k.queue != nil {
			m.wakeAt(k.queue)
		}
		m.table.trim(k)
	}
	m.table.reuseEndedRequests()
}

func (m *Manager) wakeAt(q *queue) {
	for i := range q.sleepers {
		sleepers := &q.sleepers[i]
		for r := sleepers.first(); r != nil && !m.table.stillBlocked(r); r = sleepers.first() {
			m.wake(r)
		}
	}
	m.protocol.resendPermits(q)
}

func (m *Manager) wake(r *request) {
	r.stopSleeping()
	if r.fromPeer() {
		m.protocol.replyOrDefer(r)
	} else {
		m.acquirer.advance(r)
	}
}

// Mark returns the point after every change so far. It moves only with the
// changes that Acknowledged or Synced has to be told of.
func (m *Manager) Mark() Mark { return m.table.ghosts.latest }

// Acknowledged tells that every backup has the changes up to mark.
func (m *Manager) Acknowledged(mark Mark) {
	m.table.liftShortGhosts(mark)
	m.wakeUnblocked()
}

// Synced tells that the changes up to mark, which have been acknowledged, are on
// the disks of this node and of every backup.
func (m *Manager) Synced(mark Mark) {
	m.table.liftDurableGhosts(mark)
	for _, try := range m.table.takeTriesAwaitingSync() {
		m.wake(try)
	}
	m.wakeUnblocked()
}

// maxExpiries is how many sessions one Advance ends, so that the death of many
// clients at once does not hold up the others.
const maxExpiries = 4096

// Advance sets the time, and ends the waits and leases that have run out. If
// there are very many, some are left for the next call, and Deadline says so.
func (m *Manager) Advance(now wire.Instant) {
	m.clock.now = now
	m.sessions.places.dropExpired(m.sessions.leases.now())
	if m.Deadline() > now {
		return
	}
	for m.acquirer.waits.deadline() <= now {
		m.acquirer.giveUp(m.acquirer.waits.byDeadline.first())
	}
	for range maxExpiries {
		s := m.sessions.leases.nextExpired()
		if s == nil {
			break
		}
		m.sessions.expire(s)
	}
	m.wakeUnblocked()
}

// Deadline returns when Advance may next have something to do.
func (m *Manager) Deadline() wire.Instant {
	if !m.protocol.inView {
		return Never
	}
	return min(m.acquirer.waits.deadline(), m.sessions.leases.deadline())
}

// Hangup ends the wait of a session if caller, who has gone, was waiting on it.
func (m *Manager) Hangup(id wire.SessionID, caller Caller) {
	if s := m.sessions.byID.get(id); s != nil && s.request != nil && s.request.call.caller == caller {
		m.acquirer.abandon(s.request)
		m.wakeUnblocked()
	}
}

// Disconnect is Hangup for every caller on a connection.
func (m *Manager) Disconnect(conn Conn) {
	for r := m.acquirer.waits.firstOn(conn); r != nil; r = m.acquirer.waits.firstOn(conn) {
		m.acquirer.abandon(r)
	}
	m.wakeUnblocked()
}

// WithdrawAll ends every wait. It answers nobody, but passes each caller to fail.
func (m *Manager) WithdrawAll(fail func(Caller)) {
	for r := range m.acquirer.waits.all() {
		fail(r.call.caller)
		m.acquirer.abandon(r)
	}
	m.wakeUnblocked()
}

// Move puts a session's wait at the front of its queues, if it is still in that wait.
func (m *Manager) Move(id wire.SessionID, waitID uint64) {
	if s := m.sessions.byID.get(id); s != nil && s.isInWait(waitID) {
		m.acquirer.moveToFront(s.request)
		m.wakeUnblocked()
	}
}

// AbortVictim aborts a deadlock's victim if it is still in the wait that the cut
// saw, and reports whether it did. A waitID of 0 is a wait outside lockd, which
// the caller has checked.
func (m *Manager) AbortVictim(id wire.SessionID, waitID uint64, incident *wire.Incident) bool {
	s := m.sessions.byID.get(id)
	if s == nil || s.abort != nil || waitID != 0 && !s.isInWait(waitID) {
		return false
	}
	m.calls.abortVictim(s, *incident)
	m.wakeUnblocked()
	return true
}

// ForgetExpiry lets a session that has expired be opened again.
func (m *Manager) ForgetExpiry(id wire.SessionID) { m.sessions.expired.remove(id) }

// Suspend ends the current view. Tokens, replies and the peers' requests are
// dropped, waiting requests keep their tickets, and leases stand still. Nothing
// is granted until Resume, and no message may be received.
func (m *Manager) Suspend() {
	if !m.protocol.inView {
		return
	}
	m.sessions.leases.pause()
	m.protocol.leaveView()
	for r := range m.acquirer.waits.all() {
		r.stopSleeping()
	}
	m.wakeUnblocked()
}

// Resume begins a view with these peers. Waiting requests are asked again with
// the tickets that they have.
func (m *Manager) Resume(peers []wire.NodeID) {
	m.sessions.leases.resume()
	m.protocol.enterView(peers)
	for r := range m.acquirer.waits.all() {
		m.protocol.askAll(r)
	}
	m.acquirer.advanceAll()
	m.wakeUnblocked()
}

// Clock returns the Lamport time, which every message must carry.
func (m *Manager) Clock() int64 { return m.clock.lamport }

// Observe takes in a peer's Lamport time, before the messages that came with it.
func (m *Manager) Observe(clock int64) { m.clock.lamport = max(m.clock.lamport, clock) }

// SetCeiling sets the greatest fence that may be granted. 0 stops all grants.
func (m *Manager) SetCeiling(ceiling int64) {
	m.clock.ceiling = ceiling
	if m.acquirer.awaitsCeiling && m.protocol.inView && !m.clock.atCeiling() {
		m.acquirer.awaitsCeiling = false
		m.acquirer.advanceAll()
		m.wakeUnblocked()
	}
}

// SetByteLimit has new sessions and locks refused while Bytes is at the limit.
func (m *Manager) SetByteLimit(limit int64) { m.memory.limit = limit }

// Bytes estimates the memory that sessions, holds, requests, kept places and
// tokens take, in the Manager and in the node's copy of the journal. It leaves out
// a few megabytes of caches whose size is fixed.
func (m *Manager) Bytes() int64 { return m.memory.used }

// LongestTTL returns the longest ttl, up to wire.MaxShortTTL, that any session
// has, or 0.
func (m *Manager) LongestTTL() wire.Duration { return m.sessions.leases.longestShortTTL() }

// Gauges returns how many sessions, holds and waiting requests there are.
func (m *Manager) Gauges() (sessions, holds, waiting int) {
	return m.sessions.byID.len(), m.table.holdCount, m.protocol.local.len()
}
