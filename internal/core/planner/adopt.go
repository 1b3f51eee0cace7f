package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
)

// adopt finds the member of view that takes over a home of the base view, or says
// why the view must wait.
//
// A process that has run ever since the base view has every change that was
// acknowledged, so any such copy will do, and the home's own is the cheapest. A
// copy that was read from a file may be short. Of those the longest is taken, once
// the nodes that might have a longer one have had time to come back.
func (f *Facts) adopt(home *ledger.Member, view *ledger.View) (obstacle string) {
	for _, id := range home.Holders() {
		if adopter := view.Member(id); adopter != nil && f.Config.Active.Has(id, adopter.Boot) {
			adopter.Adopts = append(adopter.Adopts, home.ID)
			if id == home.ID {
				adopter.Origin = home.Origin
			}
			return ""
		}
	}
	found := f.survey(home, view)
	if len(found.awaited) > 0 && !f.hasWaitedEnough(home, &found) { //plant:false unreachable-is-gone
		return fmt.Sprintf("the latest sessions of %s may be only on %s; start that, or give them up with lockd cluster remove",
			home.Name, strings.Join(found.awaited, " and "))
	}
	if found.adopter != nil {
		found.adopter.Adopts = append(found.adopter.Adopts, home.ID)
	}
	restored := found.adopter != nil && found.trust == journal.Restored
	if restored {
		view.Restored = append(view.Restored, home.ID)
	}
	needsGrace := found.trust != journal.Whole && (!restored || f.StartGrace > 0)
	if needsGrace {
		if len(view.Lost) == 0 || found.silent < view.Waited {
			view.Waited = found.silent
		}
		view.Lost = append(view.Lost, home.ID)
	}
	return ""
}

// copies is what is known of the copies of one home.
type copies struct {
	adopter *ledger.Member // the member with the longest; nil if none has any
	batch   uint64         // its length
	trust   journal.Trust  // of the best that a member has, and so of the longest too
	awaited []string       // nodes outside the view that may have a better one
	// silent is how long the home has surely answered nothing, since one of the
	// processes that had to acknowledge each answer has been gone for that long.
	silent wire.Duration
}

func (f *Facts) survey(home *ledger.Member, view *ledger.View) copies {
	base := &f.Config.Active
	found := copies{trust: journal.Restored}
	for _, id := range home.Holders() {
		var summary *journal.Summary
		status, member := f.Statuses[id], view.Member(id)
		if status != nil {
			summary = status.Copy(journal.CopyID{View: base.Number, Home: home.ID})
			if !base.Has(id, status.Boot) {
				found.silent = max(found.silent, f.Now.Sub(f.RunningSince[id]))
			}
		}
		switch {
		case summary != nil && member != nil:
			longer := summary.Batch > found.batch //plant:false first-copy-is-adopted
			if found.adopter == nil || longer {
				found.adopter, found.batch = member, summary.Batch
			}
			found.trust = min(found.trust, summary.Trust)
		case !slices.Contains(f.Voters, id):
		case status == nil || summary != nil || status.Base != base.Number:
			// Unreachable is not gone. Nor does a status from before the base view
			// say anything of its copies.
			found.awaited = append(found.awaited, base.Member(id).Name)
		}
	}
	return found
}

// hasWaitedEnough reports whether a view can go on without the awaited copies.
func (f *Facts) hasWaitedEnough(home *ledger.Member, found *copies) bool {
	switch found.trust {
	case journal.Whole:
		return found.silent >= f.Straggler
	case journal.SyncedOnly:
		// The durable sessions are here, and the leases of the others have run out.
		return found.silent >= home.Bound.TTL
	}
	return false
}
