package core

import (
	"fmt"
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/lockmgr"
	"github.com/lockd/lockd/waitgraph"
)

// Output is what a driver must do after a batch of inputs.
//
// Records must be in the journal file before any packet, answer or proposal
// leaves. If they cannot be written, the driver sends no packet, answers
// ErrUnavailable in place of each answer, concludes each proposal without
// applying it, breaks every link, and calls SetSick.
//
// The slices of an Output, each Packet's Messages, and their Locks, Forwards and
// Returns, and the Changes of a record, are used again after the next input
// unless Options.Retained is set. Its records may point into the packets that
// were received since the last Output.
type Output struct {
	Records []journal.Record
	Packets []Addressed
	Answers []Answer

	// Each proposal is to be applied through Raft, and then Concluded, whether
	// or not that worked.
	Proposals []Proposal
	// Analysis, if not nil, is to be run off the node's goroutine.
	Analysis *Analysis
	// Each chore is to be done, and then Finished.
	Chores []Chore
	// StepDown asks to hand Raft's leadership to this node.
	StepDown wire.NodeID

	Notes []Note
}

// Reset lets go of what an Output points to, once the driver is done with it and
// before the next input. Otherwise the slices that are used again would keep the
// largest output alive, and that of a view change holds the whole table.
func (o *Output) Reset() {
	for _, p := range o.Packets {
		for i := range p.Messages {
			m := &p.Messages[i]
			*m = Message{Locks: emptied(m.Locks), Forwards: emptied(m.Forwards), Returns: emptied(m.Returns)}
		}
	}
	clear(o.Records)
	clear(o.Packets)
	clear(o.Answers)
}

// Addressed is a packet for one peer.
type Addressed struct {
	To wire.NodeID
	Packet
}

// Answer ends the call or query with its ID on a port.
type Answer struct {
	Port uint64
	wire.Answer
	Result *Result
}

// Proposal is a command for the ledger.
type Proposal struct {
	ID      uint64
	Command ledger.Command
}

// Analysis is the search of one cut for deadlocks.
type Analysis struct {
	Cut      *waitgraph.Cut
	detector *waitgraph.Detector
}

// Run does the search, whose plan goes to Node.Analysed. It touches nothing that
// the node does meanwhile.
func (a *Analysis) Run() waitgraph.Plan { return a.detector.Plan(a.Cut) }

// Chore is a query that only the leader's driver can answer.
type Chore struct {
	Caller lockmgr.Caller
	Query  *Query
}

// Note is a line for the log.
type Note struct {
	Level slog.Level
	Text  string
}

func (n *Node) note(level slog.Level, format string, args ...any) {
	n.out.Notes = append(n.out.Notes, Note{level, fmt.Sprintf(format, args...)})
}

func (n *Node) propose(command ledger.Command) uint64 {
	id := n.nextID()
	n.out.Proposals = append(n.out.Proposals, Proposal{id, command})
	return id
}

// reuse empties a slice that went out in an Output.
func reuse[T any](n *Node, s []T) []T {
	const maxKept = 1 << 14
	if n.Retained || cap(s) > maxKept {
		return nil
	}
	return s[:0]
}
