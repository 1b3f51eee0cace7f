package wire

//go:generate go tool msgp -io=false -tests=false

// State is what a session is doing.
type State string

// The states of a session.
const (
	Active  State = "active"
	Waiting State = "waiting"
	Aborted State = "aborted"
	// Lingering is a session that the node has made to keep what another gave up
	// before its AtLeast was over. It has no client, and waits for nothing.
	Lingering State = "lingering"
)

// Limits of listings.
const (
	DefaultPageSize = 100
	MaxPageSize     = 10_000
	// MaxPageBytes ends a page early: the entry that takes the sum of their
	// Msgsize to this is the last.
	MaxPageBytes   = 2 << 20
	MaxListedLocks = 1000 // of one session; LockCount has the full number
	MaxListedWaits = 100  // of one session's declared waits
)

// Session describes a session.
type Session struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	TTL        Duration          `json:"ttl"`
	Durable    bool              `json:"durable"` // its holds outlive a loss of power
	Priority   int64             `json:"priority"`
	Labels     map[string]string `json:"labels"`
	OnDeadlock string            `json:"on_deadlock"`
	StartedAt  Instant           `json:"started_at"`
	Owner      string            `json:"owner,omitempty"`
	Node       string            `json:"node"`
	State      State             `json:"state"`
	Locks      []Hold            `json:"locks"` // oldest first
	LockCount  int               `json:"lock_count"`
	WaitingFor []Claim           `json:"waiting_for"`
	Waited     Duration          `json:"waited,omitempty"`
	ValidForMS int64             `json:"valid_for_ms"`
	Reason     string            `json:"reason,omitempty"`   // why it was aborted
	Incident   string            `json:"incident,omitempty"` // the deadlock that it lost
	// FreedBecause is the reason of an operator who freed its locks after it was aborted.
	FreedBecause string `json:"freed_because,omitempty"`

	Parent   string `json:"parent,omitempty"`   // empty once the parent has ended
	Children int    `json:"children,omitempty"` // how many are open
	// Serves tells that it works for a call. The call's id is a secret.
	Serves bool           `json:"serves,omitempty"`
	Awaits []DeclaredWait `json:"awaits,omitempty"` // oldest first
	// Connections is how many checkouts it has declared.
	Connections int `json:"connections,omitempty"`

	WaitingSite string `json:"waiting_site,omitempty"` // where it asked for WaitingFor

	AtLeast Duration `json:"at_least,omitempty"`
	AtMost  Duration `json:"at_most,omitempty"`
	LeftBy  string   `json:"left_by,omitempty"` // the session whose keys a lingering one keeps
}

// DeclaredWait describes an Await that is going on.
type DeclaredWait struct {
	What    string  `json:"what"`
	Certain bool    `json:"certain"`
	Since   Instant `json:"since"`
	Site    string  `json:"site,omitempty"`
}

// SessionQuery selects a page of sessions, in order of id.
type SessionQuery struct {
	State  State
	Name   string    // the whole name
	Labels []string  // each "name" or "name=value"; all must match
	Search string    // part of the name or of the id, in any letter case
	Limit  int       // 1 to MaxPageSize
	Cursor string    // Next of the page before
	Parent SessionID // only its children, unless it is zero
	Owner  string    // the name of the token that opened it

	// The rest is for a node's own use. Filled is the bytes of the page so far.
	Scope  Scope
	Filled int `msg:"-"`
}

// SessionPage is one page of sessions. Next is empty on the last.
type SessionPage struct {
	Sessions []Session `json:"sessions"`
	Next     string    `json:"next"`
}

// Lock describes a key that is held or waited for.
type Lock struct {
	Key     string   `json:"key"`
	Holders []Holder `json:"holders"`
	Waiters []Waiter `json:"waiters"` // in queue order
}

// Holder is a session that has a key.
type Holder struct {
	Session string  `json:"session"`
	Name    string  `json:"name"`
	Owner   string  `json:"owner,omitempty"`
	Mode    Mode    `json:"mode"`
	Fence   Fence   `json:"fence"`
	Count   uint32  `json:"count,omitempty"`
	Since   Instant `json:"since"`
	// Borrowed tells that an ancestor of the session holds the key too.
	Borrowed bool `json:"borrowed,omitempty"`
	// LingersUntil is when the key is free, if only an AtLeast still keeps it.
	LingersUntil Instant `json:"lingers_until,omitempty"`

	Key    string            `json:"key,omitempty"` // set only among a problem's Holders
	Site   string            `json:"site,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Waiter is a session that waits for a key.
type Waiter struct {
	Session string  `json:"session"`
	Name    string  `json:"name"`
	Owner   string  `json:"owner,omitempty"`
	Mode    Mode    `json:"mode"`
	Limit   uint32  `json:"limit,omitempty"`
	Count   uint32  `json:"count,omitempty"`
	Since   Instant `json:"since"`
	Ticket  Ticket  `json:"-"`

	Site   string            `json:"site,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

// LockQuery selects a page of locks, in byte order of key.
type LockQuery struct {
	Key       string
	Prefix    string
	Contended bool   // only keys with a waiter
	Limit     int    // 1 to MaxPageSize
	After     string // Next of the page before
	Owner     string // only keys that a session of this token's name holds or waits for

	// The rest is for a node's own use. Filled is the bytes of the page so far.
	Scope  Scope
	Filled int `msg:"-"`
	// Blocker, unless it is zero, narrows Contended to the keys that this session holds.
	Blocker SessionID
}

// LockPage is one page of locks. Next is empty on the last. Between nodes it
// is the page's last key; REST makes it opaque.
type LockPage struct {
	Locks []Lock `json:"locks"`
	Next  string `json:"next"`
}
