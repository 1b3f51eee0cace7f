package wire

//go:generate go tool msgp -io=false -tests=false

// MaxSourceWaits bounds one source's report.
const MaxSourceWaits = 10_000

// SourceReport is all that a system outside lockd is waiting for.
type SourceReport struct {
	Waits     []SourceWait `json:"waits"`
	CanCancel bool         `json:"can_cancel"`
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
}

// SourceOrders lists the waits that a source must end.
type SourceOrders struct {
	Cancel []string `json:"cancel"`
}
