package protocol

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:ignore Statuses

// Status is what a node tells all its peers of itself, whenever that changes.
// So whoever becomes leader already has all that it needs to plan a view.
type Status struct {
	Boot  uint64
	Name  string
	Links []wire.NodeID

	Leaving bool
	Stalled bool // its disk is not answering, so a view is better off without it
	Unfit   bool // it must be in no view

	Base    uint64            // the active view, as far as it knows
	Copies  []journal.Summary // its complete ones
	Entered uint64            // the latest view that it has begun to get ready for
	Ready   *ledger.Ready

	Broken uint64        // the latest view that it has given up on
	Slow   []wire.NodeID // the holders of its journal that made it do so

	WantBound   ledger.SetBound
	WantCeiling int64

	// Bytes is roughly what its own sessions take. MaxBytes is how much it could
	// keep of the whole cluster's.
	Bytes, MaxBytes int64
	// Shares is roughly what it has of each name that has a share, in order of name.
	Shares []ShareUse

	// Upcoming, from the leader, are the members of a view that it will propose once
	// their new backups have been filled.
	Upcoming []ledger.Member
}

// ShareUse is how much of one name's share a home has taken.
type ShareUse struct {
	Name            string
	Sessions, Holds int64
}

// Copy returns what the status says of a copy, or nil.
func (s *Status) Copy(id journal.CopyID) *journal.Summary {
	if i := slices.IndexFunc(s.Copies, func(c journal.Summary) bool { return c.ID == id }); i >= 0 {
		return &s.Copies[i]
	}
	return nil
}

// Statuses are a node's own status, and the latest of each peer that it has a link to.
type Statuses map[wire.NodeID]*Status

// Reaches reports whether m's very process is among them.
func (all Statuses) Reaches(m *ledger.Member) bool {
	status := all[m.ID]
	return status != nil && status.Boot == m.Boot
}

// Whole reports whether every member of v is reached, and none has given up on it.
func (all Statuses) Whole(v *ledger.View) bool {
	return !slices.ContainsFunc(v.Members, func(m ledger.Member) bool {
		return !all.Reaches(&m) || all[m.ID].Broken == v.Number
	})
}

// Linked reports whether each of two nodes says that it has a link to the other.
func (all Statuses) Linked(a, b wire.NodeID) bool {
	return all[a] != nil && all[b] != nil && slices.Contains(all[a].Links, b) && slices.Contains(all[b].Links, a)
}
