package lockmgr

import (
	"math"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// wait is the part of a local request that peers do not see.
type wait struct {
	session *session
	asked   []wire.Claim // as the client gave them
	needed  []wire.Claim // those that the session does not hold strongly enough
	owed    peerSet      // whose reply it lacks
	// waitID stays the same when a poll comes back for its place. The request's
	// id cannot: a reply to the poll before might still be on its way.
	waitID uint64
	since  wire.Instant
	poll   poll
	line   *list[request] // of the poll's caller
	ofLine link[request]
}

// poll is the call that an acquire will answer.
type poll struct {
	caller   Caller
	arrived  wire.Instant
	deadline wire.Instant
	flags    wire.Flags
}

// place is where a session stood in the queue when its wait ran out or its
// caller hung up.
type place struct {
	asked  []wire.Claim
	ticket wire.Ticket
	waitID uint64
	since  wire.Instant
	until  wire.Instant
}

const placeKeptFor = wire.Duration(5 * time.Second)

// newest is later than every ticket.
var newest = wire.Ticket{Time: math.MaxInt64}

var (
	errAlreadyWaiting = wire.Problemf(wire.CodeAlreadyWaiting,
		"the session is waiting for other locks; a session is one thread of work, so wait for that call, cancel it by releasing its key, or use another session")
	errTakenOver = wire.Problemf(wire.CodeSuperseded,
		"a newer call for the same locks took over this wait; use that call's answer")
	errWaitReleased = wire.Problemf(wire.CodeSuperseded,
		"a key of this request was released while it waited, which cancels the wait; nothing new is held")
)

func (m *Manager) acquire(s *session, call *wire.Call, p poll) {
	needed, problem := m.stillNeeded(s, call.Locks)
	switch {
	case problem != nil:
		m.fail(s, p, problem)
	case len(needed) == 0:
		m.answerGranted(s, p, call.Locks)
	case s.request != nil:
		m.repeat(s.request, call, p)
	default:
		m.begin(s, call, needed, p)
	}
}

// stillNeeded drops the claims that s holds strongly enough.
func (m *Manager) stillNeeded(s *session, asked []wire.Claim) ([]wire.Claim, *wire.Problem) {
	if s.holdCount == 0 {
		return asked, nil
	}
	needed, whole := asked, true
	for i, c := range asked {
		h := m.holdOf(s, m.keys[c.Key])
		switch {
		case h != nil && (h.mode == wire.Permit) != (c.Mode == wire.Permit):
			return nil, wire.Invalid("mode", "the session holds %.80q as %v and cannot also have it as %v; release it first", c.Key, h.mode, c.Mode)
		case h != nil && h.covers(c):
			if whole {
				needed, whole = asked[:i:i], false
			}
		case !whole:
			needed = append(needed, c)
		}
	}
	return needed, nil
}

// repeat lets a call take over the session's waiting request.
func (m *Manager) repeat(r *request, call *wire.Call, p poll) {
	if !sameClaims(r.asked, call.Locks) {
		m.answer(r.session, p.caller, wire.Answer{Problem: errAlreadyWaiting})
		return
	}
	if r.poll.caller != p.caller {
		m.answer(r.session, r.poll.caller, wire.Answer{Problem: errTakenOver})
	}
	if r.try != (call.Wait == 0) {
		// Peers treat the two kinds differently, so it has to ask afresh.
		s, needed := r.session, r.needed
		m.keepPlace(r)
		m.withdraw(r)
		m.begin(s, call, needed, p)
		return
	}
	r.asked = call.Locks
	m.detach(r)
	m.attach(r, p)
	m.schedule(r.session)
}

func sameClaims(a, b []wire.Claim) bool {
	if len(a) != len(b) {
		return false
	}
	if slices.Equal(a, b) {
		return true
	}
	set := make(map[wire.Claim]bool, len(a))
	for _, c := range a {
		set[c] = true
	}
	return !slices.ContainsFunc(b, func(c wire.Claim) bool { return !set[c] })
}

// begin grants a new request on the spot, or sends it round.
func (m *Manager) begin(s *session, call *wire.Call, needed []wire.Claim, p poll) {
	if m.holds+m.claims+len(needed) > m.Limits.Holds {
		m.fail(s, p, limitProblem("holds", "node %s is at its limit of %d locks held or waited for; release some", m.Name, m.Limits.Holds))
		return
	}
	if m.bytes >= m.byteLimit {
		m.fail(s, p, m.memoryProblem())
		return
	}
	back := s.place
	m.setPlace(s, nil)
	if m.grantWithTokens(s, needed) {
		m.answerGranted(s, p, call.Locks)
		return
	}
	if m.claims+len(needed) > m.Limits.Waiters {
		m.fail(s, p, limitProblem("waiters", "node %s is at its limit of %d waiters; try again later", m.Name, m.Limits.Waiters))
		return
	}

	r := m.spareRequests.take()
	r.id, r.from, r.try, r.holding = m.nextID(), m.Self, call.Wait == 0, s.holdCount > 0
	r.wait = wait{session: s, asked: call.Locks, needed: needed, waitID: r.id, since: p.arrived, poll: p}
	m.setClaims(r, needed)
	switch {
	case back != nil && m.now <= back.until && sameClaims(back.asked, call.Locks):
		r.ticket, r.waitID, r.since = back.ticket, back.waitID, back.since
	case m.isUpgrade(r):
		r.ticket = m.frontTicket()
	default:
		r.ticket = wire.Ticket{Time: m.tick(), Node: m.Self}
	}
	m.noteHolding(r.ticket, r.holding)
	// A request that is blocked here may not be parked for a long time, if a
	// peer defers it too, so its wait is told now.
	if (r.try || m.mayCloseCycle(r)) && m.obstructed(r) {
		if !r.try {
			m.Effects.Suspect()
		} else if !m.onlyAwaitsSync(r) {
			m.answerBusy(r)
			return
		}
	}
	m.enqueue(r)
	m.local[r.id] = r
	m.attach(r, p)
	m.waiting.pushBack(&r.link, r)
	m.claims += len(r.claims)
	m.bytes += requestBytes(r.asked)
	s.request = r
	m.schedule(s)
	m.Stats.Waits++
	m.askAll(r)
	m.advance(r)
}

// isUpgrade reports whether r only turns shared holds into exclusive ones. Every
// conflicting waiter is waiting for those holds, so r must not wait for them.
func (m *Manager) isUpgrade(r *request) bool {
	if !r.holding || r.pooled {
		return false
	}
	return !slices.ContainsFunc(r.claims, func(c claim) bool { return m.holdOf(r.session, c.key) == nil })
}

// grantWithTokens grants the claims if that needs nobody's leave.
func (m *Manager) grantWithTokens(s *session, needed []wire.Claim) bool {
	if m.clock >= m.ceiling {
		return false
	}
	for _, c := range needed {
		k := m.keys[c.Key]
		if k == nil {
			if len(m.peers) > 0 {
				return false
			}
			continue
		}
		if !m.hasToken(k, c.Mode) || k.heldAgainst(s, c.Mode) || k.queuedAgainst(newest, c.Mode) || conflictsWith(&k.unsynced, c.Mode) ||
			c.Mode == wire.Permit && !m.permitsSuffice(s, k, c.Limit, c.Count+*k.unsynced.of(wire.Permit), nil) {
			return false
		}
	}
	fence := wire.Fence(m.tick())
	for _, c := range needed {
		m.take(s, m.use(c.Key), c.Mode, c.Count, fence)
	}
	m.Stats.Grants++
	m.Stats.TokenHits++
	m.Stats.WaitTimes.Observe(0)
	return true
}

func (m *Manager) take(s *session, k *key, mode wire.Mode, count uint32, fence wire.Fence) {
	h := Hold{Key: k.name, Mode: mode, Fence: fence, Count: count, Since: m.now}
	m.setHold(s, k, h)
	m.journal(s, Change{Kind: Held, Hold: h})
}

// advance grants a local request if nothing is in its way any more.
func (m *Manager) advance(r *request) {
	if r.owed != 0 || r.lot != nil {
		return
	}
	obstructed := m.obstructed(r)
	switch {
	case !obstructed && m.clock < m.ceiling:
		m.grant(r)
	case r.try && obstructed && m.onlyAwaitsSync(r):
		m.awaitSync(r)
	case r.try:
		m.giveUp(r)
	case obstructed:
		m.park(r)
	default:
		m.starved = true
	}
}

func (m *Manager) grant(r *request) {
	fence := wire.Fence(m.tick())
	for i := range r.claims {
		c := &r.claims[i]
		m.take(r.session, c.key, c.mode, c.count, fence)
		m.keepToken(c)
	}
	m.withdraw(r)
	m.Stats.Grants++
	m.Stats.WaitTimes.Observe(m.now.Sub(r.since))
	m.answerGranted(r.session, r.poll, r.asked)
}

// withdraw takes a local request out of every queue, here and at the peers. The
// lease, which did not run during the wait, starts again.
func (m *Manager) withdraw(r *request) {
	m.send(r.keepers(), Message{Kind: Cancel, ID: r.id})
	m.dequeue(r)
	delete(m.local, r.id)
	m.detach(r)
	m.waiting.remove(&r.link)
	m.ended = append(m.ended, r)
	m.claims -= len(r.claims)
	m.bytes -= requestBytes(r.asked)
	r.session.request = nil
	m.restartLease(r.session)
}

func (m *Manager) keepPlace(r *request) {
	if !r.try {
		m.setPlace(r.session, &place{r.asked, r.ticket, r.waitID, r.since, m.now.Add(placeKeptFor)})
	}
}

// giveUp ends a try that met resistance, or a wait that ran out.
func (m *Manager) giveUp(r *request) {
	m.keepPlace(r)
	m.withdraw(r)
	m.answerBusy(r)
}

// interrupt ends a session's wait, if it has one, with a problem.
func (m *Manager) interrupt(s *session, problem *wire.Problem) {
	m.setPlace(s, nil)
	if r := s.request; r != nil {
		m.withdraw(r)
		m.fail(s, r.poll, problem)
	}
}
