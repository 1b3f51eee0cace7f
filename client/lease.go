package client

import (
	"container/heap"
	"time"

	"github.com/lockd/lockd/api/wire"
)

const (
	// tick bounds how late the client notices a silent node, or that the
	// machine was suspended.
	tick = 50 * time.Millisecond
	// A lease is renewed when this fraction of it has passed, or after
	// maxRenewalGap if that is sooner. A cluster that has lost sessions grants
	// nothing for a grace period of wire.MaxShortTTL, in which a client must hear of it.
	renewalsPerTTL = 3
	maxRenewalGap  = time.Duration(wire.MaxShortTTL) / renewalsPerTTL
	roundsPerGap   = 32
	// A lease is cut short by a twentieth, up to maxLeeway, to leave time to
	// stop; and by one part in driftDivisor, twice what two clocks under NTP
	// can differ in rate.
	maxLeeway    = 250 * time.Millisecond
	driftDivisor = 500
)

// nextRenewal is rounded down, so that the renewals of many sessions share a few
// messages. A message costs a node and its client far more than a renewal in it does.
func nextRenewal(last instant, ttl time.Duration) instant {
	gap := min(ttl/renewalsPerTTL, maxRenewalGap)
	return (last + gap).Truncate(gap / roundsPerGap)
}

// Deadline returns the time, on this machine's clock, until which the session's
// locks are sure to be held. Each renewal moves it on, and the session ends
// when it passes. It is zero until a session of Do has had its first answer.
func (s *Session) Deadline() time.Time {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	if s.deadline == 0 {
		return time.Time{}
	}
	return time.Now().Add(s.deadline - s.client.clock.now())
}

// Capped reports whether WithAtMost keeps Deadline from moving any further.
func (s *Session) Capped() bool {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.capped
}

// extend counts the lease that an answer promises from when its call was sent.
func (s *Session) extend(sentAt instant, a *wire.Answer, now instant) {
	if s.err != nil {
		return
	}
	if ttl, waited := a.TTL.Std(), a.Waited.Std(); ttl > 0 && s.aborted == nil {
		s.capped = s.capped || s.spec.AtMost > 0 && ttl < s.TTL()
		deadline := sentAt + waited + ttl - min(s.TTL()/20, maxLeeway) - (waited+ttl)/driftDivisor
		// A first lease with no time left to renew it is not worth starting.
		if deadline > s.deadline && (s.deadline != 0 || deadline-now > ttl/4) {
			s.deadline, s.renewAt = deadline, nextRenewal(sentAt+waited, s.TTL())
			if s.renewAt < s.wake {
				s.wake = s.renewAt
				heap.Fix(&s.client.sessions, s.position)
			}
		}
	}
	s.expire(now)
}

// expire ends the session if its deadline has passed.
func (s *Session) expire(now instant) {
	if s.deadline == 0 || now < s.deadline {
		return
	}
	switch {
	case s.aborted != nil:
		s.end(s.aborted)
	case s.capped:
		s.end(errAtMostReached)
	default:
		s.end(errLeaseEnded)
	}
}

// abort notes that the session was aborted. A victim that keeps its holds goes
// on until its deadline, so that it can undo its work under their protection.
// An operator wants the work stopped, and may have freed the holds already.
func (s *Session) abort(err error, victim bool) {
	if s.aborted == nil {
		s.aborted, s.victim = err, victim
	}
	if victim && s.spec.ReleaseOnDeadlock {
		s.deadline = min(s.deadline, s.client.clock.now())
	}
	if !victim || s.spec.ReleaseOnDeadlock || s.deadline == 0 {
		s.end(err)
	}
}

// tend renews or ends a session whose time has come, and sets its next.
func (s *Session) tend(now instant) {
	s.expire(now)
	if s.err != nil {
		return
	}
	if now >= s.renewAt {
		s.renewAt = nextRenewal(now, s.TTL())
		if s.opened && !s.renewing {
			s.renewing = true
			s.client.send(s.newCall(wire.OpRenew))
		}
	}
	s.wake = s.renewAt
	if s.deadline != 0 {
		s.wake = min(s.wake, s.deadline)
	}
	heap.Fix(&s.client.sessions, s.position)
}

// keepTime is the one timer of all the client's sessions and calls.
func (c *Client) keepTime() {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-timer.C:
			timer.Reset(c.tend())
		}
	}
}

// tend does what is due, and returns how long to sleep.
func (c *Client) tend() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.now()
	for len(c.sessions) > 0 && c.sessions[0].wake <= now {
		c.sessions[0].tend(now)
	}
	for _, k := range c.delayed {
		c.send(k)
	}
	c.delayed = nil
	c.conns.wakeWriters()
	c.conns.watch(now)
	if len(c.sessions) == 0 {
		return tick
	}
	// Sleeping a little at least lets renewals share a message.
	return min(tick, max(c.sessions[0].wake-now, 5*time.Millisecond))
}

// schedule is a heap of the live sessions, by when each must next be tended.
// Extending a lease does not move a session in it. The session is then tended
// early, which costs less than fixing the heap for every answer.
type schedule []*Session

func (h schedule) Len() int           { return len(h) }
func (h schedule) Less(i, j int) bool { return h[i].wake < h[j].wake }

func (h schedule) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *schedule) Push(x any) {
	s := x.(*Session)
	s.position = len(*h)
	*h = append(*h, s)
}

func (h *schedule) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
