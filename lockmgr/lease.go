package lockmgr

import (
	"container/heap"
	"math"

	"github.com/lockd/lockd/api/wire"
)

// Never is a deadline that does not come.
const Never = wire.Instant(math.MaxInt64)

// Advance sets the time, and ends the leases and waits that have run out.
func (m *Manager) Advance(now wire.Instant) {
	m.now = now
	for m.Deadline() <= now {
		s := m.timers[0]
		switch {
		case s.deadline() > now:
			s.due = s.deadline()
			heap.Fix(&m.timers, 0)
		case s.request != nil:
			m.giveUp(s.request)
		default:
			m.Stats.Expiries++
			m.expired.add(s.id)
			m.close(s)
		}
	}
	m.settle()
}

// Deadline returns when Advance may next have something to do.
func (m *Manager) Deadline() wire.Instant {
	if m.suspended || len(m.timers) == 0 {
		return Never
	}
	return m.timers[0].due
}

func (s *session) deadline() wire.Instant {
	switch {
	case s.request == nil:
		return s.expires
	case s.request.try:
		return Never // every peer answers a try at once
	}
	return s.request.poll.deadline
}

// leaseTime is the time by the lease clock, which stands still between views.
func (m *Manager) leaseTime() wire.Instant {
	if m.suspended {
		return m.suspendedAt
	}
	return m.now
}

// restartLease gives s a full lease, unless it is on its last.
func (m *Manager) restartLease(s *session) {
	if s.abort == nil {
		s.expires = m.leaseTime().Add(s.TTL)
	}
	m.schedule(s)
}

// schedule brings the timer of s forward if it would fire too late.
func (m *Manager) schedule(s *session) {
	if deadline := s.deadline(); deadline < s.due {
		s.due = deadline
		heap.Fix(&m.timers, s.timerSlot)
	}
}

// shiftLeases gives back the time for which no client could renew, or come back
// for its place.
func (m *Manager) shiftLeases(by wire.Duration) {
	for _, s := range m.timers {
		s.expires = s.expires.Add(by)
		if s.place != nil {
			s.place.until = s.place.until.Add(by)
		}
	}
}

// timers is a heap of every session, the one due first on top.
type timers []*session

func (t *timers) start(s *session) {
	s.due = s.deadline()
	heap.Push(t, s)
}

func (t *timers) stop(s *session) {
	heap.Remove(t, s.timerSlot)
	s.timerSlot = -1
}

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].due < t[j].due }
func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timerSlot, t[j].timerSlot = i, j
}

func (t *timers) Push(item any) {
	s := item.(*session)
	s.timerSlot = len(*t)
	*t = append(*t, s)
}

func (t *timers) Pop() any { return popLast((*[]*session)(t)) }
