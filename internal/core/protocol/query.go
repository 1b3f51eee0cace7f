package protocol

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false

// QueryKind tells queries apart.
type QueryKind uint8

// The queries, each with the fields of Query that it reads and of Result that
// it sets.
const (
	QueryLocks      QueryKind = iota + 1 // Locks; Locks
	QueryKeys                            // Keys; Locks
	QuerySessions                        // Sessions; Sessions
	QueryStats                           // ; Stats
	QueryCut                             // ; Cut
	QuerySource                          // Source; Reply. It finds its own node.
	QueryOrders                          // Orders; CarriedOut
	QueryHistory                         // to the leader; Events
	QueryFlushNotes                      // ; Notes

	// The commands below go to the leader, and need no active view.
	QueryRemove // Node
	QueryEndGrace
	QueryRecordNotes // Notes

	QuerySources // ; Sources
)

// Query is a question for a node, as a call is for a session.
type Query struct {
	Kind QueryKind
	To   wire.NodeID // 0 is any member

	Locks    wire.LockQuery
	Keys     []string
	Sessions wire.SessionQuery
	Source   *SourceQuery
	Orders   *Orders
	Node     wire.NodeID
	Notes    *lockorder.Batch
}

// SourceQuery is the latest report of a system outside lockd.
type SourceQuery struct {
	Name   string
	Owner  string
	Report wire.SourceReport
}

// Orders is what the detector wants done. Every member gets them all, carries
// out its share, and says which verdicts it has carried out, now or before.
type Orders struct {
	View     uint64 // of the cut; in any other, the waits that it names are not known
	Settled  uint64 // the verdicts are numbered from Settled+1
	Verdicts []waitgraph.Verdict
	Moves    []waitgraph.WaitRef
	// Aborts are verdicts whose wait outside lockd was still going on, and whose
	// sessions are now to be aborted.
	Aborts []waitgraph.Verdict
	// Cancels are those waits, once the sessions are aborted.
	Cancels []waitgraph.Cancel
	// Confirm are declared waits whose clients are to show that they still wait.
	Confirm []waitgraph.Confirmation
}

// Result answers a Query.
type Result struct {
	// View is the one in which it was answered. Results from several members
	// add up only if they are all of the view that those were the members of.
	View uint64

	Locks      []wire.Lock
	Sessions   []wire.Session
	Stats      *wire.Stats
	Cut        *waitgraph.Cut
	Reply      wire.SourceOrders
	Sources    []wire.Source
	CarriedOut []uint64
	Events     uint64         // how many the history has once every victim told so far is in it
	Notes      lockorder.Mark // at which the book has all that the member has noted
}

// IsAdmin reports whether q is a command for the leader. q may be nil.
func (q *Query) IsAdmin() bool {
	return q != nil && (q.Kind == QueryRemove || q.Kind == QueryEndGrace || q.Kind == QueryRecordNotes)
}
