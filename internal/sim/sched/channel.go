package sched

import "time"

// Channel is one direction of a connection: whatever their delays, its messages
// arrive in the order sent. The zero value is an open channel.
type Channel struct {
	inFlight []message
	due      time.Duration // when the last of inFlight arrives
	held     bool
	broken   bool
}

type message struct {
	due     time.Duration
	deliver func()
}

// Send runs deliver after delay, or later if an earlier message is slower.
func (c *Channel) Send(s *Scheduler, delay time.Duration, deliver func()) {
	if c.broken {
		return
	}
	c.due = max(c.due, s.now+delay)
	c.inFlight = append(c.inFlight, message{c.due, deliver})
	s.At(c.due, func() { c.arrive(s) })
}

func (c *Channel) arrive(s *Scheduler) {
	for !c.held && len(c.inFlight) > 0 && c.inFlight[0].due <= s.now {
		deliver := c.inFlight[0].deliver
		c.inFlight = c.inFlight[1:]
		deliver()
	}
}

// Hold stops deliveries, and loses nothing.
func (c *Channel) Hold() { c.held = true }

// Resume ends a Hold.
func (c *Channel) Resume(s *Scheduler) {
	if c.held {
		c.held = false
		s.After(0, func() { c.arrive(s) })
	}
}

// Break closes the channel for good. The first keep of the messages in flight
// still arrive, and the rest are lost.
func (c *Channel) Break(keep int) {
	c.broken = true
	c.inFlight = c.inFlight[:min(keep, len(c.inFlight))]
}

// InFlight returns how many messages are on their way.
func (c *Channel) InFlight() int { return len(c.inFlight) }
