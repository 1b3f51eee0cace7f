package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// drainLimit is how long a run may take. It is below wire.MaxWait, so a wait that
// nothing ends shows.
const drainLimit = 3 * time.Minute

// await runs until something has happened that must.
func (c *Cluster) await(what string, done func() bool) {
	for c.failure == nil && !done() {
		if c.Run(4 * c.setup.Hop); c.Now() > drainLimit {
			c.fail(c.watch.stuckNow())
			c.broke(check.RuleDrains, "still waiting for %s", what)
		}
	}
}

// drain checks, with no fault left, that every key can be had, and that the
// cluster then comes to rest with every node in the view and nothing in hand.
func (c *Cluster) drain(keys []string) {
	var claims []wire.Claim
	for _, key := range keys {
		claims = append(claims, wire.Claim{Key: key, Mode: wire.Exclusive})
	}
	for swept := false; !swept && c.failure == nil; {
		c.Settle()
		s := c.NewSession(c.another(c.machines[0]).index, wire.SessionSpec{Name: fmt.Sprint("sweeper", len(c.sessions)), TTL: wire.MinTTL})
		s.Do(wire.Call{Op: wire.OpAcquire, Locks: claims, Wait: wire.MaxWait}, func(a *wire.Answer) {
			swept = a.Problem == nil
			s.Do(wire.Call{Op: wire.OpClose}, func(*wire.Answer) {})
		})
		c.await("every key to be free", func() bool { return s.op == nil })
	}
	c.await("every session to end", func() bool {
		return c.settled() && !slices.ContainsFunc(c.machines, func(m *machine) bool {
			return m.process != nil && m.process.node.Stats().Sessions > 0
		})
	})
	c.await("every call to be answered", func() bool {
		return !slices.ContainsFunc(c.attempts, func(a *attempt) bool { return !a.finished && !a.hungUp })
	})
	c.await("the verdicts to be settled", func() bool { return len(c.raft.state.Verdicts.Open) == 0 })
	c.watch.checkIncidents()
}
