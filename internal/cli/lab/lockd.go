package lab

import (
	"strconv"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/sim"
	"github.com/lockd/lockd/internal/sim/sched"
)

// lockd is a simulated cluster of real nodes, with their default settings, as a
// mutex. Raft, gossip and the links' heartbeats are not among its messages.
type lockd struct {
	*sim.Cluster
	sessions []*sim.Session // one on each node
	enter    func(node int)
	diagram  *diagram
	sent     int
}

func startLockd(s setting, enter func(node int)) mutex { return newLockd(s, enter) }

func newLockd(s setting, enter func(node int)) *lockd {
	l := &lockd{enter: enter}
	options := core.DefaultOptions()
	l.Cluster = sim.NewCluster(sim.Setup{Seed: s.seed, Nodes: s.nodes, Options: options, Hop: hop, Silence: 50 * hop, Jitter: s.jitter, Tap: l.tap})
	l.Settle()
	ttl, opened := wire.DefaultTTL, 0
	if s.jitter {
		ttl = wire.MinTTL // so that a trial can wait out a holder who crashed
	}
	for node := range s.nodes {
		l.sessions = append(l.sessions, l.NewSession(node, wire.SessionSpec{Name: strconv.Itoa(node), TTL: ttl}))
		l.sessions[node].Do(wire.Call{Op: wire.OpOpen}, func(*wire.Answer) { opened++ })
	}
	l.Until(patience, func() bool { return opened == s.nodes })
	l.Run(10 * hop)
	l.diagram = s.diagram
	l.diagram.participants(s.nodes)
	return l
}

func (l *lockd) tap(from, to int, m *protocol.Message) {
	for _, kind := range sim.Describe(m) {
		l.sent++
		l.diagram.message(from, to, message{kind: kind}, false)
	}
}

func (l *lockd) request(node int) {
	call := wire.Call{Op: wire.OpAcquire, Locks: []wire.Claim{{Key: "section", Mode: wire.Exclusive}}, Wait: wire.MaxWait}
	l.sessions[node].Do(call, func(a *wire.Answer) {
		if a.Problem == nil {
			l.enter(node)
		}
	})
}

func (l *lockd) exit(node int) {
	l.sessions[node].Do(wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{{Key: "section"}}}, func(*wire.Answer) {})
}

func (l *lockd) crash(node int) {
	l.sessions[node].Die()
	l.Crash(node)
}

func (l *lockd) carry(from, to int, arrive func()) { l.Carry(from, to, arrive) }
func (l *lockd) size() int                         { return len(l.sessions) }
func (l *lockd) messages() int                     { return l.sent }
func (l *lockd) clock() *sched.Scheduler           { return l.Scheduler }
