package sim

import (
	"iter"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
)

// kin is a session's place in its family, as the clients know it.
type kin struct {
	parent   *Session // that it was opened with, or nil
	children []*Session
	gone     time.Duration // when its client was told that it had ended
	// redirected is the origin of its parent's home, if it was refused for having another.
	redirected wire.Origin
	sentenced  bool // a verdict on it, or on an ancestor, is on its way
}

// childOf makes a session that is not yet open a child of one that is.
func (s *Session) childOf(parent *Session) {
	s.parent, s.spec.Parent, s.id.Origin = parent, parent.id, parent.id.Origin
	parent.children = append(parent.children, s)
	s.c.watch.layered = true
	if parent.sentenced {
		s.sentence()
	}
}

func (s *Session) root() *Session {
	for s.parent != nil {
		s = s.parent
	}
	return s
}

// ancestors yields those that may still have been its ancestors at some time.
func (s *Session) ancestors(at time.Duration) iter.Seq[*Session] {
	return func(yield func(*Session) bool) {
		for p := s.parent; p != nil && (p.gone >= at || p.rolledBack) && yield(p); {
			p = p.parent
		}
	}
}

func (s *Session) lineage(at time.Duration) (names check.Lineage) {
	for p := range s.ancestors(at) {
		names = append(names, p.spec.Name)
	}
	return names
}

// within reports whether s is the session with that id, or was opened below it.
func (s *Session) within(id wire.SessionID) bool {
	return s != nil && (s.id.Nonce == id.Nonce || s.parent.within(id))
}

// mayBorrow reports whether an ancestor may have held a key at any time since one.
func (s *Session) mayBorrow(key string, since time.Duration) bool {
	for p := range s.ancestors(since) {
		if p.key(key).mayHoldUntil > since || p.rolledBack {
			return true
		}
	}
	return false
}

// sentence notes that the session and its descendants may become victims at any moment.
func (s *Session) sentence() {
	s.sentenced = true
	if s.spec.ReleaseOnDeadlock {
		s.forfeit(s.c.Now())
	}
	for _, child := range s.children {
		child.sentence()
	}
}
