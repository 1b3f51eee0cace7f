package ledger

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false

// Command is one entry of the Raft log; exactly one field is set. Its proposer
// may never learn whether it was committed, so each has a precondition that
// makes a late or repeated copy do nothing.
type Command struct {
	Propose  *Propose  `msg:",omitempty"`
	Activate *Activate `msg:",omitempty"`
	Raise    *Raise    `msg:",omitempty"`
	SetBound *SetBound `msg:",omitempty"`
	EndGrace *EndGrace `msg:",omitempty"`
	Judge    *Judge    `msg:",omitempty"`
	Settle   *Settle   `msg:",omitempty"`
	Announce *Announce `msg:",omitempty"`
}

// Propose makes View the next one. Its members get origins where they have none.
type Propose struct {
	IfVersion uint64
	View      View
}

// Activate makes the next view the active one.
type Activate struct {
	View     uint64
	Ready    []Ready // one for each member, in order
	Headroom int64   // to keep between the floor and the ceiling
}

// Ready is what a member says once its copies for a view are in its file.
type Ready struct {
	View  uint64
	Clock int64 // at least every fence in its journal
	// WallFloor is the fence that its wall clock stands for.
	WallFloor int64
	Origins   []wire.Origin
	Bound     wire.Duration
}

// Raise lifts the ceiling.
type Raise struct {
	Ceiling int64
}

// SetBound changes a member's lease bound in the active view.
type SetBound struct {
	View  uint64
	Node  wire.NodeID
	Bound Bound
}

// EndGrace shortens a grace period to what is Left of it, which may be nothing.
type EndGrace struct {
	GraceView uint64
	Left      wire.Duration
}

// Judge records what the detector found in one cut of a view.
type Judge struct {
	View     uint64
	IfLast   uint64 // Verdicts.Last when the round began
	Verdicts []waitgraph.Verdict
	Stuck    []wire.Stuck
}

// Settle closes the open verdicts. Those that were carried out become incidents.
type Settle struct {
	IfLast     uint64
	CarriedOut []uint64 // in rising order
}

// Announce makes an event of an inversion, unless a later one has been announced.
type Announce struct {
	Number    uint64
	Inversion *wire.Inversion
}
