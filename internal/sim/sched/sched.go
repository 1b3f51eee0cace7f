// Package sched runs events in virtual time, and draws every choice from one
// seed, so that a run can be repeated exactly.
package sched

import (
	"math/rand/v2"
	"time"
)

// Scheduler is a virtual clock, the events that are due on it, and the run's
// only source of chance. Events due at the same time run in the order in which
// they were scheduled.
type Scheduler struct {
	*rand.Rand
	now    time.Duration
	serial uint64
	// queue is a binary heap. container/heap would box every event, and a
	// simulation does little but push and pop them.
	queue []event
}

type event struct {
	at     time.Duration
	serial uint64
	run    func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

// New returns a scheduler at time 0.
func New(seed uint64) *Scheduler {
	return &Scheduler{Rand: rand.New(rand.NewPCG(seed, 0x6c6f636b64))}
}

// Now returns the virtual time since the run began.
func (s *Scheduler) Now() time.Duration { return s.now }

// After schedules run for d from now.
func (s *Scheduler) After(d time.Duration, run func()) { s.At(s.now+d, run) }

// At schedules run for a time, or for now if that has passed.
func (s *Scheduler) At(at time.Duration, run func()) {
	s.serial++
	e := event{max(at, s.now), s.serial, run}
	s.queue = append(s.queue, e)
	i := len(s.queue) - 1
	for ; i > 0 && e.before(&s.queue[(i-1)/2]); i = (i - 1) / 2 {
		s.queue[i] = s.queue[(i-1)/2]
	}
	s.queue[i] = e
}

func (s *Scheduler) pop() event {
	first, last := s.queue[0], s.queue[len(s.queue)-1]
	n, i := len(s.queue)-1, 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && s.queue[child+1].before(&s.queue[child]) {
			child++
		}
		if !s.queue[child].before(&last) {
			break
		}
		s.queue[i] = s.queue[child]
	}
	s.queue[i] = last
	s.queue = s.queue[:n]
	return first
}

// Run runs the events of the next d.
func (s *Scheduler) Run(d time.Duration) { s.Until(d, func() bool { return false }) }

// Until runs events until done reports true, for at most limit, and returns
// what done said last.
func (s *Scheduler) Until(limit time.Duration, done func() bool) bool {
	end := s.now + limit
	for !done() {
		if len(s.queue) == 0 || s.queue[0].at > end {
			s.now = end
			return false
		}
		e := s.pop()
		s.now = e.at
		e.run()
	}
	return true
}

// Percent reports true in that many of 100 draws.
func (s *Scheduler) Percent(chance int) bool { return chance > 0 && s.IntN(100) < chance }

// Between draws a duration from low to high, both included.
func (s *Scheduler) Between(low, high time.Duration) time.Duration {
	return low + time.Duration(s.Int64N(int64(high-low)+1))
}

// Skewed draws a duration that is most often below typical, and now and then up
// to 32 times as long, as delays are. It uses no floating point, whose rounding
// differs between processors.
func (s *Scheduler) Skewed(typical time.Duration) time.Duration {
	bits := s.Uint64()
	for doublings := 0; doublings < 5 && bits&3 == 0; doublings++ {
		typical, bits = 2*typical, bits>>2
	}
	return s.Between(0, typical)
}

// Pick draws one of the choices.
func Pick[T any](s *Scheduler, choices ...T) T { return choices[s.IntN(len(choices))] }
