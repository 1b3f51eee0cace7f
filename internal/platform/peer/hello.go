package peer

import (
	"net/netip"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
)

// Hello is what each end of a connection says of itself, the caller first. A
// field that the reader does not know is ignored.
type Hello struct {
	Versions versions        `json:"versions"`
	From     Contact         `json:"from"`
	Cluster  datadir.Cluster `json:"cluster"`
	// Process is drawn at each start, so two with one node id can be told apart.
	Process uint64        `json:"process"`
	Uptime  time.Duration `json:"uptime"`
	Status  Status        `json:"status"`

	// The caller says what it wants, and whom it expects at the address that it dialled.
	Kind   Kind           `json:"kind,omitempty"`
	To     wire.NodeID    `json:"to,omitempty"` // 0 is whoever answers
	ToName string         `json:"to_name,omitempty"`
	ToAddr netip.AddrPort `json:"to_addr,omitzero"`

	// Verdict is the answer's reason for turning the caller away.
	Verdict Verdict `json:"verdict,omitempty"`
}

// Status is how a node stands in its cluster, as it tells one other node.
type Status struct {
	// Cleared is false while the node's directory is in doubt. The port then
	// carries nothing but handshakes for it.
	Cleared    bool `json:"cleared,omitempty"`
	RolledBack bool `json:"rolled_back,omitempty"`
	// Start is what the directory had when the process started, and Now what it
	// is sure to keep.
	Start Progress `json:"start"`
	Now   Progress `json:"now"`

	// CountsYou means that the other node is in the sender's Raft configuration.
	CountsYou bool `json:"counts_you,omitempty"`
	// WorksWithoutYou means that the sender has a leader, and reaches a majority
	// of the voters that leaves out the other node.
	WorksWithoutYou bool `json:"works_without_you,omitempty"`
}

// Progress is how far a node has come in Raft.
type Progress struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Verdict is why a node is turned away. It counts only in the answer to that
// node's own call, so nobody can end a node by calling it.
type Verdict string

// The verdicts.
const (
	Removed    Verdict = "removed"     // it was taken out of the cluster
	Replaced   Verdict = "replaced"    // its cluster was recovered as another
	Copy       Verdict = "copy"        // another process is running with its id
	RolledBack Verdict = "rolled-back" // its directory is older than the node was
)

func (v Verdict) Error() string { return "a node was turned away: " + string(v) }

// Guard decides which processes may take part in the cluster. Its methods are
// called during handshakes, from any goroutine, once the secret has been checked.
type Guard interface {
	// Status returns what to tell another node, which is 0 if not yet known.
	Status(other wire.NodeID) Status
	// Judge returns a verdict on a node of this cluster, or "".
	Judge(other Hello) Verdict
	// TurnedAway is given each answer that has a verdict on this node.
	TurnedAway(answer Hello)
	// Claimed is given a call from another cluster, which has a member with this
	// node's name and address.
	Claimed(caller Hello)
}
