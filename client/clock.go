package client

import (
	"math"
	"time"
)

// instant is a time on a client's clock. It is always above 0.
type instant = time.Duration

const never = instant(math.MaxInt64)

// clock never goes back, and counts the time that the machine spends
// suspended, which Go's monotonic clock leaves out on most systems. It adds
// whatever the wall clock gains on the monotonic one. A wall clock that is set
// forward therefore ends leases early, which is safe.
type clock struct {
	start time.Time
	lead  time.Duration // of the wall clock over the monotonic one
	slept time.Duration
}

func newClock() clock { return clock{start: time.Now()} }

func (c *clock) now() instant {
	t := time.Now()
	return c.at(t.Sub(c.start), time.Duration(t.UnixNano()-c.start.UnixNano()))
}

// at is the instant at which the two clocks have run for so long.
func (c *clock) at(monotonic, wall time.Duration) instant {
	// The two are not read at once, so small losses are noise. Following them
	// would count each return to normal as a gain.
	if gain := wall - monotonic - c.lead; gain > 0 || gain < -time.Second {
		c.lead += gain
		c.slept += max(gain, 0)
	}
	return 1 + monotonic + c.slept
}
