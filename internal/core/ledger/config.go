package ledger

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

//go:generate go tool msgp -io=false -tests=false

// Config is the part of the state that every node acts on. Any Config was once
// committed, so nodes pass it to each other and keep the highest Version.
type Config struct {
	Version uint64
	Active  View  // the last view that became active; number 0 before the first
	Next    *View // a later view that is getting ready, with Active as its base

	LastOrigin wire.Origin
	Floor      int64 // every clock in Active starts at or above it
	Ceiling    int64 // no fence passes it

	// Grace, unless 0, stops all grants: sessions were lost in view GraceView,
	// and their clients may count on their holds for this long after it began.
	Grace     wire.Duration
	GraceView uint64
}

// View is a numbered set of nodes that grant locks together.
type View struct {
	Number  uint64
	Members []Member // longest serving first
	Reason  string
	Evicted []wire.NodeID // dropped from the view before, against their will
	Lost    []wire.NodeID // homes of the base view of which no copy is left
}

// Member is one process in a view.
type Member struct {
	ID   wire.NodeID
	Boot uint64 // a restarted process is not the member that its node was
	Name string

	Backups []wire.NodeID
	// Adopts lists the homes of the base view whose sessions live here now. A
	// member that goes on as before adopts itself.
	Adopts []wire.NodeID
	Origin wire.Origin // of the sessions that it opens

	// Set once the view is active.
	Origins []wire.Origin // of the sessions that it had then
	Bound   Bound
}

// Bound is the longest ttl that a home may have among its sessions.
type Bound struct {
	TTL wire.Duration
	Seq uint64 // counts the member's requests, so that a late one is ignored
}

// Latest returns Next if there is one, or else Active.
func (c *Config) Latest() *View {
	if c.Next != nil {
		return c.Next
	}
	return &c.Active
}

// Member returns the member on a node, or nil.
func (v *View) Member(id wire.NodeID) *Member {
	if i := slices.IndexFunc(v.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return &v.Members[i]
	}
	return nil
}

// Has reports whether this very process is a member.
func (v *View) Has(id wire.NodeID, boot uint64) bool {
	m := v.Member(id)
	return m != nil && m.Boot == boot
}

// Holders returns the nodes that keep a copy of m's journal, m first.
func (m *Member) Holders() []wire.NodeID { return append([]wire.NodeID{m.ID}, m.Backups...) }
