package lockmgr

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// Manager is the lock state of one node. It starts suspended; see Resume.
type Manager struct {
	Config
	now wire.Instant

	clock   int64 // Lamport time; tickets and fences are both read from it
	ceiling int64 // no fence passes it
	starved bool  // some request lacks nothing but a fence

	peers       []peer
	epoch       uint32 // tokens of an earlier one are void
	suspended   bool
	suspendedAt wire.Instant

	sessions     map[wire.SessionID]*session
	sessionIndex index[session]
	ttls         map[wire.Duration]int // how many sessions have each
	timers       timers
	closed       tombstones
	expired      tombstones // apart, so that a flood of closes does not push them out

	table
	ghosts ghosts
	// tries are those that only durable ghosts block. They wait for Synced.
	tries lot

	byteLimit int64

	latestHolding wire.Ticket // of any node's request whose session held something

	lastID  uint64 // of requests and waits
	local   map[uint64]*request
	waiting list[request]           // the values of local, oldest first
	lines   map[Conn]*list[request] // the same, by their callers
	claims  int                     // summed over waiting
	remote  map[remoteID]*request
	guests  list[request] // the values of remote, oldest first
}

// Config is what a Manager is made with.
type Config struct {
	Self    wire.NodeID
	Name    string
	Limits  Limits
	Effects Effects
	Stats   *wire.Stats
}

// Limits bound what clients can make one node keep.
type Limits struct {
	Sessions int
	Holds    int
	Waiters  int // keys waited for, summed over waiting requests
	Tokens   int // kept for keys that are not in use
}

// Effects receives what a Manager does. No method may call back into it.
type Effects interface {
	// Send puts a message in the FIFO channel to a peer.
	Send(to wire.NodeID, message Message)
	// Journal records a change of the hard state. A durable one must be synced.
	Journal(change Change, durable bool)
	// Answer ends a call. It must not reach the client until every backup has
	// acknowledged a journal entry made after this point. If it is durable, that
	// entry must be synced too, here and on the backups.
	Answer(to Caller, answer wire.Answer, durable bool)
	// Suspect tells that a wait has begun that could close a cycle.
	Suspect()
}

// New returns a Manager with no sessions.
func New(config Config, now wire.Instant) *Manager {
	return &Manager{
		Config:       config,
		now:          now,
		byteLimit:    math.MaxInt64,
		suspended:    true,
		suspendedAt:  now,
		sessions:     map[wire.SessionID]*session{},
		sessionIndex: newIndex(func(a, b *session) bool { return a.id.Less(b.id) }),
		ttls:         map[wire.Duration]int{},
		table:        newTable(),
		local:        map[uint64]*request{},
		lines:        map[Conn]*list[request]{},
		remote:       map[remoteID]*request{},
	}
}

// Clock returns the Lamport time, which every message must carry.
func (m *Manager) Clock() int64 { return m.clock }

// Observe takes in a peer's Lamport time, before the messages that came with it.
func (m *Manager) Observe(clock int64) { m.clock = max(m.clock, clock) }

func (m *Manager) tick() int64 {
	m.clock++
	return m.clock
}

func (m *Manager) nextID() uint64 {
	m.lastID++
	return m.lastID
}

// SetCeiling sets the greatest fence that may be granted. 0 stops all grants.
func (m *Manager) SetCeiling(ceiling int64) {
	m.ceiling = ceiling
	if m.starved && !m.suspended && m.clock < ceiling {
		m.starved = false
		m.advanceAll()
	}
}

// Suspend ends the current view. Tokens, replies and the peers' requests are
// dropped, waiting requests keep their tickets, and lease clocks stand still.
// Until Resume, the only inputs are Advance, Restore, and those that end waits.
func (m *Manager) Suspend() {
	if m.suspended {
		return
	}
	m.suspended, m.suspendedAt = true, m.now
	m.peers = nil
	m.epoch++
	for r := range m.waiting.all() {
		r.unpark()
	}
	for r := range m.guests.all() {
		m.forget(r)
	}
	m.settle()
}

// Resume begins a view with these peers. Waiting requests are asked again with
// the tickets that they have.
func (m *Manager) Resume(peers []wire.NodeID) {
	m.shiftLeases(m.now.Sub(m.suspendedAt))
	m.suspended = false
	m.peers = make([]peer, len(peers))
	for i, id := range peers {
		m.peers[i] = peer{id: id, latestReplied: beforeAll}
	}
	for r := range m.waiting.all() {
		m.askAll(r)
	}
	m.advanceAll()
}

func (m *Manager) advanceAll() {
	for r := range m.waiting.all() {
		m.advance(r)
	}
	m.settle()
}

// LongestTTL returns the longest ttl of any session that is at most
// wire.MaxShortTTL, or 0.
func (m *Manager) LongestTTL() wire.Duration {
	var longest wire.Duration
	for ttl := range m.ttls {
		if ttl <= wire.MaxShortTTL {
			longest = max(longest, ttl)
		}
	}
	return longest
}

// Gauges returns how many sessions, holds and waiting requests there are.
func (m *Manager) Gauges() (sessions, holds, waiting int) {
	return len(m.sessions), m.holds, len(m.local)
}
