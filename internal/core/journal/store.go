package journal

import (
	"cmp"
	"maps"
	"slices"
)

// Store is the copies that one node keeps. The zero Store is empty.
type Store struct {
	copies map[CopyID]*Copy
}

// Apply makes one record's changes. A record for a copy that has been dropped
// does nothing. A copy that is to inherit from a missing one is dropped.
func (s *Store) Apply(record *Record) {
	if record.Kind == Begin {
		if s.copies == nil {
			s.copies = map[CopyID]*Copy{}
		}
		s.copies[record.Copy] = newCopy(record.Copy, record.Trust)
	}
	c := s.copies[record.Copy]
	switch {
	case c == nil:
	case record.Kind == Drop, record.Kind == Inherit && s.Copy(record.From) == nil:
		delete(s.copies, record.Copy)
	case record.Kind == Inherit:
		base := s.Copy(record.From)
		base.apply(record)
		c.inherit(base)
	default:
		c.apply(record)
	}
}

// Copy returns a complete copy, or nil.
func (s *Store) Copy(id CopyID) *Copy {
	if c := s.copies[id]; c != nil && c.complete {
		return c
	}
	return nil
}

// IDs returns the names of all copies, complete or not, in order.
func (s *Store) IDs() []CopyID {
	return slices.SortedFunc(maps.Keys(s.copies), func(a, b CopyID) int {
		return cmp.Or(cmp.Compare(a.View, b.View), cmp.Compare(a.Home, b.Home))
	})
}

// Summaries describes the complete copies, in order.
func (s *Store) Summaries() (summaries []Summary) {
	for _, id := range s.IDs() {
		if c := s.Copy(id); c != nil {
			summaries = append(summaries, Summary{id, c.batch, c.trust})
		}
	}
	return summaries
}

// Doubt trusts no copy more than this.
func (s *Store) Doubt(trust Trust) {
	for _, c := range s.copies {
		c.trust = max(c.trust, trust)
	}
}
