package journal

import (
	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Record CopyID Summary Provenance

// Record is one step of a copy. It is stored, so a new field goes at the end.
type Record struct {
	Kind    RecordKind
	Copy    CopyID
	Changes []lockmgr.Change
	// Fence is at least every fence that the home has granted, held or not.
	Fence wire.Fence
	// Receipts are the verdicts that the home has carried out. They outlive the
	// victim's session, so that a new detector can learn what happened. Settled
	// ends those that the ledger has recorded.
	Receipts []uint64
	Settled  uint64
	From     CopyID // of an Inherit
	// Batch is the home's latest batch that the copy has after this record. In an
	// Inherit, that copy is From.
	Batch uint64
	Trust Trust // of a Begin
}

// CopyID names the journal of one home in one view.
type CopyID struct {
	View uint64
	Home wire.NodeID
}

// RecordKind tells records apart. The numbers are stored.
type RecordKind uint8

// A copy is filled by Begin, any number of Appends and Inherits, and Complete.
const (
	Begin    RecordKind = 1 // starts an empty copy
	Append   RecordKind = 2
	Complete RecordKind = 3 // from here on, the copy can stand in for its home
	Drop     RecordKind = 4
	Inherit  RecordKind = 5 // brings the copy From up to date, and adds its sessions
)

// Trust is how much of what a node acknowledged one of its copies is sure to have.
// The numbers are stored, and a greater one is worse.
type Trust uint8

const (
	// Whole means all of it.
	Whole Trust = 0
	// SyncedOnly means what was synced, which covers the durable sessions. The
	// machine lost power, or the volume was torn away.
	SyncedOnly Trust = 1
	// Restored means that it may be as old as any backup.
	Restored Trust = 2
)

// Summary is what a node tells its peers of one complete copy.
type Summary struct {
	ID    CopyID
	Batch uint64 // the latest that it has
	Trust Trust
}

// Provenance tells one life of a journal file from another. It heads the file.
type Provenance struct {
	// Cache is the same for as long as the kernel keeps the writes that are not
	// synced. It is empty where that cannot be known.
	Cache string
	// File differs between a file and every copy of it.
	File string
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
		if (c.Kind == lockmgr.Opened || c.Kind == lockmgr.Revised) && c.Profile == nil ||
			(c.Kind == lockmgr.TextAdded || c.Kind == lockmgr.TextDropped) && c.Text == nil ||
			c.Kind == lockmgr.Held && (c.Hold.Mode < wire.Shared || c.Hold.Mode > wire.Permit) {
			return false
		}
	}
	return r.Kind >= Begin && r.Kind <= Inherit
}
