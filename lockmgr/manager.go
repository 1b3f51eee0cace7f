package lockmgr

import (
	"math"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// Manager is the lock state of one node. It starts suspended; see Resume.
type Manager struct {
	config   Config
	clock    clock
	memory   memory
	accounts accounts

	calls    *calls
	acquirer *acquirer
	awaits   *awaits
	protocol *protocol
	sessions *sessions
	table    *table
}

// New returns a Manager with no sessions.
func New(config Config, now wire.Instant) *Manager {
	m := &Manager{config: config, clock: clock{now: now}, memory: memory{limit: math.MaxInt64}}
	m.accounts.byName = map[string]*Account{}
	m.table = newTable(config.Limits, &m.clock, &m.memory, newTexts(config.Effects))
	m.sessions = newSessions(config, &m.clock, &m.memory, &m.accounts, m.table)
	cycles := &cycleAlarm{effects: config.Effects}
	limits := &limiter{limits: config.Limits, node: config.Name, memory: &m.memory, accounts: &m.accounts}
	m.protocol = &protocol{
		self: config.Self, effects: config.Effects, clock: &m.clock, table: m.table, cycles: cycles,
		local: newCountedMap[uint64, *request](&m.memory), remote: newCountedMap[peerRequestID, *request](&m.memory),
	}
	m.acquirer = &acquirer{
		self: config.Self, stats: config.Stats, clock: &m.clock, limits: limits, cycles: cycles,
		protocol: m.protocol, sessions: m.sessions, table: m.table, waits: newWaits(&m.memory),
		orders:    orders{notebook: config.Notebook},
		inquiries: inquiries{effects: config.Effects, clock: &m.clock, protocol: m.protocol, byID: map[uint64]*inquiry{}},
	}
	m.awaits = &awaits{
		clock: &m.clock, memory: &m.memory, limits: limits, effects: config.Effects, sessions: m.sessions, lastID: &m.acquirer.lastID,
		byCall: newCountedMap[awaitedCall, *await](&m.memory), byID: newCountedMap[uint64, *await](&m.memory),
		byCaller: newCountedMap[Caller, *await](&m.memory), byConn: newCountedMap[Conn, *list[await]](&m.memory),
	}
	m.acquirer.awaits = m.awaits
	m.calls = &calls{stats: config.Stats, limits: limits, acquirer: m.acquirer, awaits: m.awaits, sessions: m.sessions, table: m.table}
	return m
}

// Call makes a validated call whose session lives here, and that first reached
// the cluster at arrived. It gets exactly one real answer, unless its caller hangs up.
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
			m.acquirer.giveUp(r, message.Holders)
		}
	case Inquire:
		m.config.Effects.Send(from, Message{Kind: Holders, ID: message.ID, Holders: m.table.holdersInTheWay(message.Claims, nil)})
	case Holders:
		m.acquirer.inquiries.onHolders(message.ID, message.Holders)
	case AskBuckets:
		m.config.Effects.Send(from, Message{Kind: GiveBuckets, Buckets: m.table.buckets.unused()})
	case GiveBuckets:
		m.table.buckets.take(position, message.Buckets)
	}
	m.wakeUnblocked()
}

// Tick counts a period of housekeeping, after which the preferred node may ask again
// for the buckets that it lacks.
func (m *Manager) Tick() { m.protocol.askForBuckets() }

// wakeUnblocked ends every input. It wakes the requests at each key that has
// changed, and at the keys that waking them changes in turn.
func (m *Manager) wakeUnblocked() {
	for m.acquirer.reviewLoans(); m.table.changed.len() > 0; m.acquirer.reviewLoans() {
		k := m.table.takeChanged()
		if k.queue != nil {
			m.wakeAt(k.queue)
		}
		m.table.trim(k)
	}
	m.table.reuseEndedRequests()
}

func (m *Manager) wakeAt(q *queue) {
	for group := range q.kin.all() {
		m.wakeGroup(&group.sleepers)
	}
	for i := range q.sleepers {
		m.wakeGroup(&q.sleepers[i])
	}
	m.protocol.resendPermits(q)
}

