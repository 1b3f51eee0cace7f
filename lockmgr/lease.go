package lockmgr

import "github.com/lockd/lockd/api/wire"

// leases knows when each session expires.
//
// Leases run on a clock of their own, which stands still between views, when no
// client can renew. So a view change touches no session.
//
// Leases of one ttl run out in the order in which they were restarted. So each ttl
// has a queue, and a renewal only moves its session to the back.
type leases struct {
	clock  *clock
	memory *memory

	paused    bool
	pausedAt  wire.Instant
	pausedFor wire.Duration // in all the pauses that have ended

	byTTL countedMap[wire.Duration, *leaseQueue]
	// timers has each queue that is not empty, at or before the time when its first
	// lease runs out. A timer that is early is set again when it fires.
	timers     minHeap[leaseQueue]
	freeQueues freeList[leaseQueue]
}

// leaseQueue is the leases of one ttl.
type leaseQueue struct {
	ttl      wire.Duration
	running  list[session] // the first runs out first
	sessions int           // counts those that wait too
	timer    heapEntry[leaseQueue]
}

// lease is one session's part of leases.
type lease struct {
	sameTTL   *leaseQueue  // nil once the session is closed
	expires   wire.Instant // by the lease clock; counts only while it runs
	inRunning entry[session]
}

func newLeases(clock *clock, memory *memory) leases {
	return leases{
		clock: clock, memory: memory, paused: true, pausedAt: clock.now,
		byTTL: newCountedMap[wire.Duration, *leaseQueue](memory),
	}
}

// now reads the lease clock.
func (l *leases) now() wire.Instant {
	if l.paused {
		return l.pausedAt.Add(-l.pausedFor)
	}
	return l.clock.now.Add(-l.pausedFor)
}

func (l *leases) pause() {
	l.paused = true
	l.pausedAt = l.clock.now //plant:skip new-view-lengthens-leases
}

func (l *leases) resume() {
	if l.paused {
		l.paused = false
		l.pausedFor += l.clock.now.Sub(l.pausedAt)
	}
}

// add gives a new session a full lease.
func (l *leases) add(s *session) {
	q := l.byTTL.get(s.TTL)
	if q == nil {
		q = l.freeQueues.take()
		q.ttl = s.TTL
		l.byTTL.set(q.ttl, q)
		l.memory.used += leaseQueueBytes
	}
	q.sessions++
	s.sameTTL = q
	l.restart(s)
}

func (l *leases) remove(s *session) {
	l.stop(s)
	q := s.sameTTL
	s.sameTTL = nil
	q.sessions--
	if q.sessions == 0 {
		q.timer.leave()
		l.byTTL.delete(q.ttl)
		l.memory.used -= leaseQueueBytes
		l.freeQueues.put(q)
	}
}

// restart gives s a full lease.
func (l *leases) restart(s *session) {
	q := s.sameTTL
	expires := l.now().Add(q.ttl)
	if s.expires == expires && s.inRunning.listed() {
		return
	}
	l.stop(s)
	s.expires = expires
	q.running.pushBack(&s.inRunning, s)
	if !q.timer.inHeap() {
		l.timers.push(&q.timer, q, rankAt(expires))
	}
}

// stop keeps s from expiring until its lease is restarted.
func (l *leases) stop(s *session) {
	if s.inRunning.listed() {
		s.sameTTL.running.remove(&s.inRunning)
	}
}

// deadline returns the time, by the node's clock, before which no lease runs out.
func (l *leases) deadline() wire.Instant {
	if q := l.timers.first(); q != nil && !l.paused {
		return wire.Instant(q.timer.rank.Time).Add(l.pausedFor)
	}
	return Never
}

// nextExpired returns a session whose lease has run out, or nil. On the way it
// sets again the timers that fired early.
func (l *leases) nextExpired() *session {
	for l.deadline() <= l.clock.now {
		q := l.timers.first()
		s := q.running.first()
		if s != nil && s.expires <= l.now() {
			return s
		}
		q.timer.leave()
		if s != nil {
			l.timers.push(&q.timer, q, rankAt(s.expires))
		}
	}
	return nil
}

func longestShort[T any](byTTL map[wire.Duration]T) wire.Duration {
	var longest wire.Duration
	for ttl := range byTTL {
		if ttl <= wire.MaxShortTTL {
			longest = max(longest, ttl)
		}
	}
	return longest
}
