package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// span is what it takes to judge a session's at_least and at_most.
type span struct {
	views      int           // how many there had been when it was made
	firstGrant time.Duration // when the first that it heard of was announced
	forced     time.Duration // when an operator began to free its keys
}

func newSpan(c *Cluster) span {
	return span{views: c.counts.Views, firstGrant: check.Never, forced: check.Never}
}

// hasOneClock reports whether all the homes that s may have had agree on the time.
// Only then are at_least and at_most exact.
func (w *watch) hasOneClock(s *Session) bool {
	return !w.c.setup.Drift || w.c.counts.Views == s.span.views
}

// granted notes a new hold, which was granted no earlier than notBefore.
func (w *watch) granted(s *Session, h *check.Hold, notBefore time.Duration) {
	if s.spec.AtLeast > 0 {
		h.AtLeastUntil = notBefore + w.c.validFor(&wire.Answer{TTL: s.spec.AtLeast})
	}
	if s.spec.AtMost > 0 && s.span.firstGrant == check.Never {
		s.span.firstGrant = h.From
		w.c.After(2*s.spec.AtMost.Std(), func() { w.checkEnded(s) })
	}
}

// atMostEnds returns the latest time at which the at_most of s can end.
func (w *watch) atMostEnds(s *Session) time.Duration {
	atMost := s.spec.AtMost.Std()
	if w.c.setup.Drift {
		atMost += 2 * atMost / (1e6 / maxDrift)
	}
	return s.span.firstGrant + atMost
}

// checkEnded checks that a session holds nothing after its at_most, if it has had one home.
func (w *watch) checkEnded(s *Session) {
	p, _ := w.home(s)
	if p == nil || w.c.counts.Views != s.span.views || !p.node.Cluster().Serving || p.when(p.node.Cluster().Now) <= w.atMostEnds(s) {
		return
	}
	if holdsAny(w.locks(p), s) {
		w.c.broke(check.RuleAtMost, "%v still has holds, though its first grant was at %v", s, s.span.firstGrant)
	}
}

func holdsAny(locks []wire.Lock, s *Session) bool {
	return slices.ContainsFunc(locks, func(l wire.Lock) bool {
		return slices.ContainsFunc(l.Holders, func(h wire.Holder) bool { return h.Name == s.spec.Name && h.LingersUntil == 0 })
	})
}

// judgeSpan is called at the end of a run. It checks the leases that s was promised,
// and takes back the part of at_least that it was not.
func (w *watch) judgeSpan(s *Session) {
	for _, h := range s.holds {
		h.AtLeastUntil = min(h.AtLeastUntil, s.span.forced)
		if !w.hasOneClock(s) {
			h.AtLeastUntil = 0
		}
	}
	if s.span.firstGrant != check.Never && w.hasOneClock(s) && s.until > w.atMostEnds(s) {
		w.c.broke(check.RuleAtMost, "%v was given a lease until %v, though its first grant was at %v", s, s.until, s.span.firstGrant)
	}
}
