package wire

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Call Claim Hold SessionSpec Answer Await
//msgp:replace AwaitKind with:uint8
//msgp:limit arrays:10000 maps:64

// Op is what a Call does.
type Op uint8

// The operations on a session.
const (
	OpOpen Op = iota + 1
	OpRenew
	OpClose
	OpAcquire
	OpRelease
	OpAbort
	OpGet
	OpAwait
)

// Flags qualify a Call.
type Flags uint8

// The flags of a call.
const (
	// Brief leaves Info and Released out of the answer, and Holds too when the
	// call names one key.
	Brief Flags = 1 << iota
	// Force makes an abort free the session's holds at once.
	Force
	// CloseOnFailure closes the session that an acquire opened, unless the
	// acquire is granted.
	CloseOnFailure
	// Operator lets the call touch a session that another name opened. The
	// server sets it, whatever a client sent.
	Operator
	// Repeated tells that an earlier copy of a close may have taken effect, so
	// that finding the session gone is success.
	Repeated
	// Early lets a close get a Provisional answer before its real one.
	Early
)

// Call is one operation on a session. REST and the stream both produce calls,
// so each operation is written once.
type Call struct {
	ID uint64 // rises along a connection, from 1; the answer repeats it
	Op Op
	// Session is the session to act on. With Open, a zero Origin lets the node
	// choose the home; a call that gives the Origin too can be repeated.
	Session SessionID
	// Open opens the session first, unless it exists. OpOpen needs it, and
	// OpAcquire may have it. It fails as session_gone if the session has ended, or
	// the process that gave out the Origin has left the view. If a child's id has
	// an Origin other than that of its parent's home, it fails as session_gone too, and
	// the answer's Session has the Origin with which to draw a new id.
	Open *SessionSpec
	Seq  uint64 // 0 is unnumbered
	// Locks is what to acquire. In a release, each claim's Mode and Count are
	// what to keep of its key: None, Shared, or Permit with a Count.
	Locks  []Claim
	Wait   Duration // 0 tries
	Fence  Fence    // in a release, frees only the hold with this fence
	Flags  Flags
	Reason string // of an abort
	Owner  string // the name of the caller's token; the server sets it
	Await  *Await // of an OpAwait

	// Site is where in its code a session acquires or awaits; see CleanSite. Process
	// goes with Open. Its lines are the session's labels program, host and pid, unless
	// the session sets those itself.
	//
	// On the stream, a text that comes with a number from 1 to MaxTextNumber gets that
	// number, in place of any text that had it. From then on the number alone stands for
	// it, on that connection.
	Site          string
	SiteNumber    uint32
	Process       string
	ProcessNumber uint32
}

// Await declares that a session waits for the sessions that serve a call, or what
// it has or awaits of a database.
//
// It is a long poll, which succeeds when its Wait runs out, or as soon as the
// detector wants the wait confirmed. Either way, a caller that still waits sends
// it again, and that is the same wait. A Wait of 0 ends it, and so does a hang-up.
// It fails as deadlock when the session or an ancestor becomes a victim. It takes
// no part in Seq, and does not restart the lease.
type Await struct {
	Call string // what those sessions have as Serves
	// Uncertain tells that the session may not be waiting at all, so that the wait
	// can cost no victim.
	Uncertain bool
	What      string // for people, such as "POST billing/charge", or a pool's name

	// For the kinds other than AwaitCall, Call only tells one declaration from the next.
	Kind  AwaitKind
	Pool  string // an id that nobody can guess
	Limit uint32 // how many connections the pool may have
	// Connection is what sources know the connection by. They may leave out a slash
	// and what follows it.
	Connection string
}

// WhatAwait is the What of a wait for work in the session's own process.
const WhatAwait = "Await"

// Claim asks for one key.
type Claim struct {
	Key   string `json:"key"`
	Mode  Mode   `json:"mode"`
	Limit uint32 `json:"limit,omitempty"` // the size of the pool, for a permit
	Count uint32 `json:"count,omitempty"` // how many permits to hold in all
}

// Hold is a key that a session has.
type Hold struct {
	Key   string  `json:"key"`
	Mode  Mode    `json:"mode"`
	Fence Fence   `json:"fence"`
	Count uint32  `json:"count,omitempty"`
	Since Instant `json:"since"`
	// AlreadyHeld tells, in a grant, that the session had the key, as strongly,
	// before the call.
	AlreadyHeld bool `json:"already_held,omitempty"`
	// Borrowed tells that an ancestor of the session holds the key too.
	Borrowed bool `json:"borrowed,omitempty"`
	// Site is where it was asked for. A grant leaves that out.
	Site string `json:"site,omitempty"`
}

// SessionSpec is what a session is opened with.
type SessionSpec struct {
	Name              string
	TTL               Duration
	Priority          int64
	Labels            map[string]string
	ReleaseOnDeadlock bool
	StartedAt         Instant // 0 is now
	// Durable makes the session's holds outlive a loss of power, as those of
	// every session with a TTL over MaxShortTTL do.
	Durable bool
	// Parent, unless it is zero, is a session that waits for this one until it
	// closes. The child lives at its parent's home, has the priority and age of its
	// family's root, and is not blocked by its ancestors' holds.
	Parent SessionID
	// Serves is the id of the call that this session works for. It is a secret.
	Serves string
	// AtLeast keeps each key from everyone for this long after its grant, even if the
	// session releases it, closes or dies. Over MaxShortTTL, it makes the session durable.
	AtLeast Duration
	// AtMost, unless it is 0, ends the session this long after its first grant.
	AtMost Duration
}

// HasParent reports whether the session is opened as a child.
func (s *SessionSpec) HasParent() bool { return s.Parent != SessionID{} }

// IsDurable reports whether the session's holds must outlive a loss of power.
func (s *SessionSpec) IsDurable() bool { return s.Durable || max(s.TTL, s.AtLeast) > MaxShortTTL }

// Lease returns the length of the session's lease, which AtMost can make less than TTL.
func (s *SessionSpec) Lease() Duration {
	if s.AtMost > 0 {
		return min(s.TTL, s.AtMost)
	}
	return s.TTL
}

// OutlivesClient returns the longest that the session's keys stay held once its client is dead.
func (s *SessionSpec) OutlivesClient() Duration { return max(s.Lease(), s.AtLeast) }

// Answer ends a Call.
type Answer struct {
	ID      uint64
	Problem *Problem // nil on success
	Session SessionID
	Fence   Fence // the highest of Holds
	// The caller may count on its holds for Waited + TTL from when it sent the
	// call. Both are set on a busy answer too, and are 0 if the call did not
	// restart the lease.
	Waited   Duration
	TTL      Duration
	Holds    []Hold   // of an acquire, in the order asked
	Released []string // of a release
	Info     *Session // of an open, a renewal, an abort or a get
	// Provisional tells that the home has taken a close, and that no acquire from now
	// on finds its holds in the way. If the home fails before the call's real answer,
	// they may come back, so until then the call is to be repeated like any other.
	Provisional bool
}
