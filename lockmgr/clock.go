package lockmgr

import (
	"math"

	"github.com/lockd/lockd/api/wire"
)

// Never is a deadline that does not come.
const Never = wire.Instant(math.MaxInt64)

// clock is the time, as all parts of a Manager read it.
type clock struct {
	now     wire.Instant
	lamport int64 // tickets and fences are both read from it
	ceiling int64 // no fence passes it
}

func (c *clock) tick() int64 {
	c.lamport++
	return c.lamport
}

// atCeiling reports whether there is no fence left to give.
func (c *clock) atCeiling() bool { return c.lamport >= c.ceiling }
