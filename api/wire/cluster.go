package wire

import (
	"cmp"
	"fmt"
	"time"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Ticket

// NodeID names a node for the life of its data directory. It is random, and
// never 0.
type NodeID uint32

func (id NodeID) String() string { return fmt.Sprintf("%08x", uint32(id)) }

// Ticket is a request's place in every queue: a Lamport time, with the node to
// break ties. A negative time is a place at the front.
type Ticket struct {
	Time int64  `json:"time"`
	Node NodeID `json:"node"`
	// Turn orders the requests to which a node has given one time.
	Turn uint32 `json:"turn,omitempty"`
}

// Compare orders tickets, earliest first.
func (t Ticket) Compare(other Ticket) int {
	return cmp.Or(cmp.Compare(t.Time, other.Time), cmp.Compare(t.Node, other.Node), cmp.Compare(t.Turn, other.Turn))
}

// Before reports whether t is earlier than other.
func (t Ticket) Before(other Ticket) bool {
	if t.Time != other.Time {
		return t.Time < other.Time
	}
	return t.Node < other.Node || t.Node == other.Node && t.Turn < other.Turn
}

// Cluster is what one node knows of the cluster.
type Cluster struct {
	View     uint64   `json:"view"`
	Active   bool     `json:"active"` // false while the view is changing or broken
	Detector string   `json:"detector"`
	Self     string   `json:"self"`
	Reason   string   `json:"reason,omitempty"`    // why the view last changed
	Grace    Duration `json:"grace,omitempty"`     // how much longer nothing is granted
	NotReady string   `json:"not_ready,omitempty"` // why this node cannot grant
	Nodes    []Node   `json:"nodes"`
	// TraceURL is the page of a trace, with {trace_id} in place of its id.
	TraceURL string `json:"trace_url,omitempty"`
}

// Node describes one node.
type Node struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	URL   string `json:"url"`
	State string `json:"state"` // active, joining, leaving or unreachable
	Voter bool   `json:"voter"`
}

// Stats are one node's gauges, and its counts since it started.
type Stats struct {
	Node     string `json:"node"`
	Sessions int    `json:"sessions"`
	Holds    int    `json:"holds"`
	Waiting  int    `json:"waiting"`

	Grants      uint64 `json:"grants"`
	TokenHits   uint64 `json:"token_hits"` // grants that needed no round
	Waits       uint64 `json:"waits"`      // requests that took a ticket
	Busy        uint64 `json:"busy"`
	Releases    uint64 `json:"releases"`
	Expiries    uint64 `json:"expiries"`
	Victims     uint64 `json:"victims"`
	Moves       uint64 `json:"moves"`
	Snapshots   uint64 `json:"snapshots"` // begun by this node
	ViewChanges uint64 `json:"view_changes"`

	WaitTimes   Histogram `json:"wait_times"`   // from request to grant
	DetectTimes Histogram `json:"detect_times"` // from a cycle's last wait to its victim's abort

	Owners []OwnerStats `json:"owners,omitempty"` // in order of name
}

// OwnerStats are one node's figures for the sessions that one token's name opened.
type OwnerStats struct {
	Owner    string `json:"owner"`
	Sessions int64  `json:"sessions"`
	Holds    int64  `json:"holds"`
	Waiting  int64  `json:"waiting"` // keys waited for
	Bytes    int64  `json:"bytes"`   // an estimate

	// MaxSessions and MaxHolds are its share of the whole cluster, or 0.
	MaxSessions int64 `json:"max_sessions,omitempty"`
	MaxHolds    int64 `json:"max_holds,omitempty"`

	Grants   uint64 `json:"grants"`
	Busy     uint64 `json:"busy"`
	Expiries uint64 `json:"expiries"`
	Victims  uint64 `json:"victims"`
	Refused  uint64 `json:"refused"` // for a full share, or a full node
}

// BucketBounds are the upper bounds of a Histogram's buckets, but for the last,
// which has none.
var BucketBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	time.Second, 5 * time.Second, 30 * time.Second,
}

// Histogram counts durations. The counts are not cumulative.
type Histogram struct {
	Counts [14]uint64 `json:"counts"`
	Sum    Duration   `json:"sum"`
}

// Observe counts one duration.
func (h *Histogram) Observe(d Duration) {
	bucket := 0
	for bucket < len(BucketBounds) && d.Std() > BucketBounds[bucket] {
		bucket++
	}
	h.Counts[bucket]++
	h.Sum += d
}
