package core

import (
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
)

// The ledger keeps two bounds for the day when every copy of a home is lost: one
// on its fences and one on its leases. A home asks, through its Status, to have
// them moved, and never passes the ones that it has seen committed.

// lowerBoundEvery is how many ticks pass between looks at the lease bound.
const lowerBoundEvery = 50

func (n *Node) applyCeiling() {
	if n.config.Grace > 0 {
		n.locks.SetCeiling(0)
	} else {
		n.locks.SetCeiling(n.config.Ceiling)
	}
}

func (n *Node) wantCeiling() {
	clock := n.locks.Clock()
	if n.view.serving && clock+n.Headroom/2 >= n.config.Ceiling && n.status.WantCeiling <= n.config.Ceiling {
		n.status.WantCeiling = clock + n.Headroom + 1
		n.statusChanged()
	}
}

// allowsTTL reports whether a session with this ttl may open now. If not, it
// asks for the bound to be raised.
func (n *Node) allowsTTL(ttl wire.Duration) bool {
	want := &n.status.WantBound.Bound
	switch committed := n.view.self.Bound; {
	case ttl <= min(committed.TTL, want.TTL):
		return true
	case *want == committed: // one change at a time, so that the lower of the two is safe
		n.wantBound(ttl)
	}
	return false
}

func (n *Node) lowerBound() {
	if !n.view.serving || n.ticks%lowerBoundEvery != 0 || n.status.WantBound.Bound != n.view.self.Bound {
		return
	}
	if need := max(n.locks.LongestTTL(), n.Timing.MinBound); need < n.view.self.Bound.TTL {
		n.wantBound(need)
	}
}

func (n *Node) wantBound(ttl wire.Duration) {
	n.status.WantBound.Bound = ledger.Bound{TTL: ttl, Seq: n.view.self.Bound.Seq + 1}
	n.statusChanged()
}

// noteGrace starts this node's own count of a grace period. It hears of one only
// after the lost home has stopped, so its count cannot end too soon.
func (n *Node) noteGrace(old *ledger.Config) {
	switch grace := n.config.Grace; {
	case grace > 0 && n.config.GraceView != old.GraceView:
		n.view.graceEnds = n.now.Add(grace)
		n.note(slog.LevelError, "every copy of some sessions is lost; nothing is granted for %v, until their leases have run out (lockd cluster end-grace ends this sooner)", grace)
	case grace == 0 && old.Grace > 0:
		n.note(slog.LevelInfo, "the grace period is over; granting again")
	}
}
