package lab

import (
	"time"

	"github.com/lockd/lockd/internal/core"
)

// Scaling is how many messages each thing costs lockd in a cluster of some size,
// with nothing else going on to share them with.
type Scaling struct {
	Nodes    int `json:"nodes"`
	Round    int `json:"grant_by_round"`
	Token    int `json:"grant_by_token"` // on the node that had the key last
	Release  int `json:"release"`
	Snapshot int `json:"snapshot"`
}

func measureScaling(s setting) Scaling {
	l := newLockd(s, func(int) {})
	during := func(d time.Duration) int {
		before := l.sent
		l.Run(d)
		return l.sent - before
	}
	costOf := func(act func(node int)) int {
		act(0)
		return during(10 * hop)
	}
	return Scaling{
		Nodes: s.nodes, Round: costOf(l.request), Release: costOf(l.exit), Token: costOf(l.request),
		Snapshot: during(core.DefaultOptions().Timing.Round.Std()),
	}
}
