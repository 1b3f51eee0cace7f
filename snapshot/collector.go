package snapshot

// Collector gathers, at an initiator, the members' parts of its snapshots in
// one view. Dropping the collector abandons them all.
type Collector[R any] struct {
	members int
	parts   map[ID][]R
}

// NewCollector returns a collector for a view of so many members, the
// initiator included.
func NewCollector[R any](members int) *Collector[R] {
	return &Collector[R]{members: members, parts: map[ID][]R{}}
}

// Add takes one member's part, which each member sends once. With the last it
// returns them all, in the order of arrival, and forgets the snapshot.
func (c *Collector[R]) Add(id ID, part R) (all []R) {
	parts := append(c.parts[id], part)
	if len(parts) < c.members {
		c.parts[id] = parts
		return nil
	}
	delete(c.parts, id)
	return parts
}
