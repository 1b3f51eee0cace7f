package core

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:tuple Packet Message Forward Return

// Packet is what one node sends another in one flush.
type Packet struct {
	Clock    int64 // the sender's Lamport time
	Messages []Message
}

// Parts yields packets that together mean the same as p, each with at most one
// record of a fill. A backup can then store a large copy as it arrives.
func (p *Packet) Parts(yield func(Packet) bool) {
	start := 0
	for i := range p.Messages {
		if p.Messages[i].Kind == KindFill || i == len(p.Messages)-1 {
			if !yield(Packet{p.Clock, p.Messages[start : i+1]}) {
				return
			}
			start = i + 1
		}
	}
}

// Kind tells messages apart.
type Kind uint8

// The messages. Those from KindLocks on belong to a view, and are dropped
// outside it.
const (
	KindConfig   Kind = iota + 1 // Config
	KindStatus                   // Status
	KindForwards                 // Forwards
	KindReturns                  // Returns

	KindLocks   // Locks
	KindFill    // Record, of a copy for a view that is getting ready
	KindAppend  // Record and Batch
	KindAck     // Batch
	KindMarker  // Snapshot and Strangers
	KindReport  // Snapshot and Report
	KindTrigger // a wait has begun that could close a cycle
)

// Message is one of the kinds above. Runs of the frequent ones share a Message.
type Message struct {
	Kind Kind
	View uint64

	Locks    []lockmgr.Message
	Record   journal.Record
	Batch    uint64
	Forwards []Forward
	Returns  []Return

	Config   *ledger.Config
	Status   *Status
	Snapshot *snapshot.ID
	Report   *waitgraph.Report
	// Strangers are the sessions that the snapshot must describe, if they live here.
	Strangers []wire.SessionID
}

// Forward carries a call, or a query, to the node that can answer it.
type Forward struct {
	ID      uint64
	Age     wire.Duration // since it reached the cluster
	Call    wire.Call
	Query   *Query
	Relay   bool // the receiver is to pass it on
	AnyHome bool // it opens a session whose origin a node chose
	// Hangup tells that the caller of the Forward with this ID has gone. Call has
	// only its Session.
	Hangup bool
}

// Return carries the answer to the Forward with Answer.ID back.
type Return struct {
	Answer wire.Answer
	Result *Result
	// Bounced means that the node is not the one to answer. It has already sent
	// the Config that says who is.
	Bounced bool
}

// Status is what a node tells all its peers of itself, whenever that changes.
// So whoever becomes leader already has all that it needs to plan a view.
type Status struct {
	Boot  uint64
	Name  string
	Links []wire.NodeID

	Leaving bool
	Sick    bool // it cannot write its journal

	Base    uint64           // the active view, as far as it knows
	Copies  []journal.CopyID // its complete ones
	Entered uint64           // the latest view that it has begun to get ready for
	Ready   *ledger.Ready

	Broken uint64        // the latest view that it has given up on
	Slow   []wire.NodeID // the backups that made it do so

	WantBound   ledger.SetBound
	WantCeiling int64
}
