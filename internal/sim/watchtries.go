package sim

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/sim/check"
)

// closedEarly takes the provisional answer to a session's close.
func (w *watch) closedEarly(id wire.SessionID) {
	s := w.c.session(id)
	w.c.tracef("%v is told that its home has the close", s)
	w.c.counts.EarlyCloses++
	if !s.closing || s.durable() {
		w.c.broke(check.RuleAnswers, "%v got a provisional answer", s)
	}
	if s.closedEarly == 0 {
		s.closedEarly = w.c.Now()
	}
}

// refused checks that when a try was sent, some other session had yet to be told that
// it was rid of one of the keys. A hold can also linger for its at_least, or come back
// in a new view, and a cluster that is out of fences refuses everybody.
func (w *watch) refused(s *Session, claims []wire.Claim, sent time.Duration) {
	options := &w.c.setup.Options
	if w.c.counts.Views > 1 || options.StartGrace > 0 || options.Headroom != core.DefaultOptions().Headroom {
		return
	}
	for _, other := range w.c.sessions {
		closed := other.gone < sent || other.closedEarly != 0 && other.closedEarly < sent
		inTheWay := func(k *keyBelief) bool {
			mayHave := other.spec.AtLeast > 0 || other != s && !closed && k.mayHoldUntil >= sent
			return mayHave && slices.ContainsFunc(claims, func(c wire.Claim) bool { return c.Key == k.key })
		}
		if slices.ContainsFunc(other.keys, inTheWay) {
			return
		}
	}
	w.c.broke(check.RuleBusy, "%v tried %v at %v, when nobody else had or wanted those keys", s, claims, sent)
}
