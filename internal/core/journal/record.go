package journal

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:tuple Record CopyID

// CopyID names the journal of one home in one view.
type CopyID struct {
	View uint64
	Home wire.NodeID
}

// RecordKind tells records apart. The numbers are stored.
type RecordKind uint8

// The records. A copy is filled by Begin, any number of Appends and Inherits,
// and Complete.
const (
	Begin    RecordKind = 1 // starts an empty copy
	Append   RecordKind = 2
	Complete RecordKind = 3 // from here on, the copy can stand in for its home
	Drop     RecordKind = 4
	Inherit  RecordKind = 5 // adds the sessions of the copy From, and then is an Append
)

// Record is one step of a copy.
type Record struct {
	Kind    RecordKind
	Copy    CopyID
	Changes []lockmgr.Change
	// Fence is at least every fence that the home has granted, held or not.
	Fence wire.Fence
	// Receipts are verdicts that the home has carried out. They outlive the
	// victim's session, so that a new detector can learn what happened, until
	// Settled tells that the ledger has recorded them.
	Receipts []uint64
	Settled  uint64
	From     CopyID
}

// Empty reports whether an Append changes nothing, and need not be stored.
func (r *Record) Empty() bool {
	return r.Kind == Append && len(r.Changes) == 0 && len(r.Receipts) == 0 && r.Fence == 0
}

// decode reads a stored record, and reports whether it is one.
func (r *Record) decode(body []byte) bool {
	// Skipping first proves that no list is declared longer than the body holds.
	if _, err := msgp.Skip(body); err != nil {
		return false
	}
	if _, err := r.UnmarshalMsg(body); err != nil {
		return false
	}
	for i := range r.Changes {
		c := &r.Changes[i]
		if c.Kind == lockmgr.Opened && c.Profile == nil ||
			c.Kind == lockmgr.Held && (c.Hold.Mode < wire.Shared || c.Hold.Mode > wire.Permit) {
			return false
		}
	}
	return r.Kind >= Begin && r.Kind <= Inherit
}
