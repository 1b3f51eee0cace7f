package lab

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/sim"
)

// Scaling is how many messages each thing costs lockd in a cluster of some size,
// with nothing else going on to share them with.
type Scaling struct {
	Nodes int `json:"nodes"`
	// Fresh and Handoff are at the preferred node. A handoff includes the wait.
	Fresh    int `json:"fresh_key"`
	Handoff  int `json:"handoff"`
	Round    int `json:"grant_by_round"`
	Token    int `json:"grant_by_token"` // on the node that had the key last
	Release  int `json:"release"`
	Snapshot int `json:"snapshot"`
}

func measureScaling(s setting) Scaling {
	l := newLockd(s, func(int) {})
	costOf := func(d time.Duration, acts ...func()) int {
		before := l.sent
		for _, act := range acts {
			act()
			l.Run(d)
		}
		return l.sent - before
	}
	do := func(session *sim.Session, op wire.Op, key string, mode wire.Mode) func() {
		return func() {
			session.Do(wire.Call{Op: op, Locks: []wire.Claim{{Key: key, Mode: mode}}, Wait: wire.MaxWait}, func(*wire.Answer) {})
		}
	}
	lock := func(session *sim.Session, key string) func() { return do(session, wire.OpAcquire, key, wire.Exclusive) }
	unlock := func(session *sim.Session, key string) func() { return do(session, wire.OpRelease, key, wire.None) }
	first, second := l.sessions[0], l.NewSession(0, wire.SessionSpec{Name: "second", TTL: wire.DefaultTTL})
	last := l.sessions[s.nodes-1] // the first node is the preferred one
	second.Do(wire.Call{Op: wire.OpOpen}, func(*wire.Answer) {})
	l.Run(5 * hop)

	const call = 5 * hop
	return Scaling{
		Nodes: s.nodes, Snapshot: costOf(core.DefaultOptions().Timing.Round.Std(), func() {}),
		Fresh: costOf(call, lock(first, "a")), Handoff: costOf(call, lock(second, "a"), unlock(first, "a")),
		Round: costOf(call, lock(last, "b")), Release: costOf(call, unlock(last, "b")), Token: costOf(call, lock(last, "b")),
	}
}
