package waitgraph

import "github.com/lockd/lockd/api/wire"

// Overview is a cut as a dashboard shows it. Its size is bounded.
type Overview struct {
	Snapshot   string         `json:"snapshot"`
	Time       wire.Instant   `json:"time"`
	Waiting    int            `json:"waiting"`    // sessions and outside parties
	Deadlocked int            `json:"deadlocked"` // of those, how many are on a cycle
	Contended  int            `json:"contended"`  // keys, pools and outside resources with a waiter
	Keys       []ContendedKey `json:"keys"`       // most waiters first
	Blockers   []Blocker      `json:"blockers"`   // most waiters first
	Drawing    Drawing        `json:"graph"`
	// WaitingOutside is how many of Waiting wait in a source, and for no key.
	WaitingOutside int `json:"waiting_outside"`
}

// The kinds of Figure. The last four are also the kinds of ContendedKey.
const (
	KindSession     = "session" // a session, or a party that only a source knows
	KindCrowd       = "crowd"   // several sessions in the same position
	KindKey         = "key"
	KindPool        = "pool"
	KindConnections = "connections" // a program's own pool
	KindOutside     = "outside"     // a resource that a source reported
)

// ContendedKey is a key, pool or outside resource that is waited for.
type ContendedKey struct {
	Key     string        `json:"key"`
	Kind    string        `json:"kind"`
	Source  string        `json:"source,omitempty"`
	Holders int           `json:"holders"`
	Waiters int           `json:"waiters"`
	Waited  wire.Duration `json:"waited"`          // by the longest waiter
	Limit   uint32        `json:"limit,omitempty"` // of a pool
	Held    uint64        `json:"held,omitempty"`  // permits
}

// Blocker is a session that does not wait itself, and that others wait for.
type Blocker struct {
	Session string        `json:"session"`
	Name    string        `json:"name"`
	Node    string        `json:"node"`
	Outside bool          `json:"outside,omitempty"`
	Key     string        `json:"key"`     // of those that it or its caller holds, the one with most waiters
	Waiters int           `json:"waiters"` // directly, or through others
	Waited  wire.Duration `json:"waited"`  // by the longest of them
}

// Drawing is the wait-for graph, small enough to draw. Arrows lead from a
// waiter to what it waits for, and from there to each holder. Others lead from a
// session straight to its children and callees.
type Drawing struct {
	Figures []Figure `json:"nodes"`
	Arrows  []Arrow  `json:"edges"`
	Hidden  int      `json:"hidden"` // waiters that did not fit
}

// Figure is one shape of a Drawing. Its ID is the same in every cut.
type Figure struct {
	ID         string        `json:"id"`
	Kind       string        `json:"kind"`
	Label      string        `json:"label"`             // a name or key; of a crowd, its members' name with numbers masked
	Session    string        `json:"session,omitempty"` // an id or shared name
	Node       string        `json:"node,omitempty"`
	Source     string        `json:"source,omitempty"`
	Count      int           `json:"count,omitempty"`   // of a crowd
	Members    []Member      `json:"members,omitempty"` // some or all of a crowd
	Limit      uint32        `json:"limit,omitempty"`   // of a pool
	Held       uint64        `json:"held,omitempty"`    // permits of a pool
	Holders    int           `json:"holders,omitempty"` // of a resource, drawn or not
	Waiters    int           `json:"waiters,omitempty"` // likewise
	Waited     wire.Duration `json:"waited,omitempty"`
	Waiting    bool          `json:"waiting,omitempty"`
	Deadlocked bool          `json:"deadlocked,omitempty"`
	Outside    bool          `json:"outside,omitempty"` // only a source knows it
}

// Member is one party of a crowd.
type Member struct {
	Session string `json:"session"`
	Name    string `json:"name"`
}

// The kinds of Arrow.
const (
	ArrowWaits = "waits"   // from a session or crowd to a key, pool or outside resource
	ArrowHeld  = "held_by" // from one of those to a session or crowd
	// These lead from a session to a session or crowd, as the Edge of that kind does.
	ArrowChild     = EdgeChild
	ArrowCall      = EdgeCall
	ArrowAwait     = EdgeAwait
	ArrowStatement = EdgeStatement
)

// Arrow joins two figures. Its ID is the same in every cut.
type Arrow struct {
	ID         string `json:"id"`
	From       string `json:"from"`
	To         string `json:"to"`
	Kind       string `json:"kind"`
	Mode       string `json:"mode"`            // a wire.Mode's name, or "outside"; empty between sessions
	Count      uint32 `json:"count,omitempty"` // permits; of each member, if it joins a crowd
	Deadlocked bool   `json:"deadlocked,omitempty"`
	What       string `json:"what,omitempty"` // of a declared wait
	Uncertain  bool   `json:"uncertain,omitempty"`
}
