package waitgraph

import "github.com/lockd/lockd/api/wire"

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Party Wait Holding RequestRef

// Cut is one consistent global state: every member's report.
type Cut struct {
	ID      string       `json:"id"`
	View    uint64       `json:"view"`
	Time    wire.Instant `json:"time"`
	Reports []Report     `json:"nodes"`
}

// Report is what one node recorded at the cut. Its size is linear in the
// number of waiters and of the holders in their way.
type Report struct {
	Node     wire.NodeID  `json:"id"`
	Name     string       `json:"name"`
	Time     wire.Instant `json:"time"` // by this node's clock, like every Since below
	Clock    int64        `json:"clock"`
	Sessions int          `json:"sessions"`
	Holds    int          `json:"holds"`
	// Waits are the waiting requests of the node's own sessions. Tries are not
	// among them: a try ends without anyone's help.
	Waits []Wait `json:"waits"`
	// Holdings are its sessions' holds on keys that it knows someone waits for.
	Holdings []Holding `json:"holdings"`
	// Deferred are the other nodes' requests to which it owes a reply.
	Deferred []RequestRef `json:"deferred"`
	Sources  []Source     `json:"sources"`
	// Parties are those of its sessions that Plan.Describe asked about.
	Parties []Party `json:"parties,omitempty"`
	// InFlight are the messages that were on their way to this node.
	InFlight []InFlight `json:"in_flight"`
}

// Party is a session, with what decides its value.
type Party struct {
	Session   wire.SessionID `json:"session"`
	Name      string         `json:"name"`
	Priority  int64          `json:"priority"`
	StartedAt wire.Instant   `json:"started_at"`
}

// Wait is a session's waiting request.
type Wait struct {
	Party Party `json:"party"`
	// ID is the same for a repeated or returning poll, and names the wait in an
	// abort or a move. Request is new each time it joins the queue, and is how
	// other nodes know it. Both are unique on their node.
	ID      uint64       `json:"id"`
	Request uint64       `json:"request"`
	Ticket  wire.Ticket  `json:"ticket"`
	Claims  []wire.Claim `json:"claims"` // without those held strongly enough already
	Since   wire.Instant `json:"since"`
}

// Holding is a hold on a contended key.
type Holding struct {
	Party Party     `json:"party"`
	Hold  wire.Hold `json:"hold"`
}

// RequestRef names a request by its home and its Wait.Request.
type RequestRef struct {
	Node    wire.NodeID `json:"node"`
	Request uint64      `json:"request"`
}

// Source is the latest report of a system outside lockd. It lies outside the cut.
type Source struct {
	Name      string `json:"name"`
	CanCancel bool   `json:"can_cancel"`
	// Serial rises by one with each report that arrives, and a source that was
	// forgotten comes back with a greater one.
	Serial uint64 `json:"serial"`
	// Waits leaves out those that the source has been told to cancel.
	Waits []OutsideWait `json:"waits"`
}

// OutsideWait is a wait that has been in every report of its source, with this
// waiter and blocker, from the one numbered First.
type OutsideWait struct {
	Wait  wire.SourceWait `json:"wait"`
	First uint64          `json:"first"`
	Since wire.Instant    `json:"since"`
}

// InFlight is a lock message that was sent before the cut and arrived after it.
type InFlight struct {
	From    wire.NodeID  `json:"from"`
	Kind    string       `json:"kind"`
	Request uint64       `json:"request"`
	Claims  []wire.Claim `json:"claims,omitempty"`
}
