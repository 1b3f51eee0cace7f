package lockmgr

import "github.com/lockd/lockd/api/wire"

// Limits bound what clients can make one node keep. Manager.SetByteLimit adds a
// bound on memory. A call that is refused gets a problem with the code "limit",
// whose Field is "sessions", "holds", "waiters" or "memory". The limits of one
// session have "depth", "children" and "awaits".
type Limits struct {
	Sessions int
	Holds    int
	Waiters  int // keys waited for, summed over waiting requests
	Tokens   int // kept for keys that are not in use
	// Buckets must be the same on every member. A server has wire.Buckets. With 0, no
	// node has a token for a key that it has not seen.
	Buckets int
}

// limiter refuses new work. Each check takes the count as it would be afterwards.
type limiter struct {
	limits Limits
	node   string
	memory *memory
}

func (l *limiter) checkSessions(count int) *wire.Problem {
	if count > l.limits.Sessions {
		return l.refuse("sessions", int64(l.limits.Sessions), "sessions; close some, or use another node")
	}
	return l.checkMemory()
}

func (l *limiter) checkHolds(count int) *wire.Problem {
	if count > l.limits.Holds {
		return l.refuse("holds", int64(l.limits.Holds), "locks held or waited for; release some")
	}
	return l.checkMemory()
}

func (l *limiter) checkWaiters(count int) *wire.Problem {
	if count > l.limits.Waiters {
		return l.refuse("waiters", int64(l.limits.Waiters), "waiters; try again later")
	}
	return nil
}

func (l *limiter) checkMemory() *wire.Problem {
	if l.memory.full() {
		return l.refuse("memory", l.memory.limit, "bytes for sessions and locks, which is what the other nodes leave it; close or release some")
	}
	return nil
}

func (l *limiter) refuse(field string, limit int64, unitAndAdvice string) *wire.Problem {
	return limitProblem(field, "node %s is at its limit of %d %s", l.node, limit, unitAndAdvice)
}

func limitProblem(field, format string, args ...any) *wire.Problem {
	problem := wire.Problemf(wire.CodeLimit, format, args...)
	problem.Field = field
	return problem
}
