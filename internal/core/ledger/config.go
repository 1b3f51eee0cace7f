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
	Next    *View // a later view that is getting ready; Active is its base view

	LastOrigin wire.Origin
	Floor      int64 // every clock in Active starts at or above it
	Ceiling    int64 // no fence passes it

	// Grace, unless 0, stops all grants. Since view GraceView, there may be clients
	// with holds that no node knows of, and they may count on them for this long yet.
	Grace     wire.Duration
	GraceView uint64
	// Founding tells that the grace period is that of a new cluster.
	Founding bool
}

// View is a numbered set of nodes that grant locks together.
type View struct {
	Number  uint64
	Members []Member // longest serving first
	Reason  string
	Evicted []wire.NodeID // dropped from the view before, against their will

	// Lost are the homes of the base view whose short sessions are gone: there is
	// no copy of them, or none that can be trusted. They cost a grace period, less
	// the time for which they are already known to have renewed nothing.
	Lost   []wire.NodeID
	Waited wire.Duration
	// Restored are the homes whose best copy may come from a restored directory.
	Restored []wire.NodeID
	// FoundingGrace is the grace period with which a first view begins.
	FoundingGrace wire.Duration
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

// Bound is the longest ttl that a home may have among its sessions, leaving out
// those over wire.MaxShortTTL.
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
