package waitgraph

import "github.com/lockd/lockd/api/wire"

// Graph is who waits for whom at one cut. Its size is linear in the cut's.
type Graph struct {
	Snapshot string       `json:"snapshot"`
	Time     wire.Instant `json:"time"`
	Sessions []Vertex     `json:"sessions"`
	Edges    []Edge       `json:"edges"`
}

// Vertex is a session that waits or is waited for, or a party outside lockd.
type Vertex struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Owner      string `json:"owner,omitempty"`
	Node       string `json:"node"`
	Priority   int64  `json:"priority"`
	Waiting    bool   `json:"waiting"`
	Deadlocked bool   `json:"deadlocked"`        // on a cycle that no reordering dissolves
	Outside    bool   `json:"outside,omitempty"` // only a source knows it
	Parent     string `json:"parent,omitempty"`
}

// The kinds of Edge.
const (
	EdgeHold    = "hold"                // the blocker holds the key
	EdgeQueue   = "queue"               // the blocker is ahead in the key's queue
	EdgeOutside = "outside"             // a source reported the wait
	EdgeChild   = string(wire.ViaChild) // the blocker is the waiter's child
	EdgeCall    = string(wire.ViaCall)  // the blocker serves the waiter's call
	EdgeAwait   = string(wire.ViaAwait) // the blocker is work that the waiter started
	// EdgeStatement leads to the connection on which the waiter runs a statement.
	EdgeStatement = string(wire.ViaStatement)
)

// Edge says that Waiter cannot have Key because of Blocker. An edge to a child or
// for a declared wait has no Key and no Mode: Waiter waits for Blocker to end.
type Edge struct {
	Waiter    string        `json:"waiter"`
	Blocker   string        `json:"blocker"`
	Key       string        `json:"key"`
	Kind      string        `json:"kind"`
	Mode      string        `json:"mode"` // as asked for: a wire.Mode's name, or "outside"
	Waited    wire.Duration `json:"waited"`
	HeldMode  string        `json:"held_mode,omitempty"`
	Limit     uint32        `json:"limit,omitempty"`
	Count     uint32        `json:"count,omitempty"`
	Source    string        `json:"source,omitempty"`
	Borrowed  bool          `json:"borrowed,omitempty"` // the blocker's hold is
	What      string        `json:"what,omitempty"`     // as declared
	Uncertain bool          `json:"uncertain,omitempty"`
}
