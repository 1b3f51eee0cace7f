package lockmgr

import (
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// Config is what a Manager is made with.
type Config struct {
	Self    wire.NodeID
	Name    string
	Limits  Limits
	Effects Effects
	Stats   *wire.Stats
	// Notebook, unless nil, is told in which order sessions take their keys.
	Notebook *lockorder.Notebook
}

// Effects receives what a Manager does. No method may call back into it.
type Effects interface {
	// Send puts a message in the FIFO channel to a peer.
	Send(to wire.NodeID, message Message)
	// Journal records a change of a session or its holds. A durable change must be
	// synced to disk.
	Journal(change Change, durable bool)
	// Answer ends a call. It must not reach the client until every backup has
	// acknowledged a journal entry made after this point. If it is durable, that
	// entry must be synced too, here and on the backups. If it is marked Provisional,
	// a copy with that mark may go ahead at once.
	Answer(to Caller, answer wire.Answer, durable bool)
	// Suspect tells that a wait has begun that could close a cycle.
	Suspect()
}

// Caller is where an answer goes. The Manager only compares callers.
type Caller struct {
	Node wire.NodeID // the peer that forwarded the call, or 0
	Conn uint64
	ID   uint64
}

// Conn is a connection on which calls arrive.
type Conn struct {
	Node wire.NodeID
	ID   uint64
}

// Connection returns the connection that c called on.
func (c Caller) Connection() Conn { return Conn{c.Node, c.Conn} }
