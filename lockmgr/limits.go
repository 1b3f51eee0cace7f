package lockmgr

import "github.com/lockd/lockd/api/wire"

// Limits bound what clients can make one node keep. Manager.SetByteLimit adds a
// bound on memory. A call that is refused gets a problem with the code "limit",
// whose Field is "sessions", "holds", "waiters" or "memory". The limits of one
// session have "depth", "children" and "awaits", and a name's share has "max-sessions" and "max-holds".
type Limits struct {
	Sessions int
	Holds    int
	Waiters  int // keys waited for, summed over waiting requests
	Tokens   int // kept for keys that are not in use
	// Buckets must be the same on every member. A server has MaxBuckets. With 0, no
	// node has a token for a key that it has not seen.
	Buckets int
}

// limiter refuses new work. Each check is told how much the node has now, and how much
// more an account wants.
type limiter struct {
	limits   Limits
	node     string
	memory   *memory
	accounts *accounts
}

// resource is something of which a node has a limited amount.
type resource struct {
	field, unit, advice string
	usedBy              func(*Account) int64
}

var (
	ofSessions = resource{"sessions", "sessions", "close some", func(a *Account) int64 { return a.Sessions }}
	ofHolds    = resource{"holds", "locks held or waited for", "release some", func(a *Account) int64 { return a.Use().Holds }}
	ofWaiters  = resource{"waiters", "waiters", "try again later", func(a *Account) int64 { return a.Waiting }}
	ofMemory   = resource{
		"memory", "bytes for sessions and locks, which is what the other nodes leave it", "close or release some",
		func(a *Account) int64 { return a.Bytes },
	}
)

func (l *limiter) checkSession(a *Account, sessions int) *wire.Problem {
	if a.MaxSessions > 0 && a.Use().Sessions+a.Elsewhere.Sessions >= a.MaxSessions {
		return refuseShare(a, "max-sessions", a.MaxSessions, "sessions; close some")
	}
	if problem := l.check(&ofSessions, a, 1, int64(sessions), int64(l.limits.Sessions)); problem != nil {
		return problem
	}
	return l.checkMemory(a)
}

// checkHolds takes the keys that are asked for, and how many of those are upgrades.
func (l *limiter) checkHolds(a *Account, holds, keys, upgrades int) *wire.Problem {
	if a.MaxHolds > 0 && keys > upgrades && a.Use().Holds+a.Elsewhere.Holds+int64(keys-upgrades) > a.MaxHolds {
		return refuseShare(a, "max-holds", a.MaxHolds, "locks held or waited for; release some")
	}
	if problem := l.check(&ofHolds, a, int64(keys), int64(holds), int64(l.limits.Holds)); problem != nil {
		return problem
	}
	return l.checkMemory(a)
}

func (l *limiter) checkWaiters(a *Account, waiters, keys int) *wire.Problem {
	return l.check(&ofWaiters, a, int64(keys), int64(waiters), int64(l.limits.Waiters))
}

func (l *limiter) checkMemory(a *Account) *wire.Problem {
	if !l.memory.full() {
		return nil
	}
	return l.check(&ofMemory, a, 1, l.memory.used, l.memory.limit)
}

func (l *limiter) check(r *resource, a *Account, more, total, limit int64) *wire.Problem {
	usedBy := func(name string) int64 { return r.usedBy(l.accounts.of(name)) }
	if l.accounts.teams.Allows(a.Owner, more, total, limit, usedBy) {
		return nil
	}
	a.Refused++
	if total+more <= limit {
		return limitProblem(r.field, "node %s keeps the rest of its %d %s for names other than %q; %s", l.node, limit, r.unit, a.Owner, r.advice)
	}
	return limitProblem(r.field, "node %s is at its limit of %d %s; %s", l.node, limit, r.unit, r.advice)
}

func refuseShare(a *Account, field string, share int64, unitAndAdvice string) *wire.Problem {
	a.Refused++
	return limitProblem(field, "this would take %q past its share (%s) of %d %s", a.Owner, field, share, unitAndAdvice)
}

func limitProblem(field, format string, args ...any) *wire.Problem {
	problem := wire.Problemf(wire.CodeLimit, format, args...)
	problem.Field = field
	return problem
}
