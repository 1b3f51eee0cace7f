package wire

//go:generate go tool msgp -io=false -tests=false

// Bounds of one source's report.
const (
	MaxSourceWaits    = 10_000 // with its aliases
	MaxBlindSpots     = 12     // in CannotSee
	MaxBlindSpotBytes = 400
)

// SourceReport is all that a system outside lockd is waiting for.
type SourceReport struct {
	Waits     []SourceWait  `json:"waits"`
	CanCancel bool          `json:"can_cancel"`
	Aliases   []SourceAlias `json:"aliases,omitempty"`
	// After is the Serial of the last answer that the source had before it began to
	// look, or 0. It tells a new report from a copy of an old one.
	After uint64 `json:"after,omitempty"`
	// System is what the source watches, such as "PostgreSQL 17.2".
	System string `json:"system,omitempty"`
	// CannotSee tells an operator of the waits that the source misses, and why.
	CannotSee []string `json:"cannot_see,omitempty"`
}

// SourceWait says that Waiter cannot go on until Blocker does. Both are session
// ids, or other names that sources share. A wait with several blockers is
// listed once for each, under one ID.
type SourceWait struct {
	ID        string  `json:"id"` // never used again for another wait
	Waiter    string  `json:"waiter"`
	Blocker   string  `json:"blocker"`
	Resource  string  `json:"resource"`
	Priority  int64   `json:"priority,omitempty"`
	StartedAt Instant `json:"started_at,omitempty"`
	// Progress changes whenever Blocker does something. A blocker that moves is in
	// no deadlock, whatever else waits under its name.
	Progress int64 `json:"progress,omitempty"`
	// Note is a sentence about Blocker, for the report of a wait that is stuck.
	Note string `json:"note,omitempty"`
	// These name the database connections of the two, for the sessions that declare them.
	WaiterConnection  string `json:"waiter_connection,omitempty"`
	BlockerConnection string `json:"blocker_connection,omitempty"`
}

// SourceAlias says that Alias means Name, in the waits of every source with the same owner.
type SourceAlias struct {
	Alias string `json:"alias"` // no session's id
	Name  string `json:"name"`
}

// SourceOrders lists the waits that a source must end.
type SourceOrders struct {
	Cancel []string `json:"cancel"`
	Serial uint64   `json:"serial"` // for the next report's After
}

// Source describes a system outside lockd, as of its last report.
type Source struct {
	Name       string  `json:"name"`
	System     string  `json:"system"`
	Owner      string  `json:"owner"`
	CanCancel  bool    `json:"can_cancel"`
	LastReport Instant `json:"last_report"`
	// Silent tells that it has stopped reporting, and that lockd has dropped its waits.
	Silent    bool     `json:"silent"`
	Waits     int      `json:"waits"`
	CannotSee []string `json:"cannot_see"`
}
