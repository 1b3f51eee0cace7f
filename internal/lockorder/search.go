package lockorder

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Budgets for the search for cycles of more than two notes, in steps.
const (
	maxNoteSteps  = 8192
	maxBatchSteps = 100_000
	maxCycle      = 64
)

// search records the inversions that some notes are part of. Cycles of two come first,
// since a longer one that has their kinds would only tell of the same fault.
func (b *Book) search(news []*entry, now wire.Instant) {
	for _, e := range news {
		o := e.order()
		for _, back := range b.graph.notesOn(order{o.to, o.from}) {
			if cycle := []*entry{e, back}; canDeadlock(cycle) && b.findings.isNew(cycle) {
				b.report(cycle, now)
			}
		}
	}
	steps := maxBatchSteps
	// Pairs can be many, so they get only the steps that are left.
	for _, pairs := range []bool{false, true} {
		for _, e := range news {
			if e.isPair() != pairs || steps <= 0 || !b.mayBeInLongCycle(e) {
				continue
			}
			s := cycleSearch{findings: &b.findings, seen: map[*entry]bool{}}
			if cycle := s.from(e); cycle != nil {
				b.report(cycle, now)
			}
			steps -= s.steps
		}
	}
	if b.indexed != b.version() {
		b.reindex() // only guesses have changed, which close no cycle
	}
}

func (b *Book) report(cycle []*entry, now wire.Instant) {
	b.findings.add(b.blame(cycle), now)
	for _, e := range cycle {
		b.guesses.Learn(e.Held, e.Asked)
	}
}

func (b *Book) mayBeInLongCycle(e *entry) bool {
	sorted := e.exact() && b.graph.broken[e.kind] != anySorting
	return !sorted && e.edge.from.entered && !b.findings.excuses(e)
}

// canWaitFor reports whether a session of one note can wait for one of the next.
func canWaitFor(asker, holder *entry) bool {
	if !asker.Asked.Mode.QueuesBehind(holder.Held.Mode) { // both only read
		return false
	}
	return asker.exact() || holder.exact() || !gatedByID(&asker.Note, &holder.Note)
}

// canDeadlock reports whether sessions can be at all the notes of a cycle at once, each
// waiting for the next.
func canDeadlock(cycle []*entry) bool {
	sorted := anySorting
	for i, e := range cycle {
		sorted &= e.Sorted
		gated := slices.ContainsFunc(cycle[:i], func(other *entry) bool { return shareGate(&e.Note, &other.Note) })
		if gated || !canWaitFor(e, cycle[(i+1)%len(cycle)]) {
			return false
		}
	}
	// Keys that are all taken in sorted order are safe, whatever their kinds seem to be.
	return sorted == 0
}

// cycleSearch looks, breadth first, for the shortest new inversion through one note.
type cycleSearch struct {
	findings *findings
	paths    []path
	seen     map[*entry]bool
	steps    int
}

// path is some notes, each of which can wait for the next.
type path struct {
	last   *entry
	before int // the path that it extends, or -1
	length int
}

func (s *cycleSearch) from(start *entry) []*entry {
	s.paths = []path{{start, -1, 1}}
	for at := 0; at < len(s.paths) && s.paths[at].length < maxCycle; at++ {
		for _, out := range s.paths[at].last.edge.to.out {
			for _, next := range out.notes {
				s.steps++
				if s.steps > maxNoteSteps {
					return nil
				}
				if cycle := s.extend(at, next); cycle != nil {
					return cycle
				}
			}
		}
	}
	return nil
}

// extend puts a note after a path if it fits, and returns the new inversion that it closes.
func (s *cycleSearch) extend(at int, next *entry) []*entry {
	p := s.paths[at]
	if s.seen[next] || !canWaitFor(p.last, next) {
		return nil
	}
	for i := at; i >= 0; i = s.paths[i].before {
		s.steps++
		if on := s.paths[i].last; on.edge.to == next.edge.to || shareGate(&on.Note, &next.Note) {
			return nil
		}
	}
	if s.findings.excuses(next) {
		return nil
	}
	if next.edge.to != s.paths[0].last.edge.from {
		s.seen[next], s.paths = true, append(s.paths, path{next, at, p.length + 1})
		return nil
	}
	cycle := []*entry{next}
	for i := at; i >= 0; i = s.paths[i].before {
		cycle = append(cycle, s.paths[i].last)
	}
	slices.Reverse(cycle)
	s.steps += len(s.findings.all)
	if !canDeadlock(cycle) || !s.findings.isNew(cycle) {
		return nil
	}
	return cycle
}