func (m *Manager) wakeGroup(sleepers *minHeap[request]) {
	for r := sleepers.first(); r != nil && !m.table.stillBlocked(r); r = sleepers.first() {
		m.wake(r)
	}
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

// GhostsAwaited reports whether some request may be waiting for Acknowledged or Synced.
func (m *Manager) GhostsAwaited() bool {
	return m.protocol.remote.len() > 0 || m.table.triesAwaitingGhosts.first() != nil || m.table.ghosts.durable.len() > 0
}

// Acknowledged tells that every backup has the changes up to mark.
func (m *Manager) Acknowledged(mark Mark) {
	m.table.liftShortGhosts(mark)
	m.wakeAfterGhosts()
}

// Synced tells that the changes up to mark, which have been acknowledged, are on
// the disks of this node and of every backup.
func (m *Manager) Synced(mark Mark) {
	m.table.liftDurableGhosts(mark)
	m.wakeAfterGhosts()
}

func (m *Manager) wakeAfterGhosts() {
	for _, try := range m.table.takeTriesAwaitingGhosts() {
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
		m.acquirer.giveUp(m.acquirer.waits.byDeadline.first(), nil)
	}
	m.acquirer.inquiries.endBy(now)
	m.awaits.endOverdue()
	m.fireTimers()
	for range maxExpiries {
		s := m.sessions.leases.nextExpired()
		if s == nil {
			break
		}
		m.sessions.noteExpiry(s)
		m.acquirer.closeSession(s)
	}
	m.wakeUnblocked()
}

func (m *Manager) fireTimers() {
	timers := &m.sessions.timers
	for fired := 0; fired < maxExpiries && timers.deadline() <= m.clock.now; fired++ {
		if due := timers.byTime.first(); due.hold != nil {
			m.sessions.endLingering(due.hold)
		} else {
			m.sessions.noteExpiry(due.session)
			m.acquirer.closeSession(due.session)
		}
	}
}

// Deadline returns when Advance may next have something to do.
func (m *Manager) Deadline() wire.Instant {
	if !m.protocol.inView {
		return Never
	}
	return min(m.acquirer.waits.deadline(), m.acquirer.inquiries.deadline(), m.awaits.deadline(), m.sessions.leases.deadline(), m.sessions.timers.deadline())
}

// Hangup ends the wait of a session if caller, who has gone, was waiting on it.
func (m *Manager) Hangup(id wire.SessionID, caller Caller) {
	m.awaits.hangup(caller) //plant:skip await-outlives-its-caller
	if s := m.sessions.byID.get(id); s != nil && s.request != nil && s.request.call.caller == caller {
		m.acquirer.abandon(s.request)
		m.wakeUnblocked()
	}
}

// Disconnect is Hangup for every caller on a connection.
func (m *Manager) Disconnect(conn Conn) {
	m.awaits.disconnect(conn)
	for r := m.acquirer.waits.firstOn(conn); r != nil; r = m.acquirer.waits.firstOn(conn) {
		m.acquirer.abandon(r)
	}
	m.wakeUnblocked()
}

// WithdrawAll ends every wait. It answers nobody, but passes each caller to fail.
func (m *Manager) WithdrawAll(fail func(Caller)) {
	for w := range m.awaits.byAge.all() {
		if w.hasPoll() {
			fail(w.caller)
		}
		m.awaits.abandon(w)
	}
	for r := range m.acquirer.waits.all() {
		fail(r.call.caller)
		m.acquirer.abandon(r)
	}
	m.wakeUnblocked()
}

// Move puts a session's wait at the front of its queues, if it is still in that wait.
func (m *Manager) Move(id wire.SessionID, waitID uint64) {
	if s := m.sessions.byID.get(id); s != nil && s.isInWait(waitID) {
		m.config.Stats.Moves++
		m.acquirer.moveToFront(s.request)
		m.wakeUnblocked()
	}
}

// Confirm asks the client of a declared wait to show that it is still waiting.
func (m *Manager) Confirm(c waitgraph.Confirmation) { m.awaits.confirm(c) }

// AbortVictim aborts a deadlock's victim and its descendants, if they are still in
// the waits that the cut saw, and reports whether it did. Those are the victim's
// own request, unless waitID is 0, and all of below. With neither, the wait is
// outside lockd, and the caller has checked it.
func (m *Manager) AbortVictim(id wire.SessionID, waitID uint64, incident *wire.Incident, below ...waitgraph.WaitRef) bool {
	s := m.sessions.byID.get(id)
	if s == nil || s.abort != nil || s.lingers() || waitID != 0 && !s.isInWait(waitID) {
		return false
	}
	for _, ref := range below {
		if !m.calls.isGoingOn(ref, s) { //plant:false abort-ignores-the-waits-below
			return false
		}
	}
	m.calls.abortVictim(s, *incident)
	m.wakeUnblocked()
	return true
}

// Has reports whether a session lives here.
func (m *Manager) Has(id wire.SessionID) bool { return m.sessions.byID.get(id) != nil }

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
	m.acquirer.inquiries.endBy(Never)
	for r := range m.acquirer.waits.all() {
		r.stopSleeping()
	}
	m.wakeUnblocked()
}

// Resume begins a view with these peers. Waiting requests are asked again with
// the tickets that they have. At most one member may have wire.RolePreferred.
func (m *Manager) Resume(peers []wire.NodeID, role wire.Role) {
	m.sessions.families.linkRestored(m.sessions.byID.get)
	m.sessions.leases.resume()
	m.protocol.enterView(peers)
	m.table.buckets.reset(role == wire.RolePreferred)
	for r := range m.acquirer.waits.all() {
		m.protocol.askAll(r)
	}
	m.protocol.askForBuckets()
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
func (m *Manager) SetByteLimit(limit int64) {
	m.memory.limit, m.memory.kept = limit, m.accounts.teams.MostKept(limit)
}

// Bytes estimates the memory that sessions, holds, requests, kept places and
// tokens take, in the Manager and in the node's copy of the journal. It leaves out
// a few megabytes of caches whose size is fixed.
func (m *Manager) Bytes() int64 { return m.memory.used }

// LongestTTL returns the longest ttl or AtLeast, up to wire.MaxShortTTL, that any
// session has, or 0.
func (m *Manager) LongestTTL() wire.Duration {
	return max(longestShort(m.sessions.leases.byTTL.entries), longestShort(m.sessions.atLeasts))
}

// Gauges returns how many sessions, holds and waiting requests there are.
func (m *Manager) Gauges() (sessions, holds, waiting int) {
	return m.sessions.byID.len(), m.table.holdCount, m.protocol.local.len()
}
