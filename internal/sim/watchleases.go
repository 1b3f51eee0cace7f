package sim

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// leaseWatch times a dead client's lease by how long its home has served since
// the session was last called, seen waiting, or adopted.
type leaseWatch struct {
	origin wire.Origin // of the home's stay; 0 starts the count again
	home   *process
	since  time.Duration
}

func (w *watch) touched(id wire.SessionID) {
	if s := w.c.session(id); s != nil {
		s.lease.origin = 0
	}
}

// abandoned watches a dead client's holds until they are gone.
func (w *watch) abandoned(s *Session) {
	ttl := s.spec.TTL.Std()
	period := ttl / 4
	w.c.After(period, func() {
		p, member := w.home(s)
		if p == nil || !p.node.Cluster().Serving || p.node.Cluster().Config.Active.Number != w.c.raft.state.Config.Active.Number {
			if !s.orphaned && s.id.Origin != 0 {
				w.abandoned(s)
			}
			return
		}
		locks := w.locks(p)
		waiting, _ := waitOf(locks, s)
		holding := holdsAny(locks, s)
		switch lease := &s.lease; {
		case !holding && waiting == nil:
			return
		case waiting != nil:
			lease.origin = 0
		case lease.origin != member.Origin || lease.home != p:
			*lease = leaseWatch{member.Origin, p, p.served}
		case p.served-lease.since > ttl+period:
			w.c.broke(check.RuleLeasesEnd, "%v is dead, and has kept its holds on %v for %v", s, p.machine, p.served-lease.since)
		}
		w.abandoned(s)
	})
}
