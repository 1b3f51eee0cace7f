package election

import (
	"maps"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// progressBook remembers how far each other node has come.
//
// A node's term never falls, and it never drops an entry that it knows to be
// committed. So each of its processes starts with at least what any earlier one
// reported, unless the directory was put back to an older state in between.
type progressBook struct {
	mu      sync.Mutex
	reports map[wire.NodeID]report
	unsaved bool
}

type report struct {
	Process uint64 `json:"process,string"`
	peer.Progress
}

// isRolledBack reports whether a process started with less than its node had.
func (b *progressBook) isRolledBack(other peer.Hello) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	last, start := b.reports[other.From.ID], other.Status.Start
	return last.Process != other.Process && (start.Term < last.Term || start.Index < last.Index)
}

// note records a hello, and reports whether it had news.
func (b *progressBook) note(other peer.Hello) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	last, now := b.reports[other.From.ID], other.Status.Now
	next := report{other.Process, peer.Progress{Term: max(last.Term, now.Term), Index: max(last.Index, now.Index)}}
	b.reports[other.From.ID] = next
	b.unsaved = b.unsaved || next != last
	return next != last
}

// takeUnsaved drops the nodes that are not wanted. It returns the reports if
// they need saving, or else nil.
func (b *progressBook) takeUnsaved(wanted func(wire.NodeID) bool) map[wire.NodeID]report {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.unsaved {
		return nil
	}
	b.unsaved = false
	maps.DeleteFunc(b.reports, func(id wire.NodeID, _ report) bool { return !wanted(id) })
	return maps.Clone(b.reports)
}
