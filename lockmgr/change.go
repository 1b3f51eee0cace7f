package lockmgr

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Change Hold Profile Terms Text Span

// ChangeKind tells the changes of the journal apart. The numbers are stored.
type ChangeKind uint8

// The changes. Each sets something outright, so applying it twice is harmless.
const (
	Opened   ChangeKind = 1 // with Profile
	Held     ChangeKind = 2 // Hold is new, or replaces the one on its key
	Released ChangeKind = 3 // Hold has only its Key
	Aborted  ChangeKind = 4 // with Abort
	Numbered ChangeKind = 5 // only Seq changed
	Closed   ChangeKind = 6 // its holds go with it
	Emptied  ChangeKind = 7 // all its holds were freed
	Orphaned ChangeKind = 8 // its parent has ended
	Revised  ChangeKind = 9 // Profile replaces the one that it had

	// These are of no session.
	TextAdded   ChangeKind = 16 // with Text
	TextDropped ChangeKind = 17 // Text has only its ID
)

// Change is one change of a session or its holds, which are all the state that
// cannot be rebuilt.
type Change struct {
	Kind    ChangeKind
	Session wire.SessionID
	Seq     uint64 // the session's latest
	Hold    Hold
	Profile *Profile
	Abort   *Abort
	Text    *Text
}

// Text is a site or a process, which other changes give by its ID.
type Text struct {
	ID    TextID
	Value string
}

// TextID is a hash of a text, or 0 for none.
type TextID uint64

// Hold is a session's lock on one key.
type Hold struct {
	Key   string
	Mode  wire.Mode
	Fence wire.Fence
	Count uint32 // of permits
	Since wire.Instant
	// Granted is the fence that it was granted with, or 0 if that is still Fence.
	Granted wire.Fence
	Call    uint64 // the identity of the call that it was granted to, or 0
	Site    TextID
}

// Profile is what a session was opened with. It is shared, so it is replaced and never changed.
type Profile struct {
	Terms
	Owner   string
	Durable bool           // a record may lack it, so read it through IsDurable
	Parent  wire.SessionID // that it was opened with; a copy clears it on Orphaned
	Serves  waitgraph.CallHash
	Process TextID
	Span    *Span // nil for most sessions
}

// Span bounds how long a session's keys are held. See linger.go and atmost.go.
type Span struct {
	AtLeast, AtMost wire.Duration
	EndsAt          wire.Instant   // AtMost after the first grant, or 0
	LeftBy          wire.SessionID // zero unless the session only lingers
}

// Terms is what a client chose when it opened a session.
type Terms struct {
	Name              string
	TTL               wire.Duration
	Priority          int64
	Labels            map[string]string
	ReleaseOnDeadlock bool
	StartedAt         wire.Instant
}

// IsDurable reports whether the session must outlive a loss of power.
func (p *Profile) IsDurable() bool { return p.Durable || p.TTL > wire.MaxShortTTL }

// OutlivesClient returns the longest that the session's keys stay held once its client is dead.
func (p *Profile) OutlivesClient() wire.Duration { return max(p.TTL, p.span().AtLeast) }

func (p *Profile) span() Span {
	if p.Span == nil {
		return Span{}
	}
	return *p.Span
}

// newProfile takes a nil parent for a root.
func newProfile(spec *wire.SessionSpec, owner string, parent *session, now wire.Instant) *Profile {
	p := &Profile{
		Terms: Terms{
			Name: spec.Name, TTL: spec.Lease(), Priority: spec.Priority, Labels: spec.Labels,
			ReleaseOnDeadlock: spec.ReleaseOnDeadlock, StartedAt: cmp.Or(spec.StartedAt, now),
		},
		Owner:   owner,
		Durable: spec.IsDurable(),
		Parent:  spec.Parent, Serves: waitgraph.HashCall(spec.Serves),
	}
	if spec.AtLeast > 0 || spec.AtMost > 0 {
		p.Span = &Span{AtLeast: spec.AtLeast, AtMost: spec.AtMost}
	}
	if parent != nil {
		p.Priority, p.StartedAt = parent.Priority, parent.StartedAt
	}
	return p
}

// Abort is why a session was aborted.
type Abort struct {
	Reason   string
	Incident *wire.Incident // nil if an operator did it
	// Freed is the reason of an operator who freed its locks later, if one was given.
	Freed string `msg:",omitempty"`
}
