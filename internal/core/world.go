package core

import (
	"log/slog"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/detector"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/core/router"
	"github.com/lockd/lockd/lockmgr"
)

// World is all that a Node acts on. No method may wait, or call back into the node.
// They can be obeyed in any order, since the node itself holds back whatever depends
// on a write. Send, Write and Answer must copy what they keep.
type World interface {
	// Send puts an encoded protocol.Packet on the link to a peer.
	Send(to wire.NodeID, frame []byte)
	// Backlog returns how many bytes of that link have yet to be sent.
	Backlog(to wire.NodeID) int
	// Write begins a job on the journal's file. Progress is told to Persisted.
	Write(job journal.Job)
	// Answer ends calls and queries.
	Answer(answers []Answer)

	// Propose applies a command through Raft. Whether or not that works, it is then
	// Concluded.
	Propose(id uint64, command ledger.Command)
	// StepDown hands Raft's leadership to another node.
	StepDown(to wire.NodeID)
	// Analyse runs an analysis elsewhere, and gives its plan to Analysed.
	Analyse(analysis *detector.Analysis)
	// Administer carries out a command for the leader, which is then Finished.
	Administer(caller lockmgr.Caller, command *protocol.Query)

	Log(level slog.Level, text string)
}

// Answer ends the call or query with its ID on a connection.
type Answer struct {
	Conn uint64
	wire.Answer
	Result *protocol.Result
}

// ErrUnavailable answers a call whose outcome a node cannot tell.
var ErrUnavailable = router.ErrUnavailable
