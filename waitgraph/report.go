package waitgraph

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/lockd/lockd/api/wire"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Party Wait Holding RequestRef Await ConnectionUse
//msgp:replace wire.AwaitKind with:uint8

// Cut is one consistent global state: every member's report.
type Cut struct {
	ID      string       `json:"id"`
	View    uint64       `json:"view"`
	Time    wire.Instant `json:"time"`
	Reports []Report     `json:"nodes"`
}

// Report is what one node recorded at the cut. Its size is linear in the
// number of waiters, of the holders in their way, and of their families.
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
	// Borrowed holds are among them, each with its own mode and full count.
	Holdings []Holding `json:"holdings"`
	// Deferred are the other nodes' requests to which it owes a reply.
	Deferred []RequestRef `json:"deferred"`
	Sources  []Source     `json:"sources"`
	// Parties are those of its sessions that Plan.Describe asked about, and the
	// relatives of the sessions in the report: every ancestor of any of them, and
	// every open descendant of one with a checkout, in Holdings or in Plan.Describe.
	// A session that is
	// described elsewhere in the report may be left out, or repeated.
	Parties []Party `json:"parties,omitempty"`
	// InFlight are the messages that were on their way to this node.
	InFlight []InFlight `json:"in_flight"`
	// Awaits are all the waits that its sessions have declared, even those between
	// two polls. An aborted session has only checkouts.
	Awaits []Await `json:"awaits,omitempty"`
}

// Party is a session, with what decides its value. A child has its root's
// Priority and StartedAt.
type Party struct {
	Session   wire.SessionID `json:"session"`
	Name      string         `json:"name"`
	Priority  int64          `json:"priority"`
	StartedAt wire.Instant   `json:"started_at"`
	// Parent is zero for a root, which a child becomes when its parent ends.
	Parent wire.SessionID `json:"parent,omitzero"`
	// Serves is HashCall of the call that the session serves, or zero.
	Serves CallHash `json:"serves,omitempty"`
	// Lingers tells that it only keeps keys until their at_least is over.
	Lingers bool   `json:"lingers,omitempty"`
	Owner   string `json:"owner,omitempty"` // the name of the token that opened it
	// Labels are those that the session set itself, and Process is as in wire.Call.
	Labels  map[string]string `json:"labels,omitempty"`
	Process string            `json:"process,omitempty"`
	// Aborted tells that it is on its last lease.
	Aborted bool `json:"aborted,omitempty"`
}

// CallHash stands for a call's id, which is a secret.
type CallHash string

// HashCall returns the hash of a call's id, which is empty for no call. A home
// works it out once for each session and each declared wait.
func HashCall(id string) CallHash {
	if id == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(id))
	return CallHash(hex.EncodeToString(sum[:16]))
}

// Await is a session's declared wait for all the sessions that serve a call.
// Only its client knows that it is still going on, so it lies outside the cut.
type Await struct {
	Party Party `json:"party"`
	// ID comes from the same series as Wait.ID. It stays the same while the client
	// keeps sending the wait, and is never used again once the wait has ended.
	ID        uint64       `json:"id"`
	Call      CallHash     `json:"call"`
	What      string       `json:"what"`
	Uncertain bool         `json:"uncertain,omitempty"`
	Since     wire.Instant `json:"since"`
	// Affirmed is the Stamp of the latest Confirmation that the client has met, or 0.
	Affirmed uint64 `json:"affirmed,omitempty"`
	Site     string `json:"site,omitempty"`
	// Use is set if it tells of a database connection, and not of a call.
	Use *ConnectionUse `json:"use,omitempty"`
}

// ConnectionUse has the fields of a wire.Await that tell of a database connection.
type ConnectionUse struct {
	Kind       wire.AwaitKind `json:"kind"`
	Pool       CallHash       `json:"pool,omitempty"`
	Limit      uint32         `json:"limit,omitempty"`
	Connection string         `json:"connection,omitempty"`
}

// UseOf returns nil for a wait for a call.
func UseOf(declared *wire.Await) *ConnectionUse {
	if declared.Kind == wire.AwaitCall {
		return nil
	}
	return &ConnectionUse{declared.Kind, HashCall(declared.Pool), declared.Limit, declared.Connection}
}

func (a *Await) kind() wire.AwaitKind {
	if a.Use == nil {
		return wire.AwaitCall
	}
	return a.Use.Kind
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
	// Borrows lists the keys among Claims in whose queues the request has no place,
	// because an ancestor's hold covers the claim. There it waits only for holders,
	// and no request waits for it.
	Borrows []string `json:"borrows,omitempty"`
	Site    string   `json:"site,omitempty"`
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
	// Owner is the name of its token, or "" on a node without tokens. Victims are the
	// other names whose sessions it may make victims.
	Owner   string   `json:"owner,omitempty"`
	Victims []string `json:"victims,omitempty"`
	// Serial is that of the latest answer to the source. It only rises, even for a
	// source that was forgotten and comes back.
	Serial uint64 `json:"serial"`
	// After is a serial that had been given out before Waits were observed.
	After uint64 `json:"after"`
	// Waits leaves out those that the source has been told to cancel.
	Waits   []OutsideWait  `json:"waits"`
	Aliases []OutsideAlias `json:"aliases,omitempty"`
}

// OutsideAlias is an alias that has been in every report of its source from the one
// numbered First.
type OutsideAlias struct {
	Given wire.SourceAlias `json:"given"`
	First uint64           `json:"first"`
}

// OutsideWait is a wait that has been in every report of its source, with this
// waiter, blocker and progress, from the one numbered First.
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
