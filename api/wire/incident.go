package wire

import "slices"

//go:generate go tool msgp -io=false -tests=false

// Incident is one deadlock, and how it was broken.
type Incident struct {
	ID       string  `json:"id"` // a decimal number; later incidents have greater ones
	Time     Instant `json:"time"`
	Snapshot string  `json:"snapshot"`
	Victim   string  `json:"victim"` // empty if no wait in the cycle can be ended
	Reason   string  `json:"reason"` // why this victim
	Pattern  string  `json:"pattern"`
	Summary  string  `json:"summary"` // what happened, in a sentence
	Cause    string  `json:"cause"`   // the same for every incident of the pattern
	Cure     string  `json:"cure"`
	Cycle    []Step  `json:"cycle"`  // starts at the victim
	Length   int     `json:"length"` // of the cycle, even if Cycle was cut short
	// Final tells that every hold on the cycle belongs to one chain of callers, so
	// that a retry would close it again.
	Final bool `json:"final,omitempty"`
}

// Via is what a Step waits through, if not a key or an outside resource.
type Via string

// The waits without a key.
const (
	ViaChild Via = "child" // a parent waits for its child
	ViaCall  Via = "call"  // a caller waits for another service
	ViaAwait Via = "await" // a session waits for work that it started
	// ViaStatement is a session's wait for a connection on which it runs a statement.
	ViaStatement Via = "statement"
)

// HiddenKey is the Key of a Step whose key is outside the caller's Scope.
const HiddenKey = "(hidden)"

// HasOwner reports whether a session that a token's name opened is on a cycle.
func HasOwner(cycle []Step, owner string) bool {
	return slices.ContainsFunc(cycle, func(step Step) bool { return step.Owner == owner })
}

// Step is one wait of a cycle. Its Blocker is the next step's Session.
type Step struct {
	Session string   `json:"session"`
	Name    string   `json:"name"`
	Owner   string   `json:"owner,omitempty"`
	Node    string   `json:"node"`
	Key     string   `json:"key"`  // the key, pool or outside resource waited for
	Mode    string   `json:"mode"` // a Mode's name, "connection" or "outside"
	Blocker string   `json:"blocker"`
	Waited  Duration `json:"waited"`

	Limit  uint32 `json:"limit,omitempty"`
	Count  uint32 `json:"count,omitempty"`
	Source string `json:"source,omitempty"` // who reported a wait outside lockd
	// HeldMode and HeldFor tell how the blocker holds Key, and for how long it has.
	HeldMode string   `json:"held_mode,omitempty"`
	HeldFor  Duration `json:"held_for,omitempty"`
	// Of a pool, the blocker has HeldCount permits, and all its PoolHolders have PoolHeld.
	HeldCount   uint32 `json:"held_count,omitempty"`
	PoolHeld    uint64 `json:"pool_held,omitempty"`
	PoolHolders int    `json:"pool_holders,omitempty"`

	// Via is set for a wait for a child or a declared wait, whose Key is empty. What
	// and Uncertain are as declared.
	Via       Via    `json:"via,omitempty"`
	What      string `json:"what,omitempty"`
	Uncertain bool   `json:"uncertain,omitempty"`

	// Site is where the session waits, and HeldSite where the blocker took Key.
	Site     string            `json:"site,omitempty"`
	HeldSite string            `json:"held_site,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"` // the session's
}

// IncidentPage is one page of incidents, newest first. Next is empty on the last.
type IncidentPage struct {
	Deadlocks []*Incident `json:"deadlocks"`
	Next      string      `json:"next"`
}

// Pattern sums up the incidents of one shape.
type Pattern struct {
	Pattern   string  `json:"pattern"`
	Cause     string  `json:"cause"`
	Cure      string  `json:"cure"`
	Count     uint64  `json:"count"`
	FirstSeen Instant `json:"first_seen"`
	LastSeen  Instant `json:"last_seen"`
	Latest    string  `json:"latest"` // an incident's id
}

// StuckKind says why sessions are stuck.
type StuckKind string

// The kinds of Stuck.
const (
	StuckHolder    StuckKind = "holder"    // a long wait in which lockd sees no cycle
	StuckDeadlock  StuckKind = "deadlock"  // a cycle in which lockd can end no wait
	StuckSuspected StuckKind = "suspected" // a cycle that needs an uncertain wait
)

// Stuck tells of a long wait that lockd does not end, and names the session at its root.
type Stuck struct {
	Time    Instant  `json:"time"`
	Session string   `json:"session"`
	Name    string   `json:"name"`
	Owner   string   `json:"owner,omitempty"`
	Node    string   `json:"node"`
	Key     string   `json:"key"`
	Waiters int      `json:"waiters"`
	Waited  Duration `json:"waited"` // by the longest waiter
	Summary string   `json:"summary"`

	Kind      StuckKind `json:"kind,omitempty"`      // empty is StuckHolder
	Suspected bool      `json:"suspected,omitempty"` // Kind is StuckSuspected
	Keys      []string  `json:"keys,omitempty"`      // that are waited for
	Cycle     []Step    `json:"cycle,omitempty"`
	Cure      string    `json:"cure,omitempty"`

	Site   string            `json:"site,omitempty"`   // where a stuck holder took Key
	Labels map[string]string `json:"labels,omitempty"` // the session's
}

// HasOwner reports whether the holder, or a session on the cycle, was opened by a token's name.
func (s *Stuck) HasOwner(owner string) bool { return s.Owner == owner || HasOwner(s.Cycle, owner) }

// Event is one entry of the history: exactly one of Deadlock, Stuck and Inversion.
// Ids count up from 1, and are the same on every node.
type Event struct {
	ID        uint64
	Deadlock  *Incident
	Stuck     *Stuck
	Inversion *Inversion
}

// Data returns the one thing that an event tells of. It is nil if there is not just one.
func (e Event) Data() any {
	switch e {
	case Event{ID: e.ID}:
	case Event{ID: e.ID, Deadlock: e.Deadlock}:
		return e.Deadlock
	case Event{ID: e.ID, Stuck: e.Stuck}:
		return e.Stuck
	case Event{ID: e.ID, Inversion: e.Inversion}:
		return e.Inversion
	}
	return nil
}
