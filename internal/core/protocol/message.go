package protocol

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/snapshot"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Packet Message Forward Return

// Packet is what one node sends another in one flush.
type Packet struct {
	Clock    int64 // the sender's Lamport time
	Messages []Message
}

// Kind tells messages apart.
type Kind uint8

// The messages, each with the fields that it uses.
const (
	KindConfig   Kind = iota + 1 // Config
	KindStatus                   // Status
	KindForwards                 // Forwards
	KindReturns                  // Returns
	KindFill                     // Record, of a copy for a view that is getting ready
	KindPrefill                  // Record, of the active view, for a node that is about to be a backup

	// These belong to a view, and are dropped by a node that is not serving in it.
	KindLocks   // Locks
	KindAppend  // Record and Sync
	KindAck     // Written and Synced
	KindMarker  // Snapshot and Describe
	KindReport  // Snapshot and Report
	KindTrigger // a wait has begun that could close a cycle
)

// Message is one of the kinds above. A run of lock messages, of forwards or of
// returns shares one Message.
type Message struct {
	Kind Kind
	View uint64

	Locks    []lockmgr.Message
	Forwards []Forward
	Returns  []Return

	Record journal.Record
	Sync   bool // the record changes a durable session
	// Written is the home's latest batch that is in the backup's file. Synced is the
	// latest that asked for a sync and has had it.
	Written, Synced uint64

	Config   *ledger.Config
	Status   *Status
	Snapshot *snapshot.ID
	Report   *waitgraph.Report
	// Describe lists sessions that the snapshot must describe, if they live here.
	Describe []wire.SessionID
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
