package planner

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/core/ledger"
)

// maxCarriedReason bounds how much a view repeats of those that never became active.
const maxCarriedReason = 256

// explain fills in why view is to replace the latest, and whom it evicts.
func (f *Facts) explain(view *ledger.View) {
	latest := f.Config.Latest()
	var reasons []string
	if f.Config.Next != nil && len(latest.Reason) < maxCarriedReason {
		reasons = append(reasons, latest.Reason)
	}
	for _, m := range latest.Members {
		if view.Member(m.ID) != nil {
			continue
		}
		why, evicted := f.whyOut(&m)
		reasons = append(reasons, m.Name+" "+why)
		if evicted {
			view.Evicted = append(view.Evicted, m.ID)
		}
	}
	for _, m := range view.Members {
		if latest.Member(m.ID) == nil {
			reasons = append(reasons, m.Name+" joined")
		} else if !latest.Has(m.ID, m.Boot) {
			reasons = append(reasons, m.Name+" restarted")
		}
	}
	switch {
	case len(reasons) > 0:
	case f.Statuses.Whole(latest):
		reasons = append(reasons, "the number of voters changed")
	default:
		reasons = append(reasons, "a link between two members broke or stalled")
	}
	view.Reason = strings.Join(reasons, "; ")
}

func (f *Facts) whyOut(m *ledger.Member) (why string, evicted bool) {
	switch s := f.Statuses[m.ID]; {
	case !slices.Contains(f.Voters, m.ID):
		return "was removed", false
	case s == nil:
		return "cannot be reached", true
	case s.Leaving:
		return "is leaving", false
	case s.Stalled:
		return "has a disk that does not answer", true
	case s.Unfit:
		return "is unfit (its /readyz says why)", true
	case s.Boot != m.Boot:
		return "restarted", true
	case slices.Contains(f.slowMembers(), m.ID):
		return "is too slow", true
	}
	return "cannot reach every other member", true
}
