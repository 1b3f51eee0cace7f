package lockmgr

import (
	"iter"

	"github.com/lockd/lockd/api/wire"
)

// family links a session to its parent and its children. A session that has never
// had either has none.
type family struct {
	parent     *session
	inParent   entry[session]
	children   list[session] // oldest first
	childCount int
	// pools has the pools of which its descendants hold permits.
	pools map[*key]usedBelow
	// toReview tells that it is in table.toReview.
	toReview bool
}

func (s *session) parent() *session {
	if s.family == nil {
		return nil
	}
	return s.family.parent
}

func (s *session) childCount() int {
	if s.family == nil {
		return 0
	}
	return s.family.childCount
}

// depth returns how many ancestors s has.
func (s *session) depth() (depth int) {
	for a := s.parent(); a != nil; a = a.parent() {
		depth++
	}
	return depth
}

// isUnder reports whether s is top or one of its descendants.
func (s *session) isUnder(top *session) bool {
	for s != nil && s != top {
		s = s.parent()
	}
	return s != nil
}

// withDescendants yields s and its descendants, each before its own children. The
// loop must not open or close a session.
func (s *session) withDescendants() iter.Seq[*session] {
	return func(yield func(*session) bool) { s.walk(yield) }
}

func (s *session) walk(yield func(*session) bool) bool {
	more := yield(s)
	if s.family == nil {
		return more
	}
	for n := s.family.children.head; more && n != nil; n = n.next {
		more = n.item.walk(yield)
	}
	return more
}

// mayBeAwaited reports whether some session could be waiting for s.
func (s *session) mayBeAwaited() bool {
	hasCaller := s.parent() != nil || s.Serves != "" //plant:false empty-handed-child-triggers-no-round
	return s.holdCount > 0 || s.checkoutCount > 0 || hasCaller
}

// waitsForOthers reports whether s waits for other sessions, apart from its request.
func (s *session) waitsForOthers() bool { return s.childCount() > 0 || s.awaitCount > s.checkoutCount }

// families makes and dissolves the links between sessions.
type families struct {
	memory *memory
	table  *table
	// restored are the children that Restore has loaded, and that are not linked yet.
	restored []*session
}

var (
	errParentGone = wire.Problemf(wire.CodeSessionGone,
		"the parent session is closed, expired or unknown, and its locks are not held; stop the work that they guarded")
	errNotParentsOwner = wire.Problemf(wire.CodeForbidden,
		"another name opened the parent session; use that name's token, or an operator's")
	errTooDeep = limitProblem("depth",
		"a session can have at most %d ancestors; look for a call that nests without end", wire.MaxDepth)
	errTooManyChildren = limitProblem("children",
		"the parent has reached its limit of %d open children; close some", wire.MaxChildren)
)

// checkParent refuses a call that may not open a child of parent, which is nil if
// it does not exist.
func checkParent(parent *session, call *wire.Call) *wire.Problem {
	switch {
	case parent == nil || parent.lingers():
		return errParentGone
	case !parent.obeys(call):
		return errNotParentsOwner
	case parent.abort != nil: //plant:false aborted-session-gets-a-child
		return parent.whyAborted().problem(wire.CodeAborted)
	case parent.childCount() >= wire.MaxChildren:
		return errTooManyChildren
	case parent.depth() >= wire.MaxDepth:
		return errTooDeep
	}
	return nil
}

// link makes child, below which no permits are counted, a child of parent.
func (fs *families) link(child, parent *session) {
	own, above := fs.familyOf(child), fs.familyOf(parent)
	own.parent = parent
	above.children.pushBack(&own.inParent, child)
	above.childCount++
}

func (fs *families) familyOf(s *session) *family {
	if s.family == nil {
		s.family = new(family)
		fs.memory.used += familyBytes
	}
	return s.family
}

// dissolve takes s, which holds nothing, out of its family. Its children become
// roots, and each is passed to orphaned.
func (fs *families) dissolve(s *session, orphaned func(*session)) {
	fs.table.holdings.detachPermits(s)
	for child := range s.family.children.all() {
		unlink(child)
		fs.table.markForReview(child)
		orphaned(child)
	}
	if s.family.parent != nil {
		unlink(s)
	}
	fs.memory.used -= familyBytes
}

func unlink(child *session) {
	above := child.family.parent.family
	above.children.remove(&child.family.inParent)
	above.childCount--
	child.family.parent = nil
}

// linkRestored links the restored children to those of their parents that were
// restored too.
func (fs *families) linkRestored(find func(wire.SessionID) *session) {
	type permits struct {
		hold  *hold
		count uint32
	}
	var recount []permits
	for _, child := range fs.restored {
		for h := range child.holds.all() {
			if h.count > 0 {
				recount = append(recount, permits{h, h.count})
				fs.table.holdings.setPermits(h, 0)
			}
		}
	}
	for _, child := range fs.restored {
		parent := find(child.Parent)
		if parent != nil {
			fs.link(child, parent) //plant:skip restored-child-is-a-root
		}
	}
	for _, p := range recount {
		fs.table.holdings.setPermits(p.hold, p.count)
	}
	fs.restored = nil
}
