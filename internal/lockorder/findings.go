package lockorder

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// Limits of the inversions, for the open ones and again for the dismissed. At the first,
// no more are found until one is dismissed. At the second, the oldest is forgotten.
const (
	MaxInversions     = 256
	maxInversionBytes = 2 << 20
)

// idPrefix comes before an inversion's number, so that it cannot pass for an incident's.
const idPrefix = "i"

// ParseID returns the number in an inversion's id, or 0. The number alone will do too.
func ParseID(id string) uint64 {
	number, _ := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(id)), idPrefix), 10, 64)
	return number
}

// findings is the inversions that the Book knows of.
type findings struct {
	all    []*indexedFinding // oldest first
	lastID uint64
	// excused is the code that makes no further inversion. It was dismissed, or it takes
	// keys of one kind in no one order, and has been reported for that.
	excused map[habit]bool
}

type indexedFinding struct {
	finding
	cycle []*entry
}

func (f *finding) dismissed() bool { return len(f.Muted) > 0 }

func withinOneKind(cycle []*entry) bool {
	return !slices.ContainsFunc(cycle, func(e *entry) bool { return !e.seemsOneKind() })
}

func (fs *findings) excuses(e *entry) bool { return fs.excused[e.habit()] }

// isNew reports whether a cycle tells of a fault that no inversion does. One that was
// dismissed comes back if other code takes the same order.
func (fs *findings) isNew(cycle []*entry) bool {
	offCycle := func(e *entry) bool {
		return !slices.ContainsFunc(cycle, func(on *entry) bool { return on.order().from == e.order().from || on.habit() == e.habit() })
	}
	return !slices.ContainsFunc(cycle, fs.excuses) && !slices.ContainsFunc(fs.all, func(f *indexedFinding) bool {
		return (!f.dismissed() || len(f.cycle) < len(cycle)) && !slices.ContainsFunc(f.cycle, offCycle)
	})
}

// isFull reports whether there is no room for another that is dismissed, or that is open.
func (fs *findings) isFull(dismissed bool) bool {
	count, bytes := 0, 0
	for _, f := range fs.all {
		if f.dismissed() == dismissed {
			count, bytes = count+1, bytes+f.Msgsize()
		}
	}
	return count >= MaxInversions || bytes >= maxInversionBytes
}

func (fs *findings) add(cycle []*entry, now wire.Instant) {
	if fs.isFull(false) {
		return
	}
	fs.lastID++
	f := &indexedFinding{finding: finding{ID: fs.lastID, Time: now}}
	for _, e := range cycle {
		f.Cycle, f.cycle = append(f.Cycle, e.Note), append(f.cycle, new(*e))
	}
	fs.keep(f)
}

func (fs *findings) keep(f *indexedFinding) {
	fs.all = append(fs.all, f)
	if !f.dismissed() && withinOneKind(f.cycle) {
		fs.excuse(f.cycle[len(f.cycle)-1])
	}
}

func (fs *findings) excuse(e *entry) {
	if fs.excused == nil {
		fs.excused = map[habit]bool{}
	}
	fs.excused[e.habit()] = true
}

// reindex works out all kinds again, and drops the inversions that turn out to repeat others.
func (fs *findings) reindex(newEntry func(Note) *entry) {
	all := fs.all
	fs.all, fs.excused = nil, nil
	for _, f := range all {
		f.cycle = nil
		for _, note := range f.Cycle {
			f.cycle = append(f.cycle, newEntry(note))
		}
		if f.dismissed() || fs.isNew(f.cycle) {
			fs.keep(f)
		}
		for _, note := range f.Muted {
			fs.excuse(newEntry(note))
		}
	}
}

func (fs *findings) open(id uint64) *indexedFinding {
	i := slices.IndexFunc(fs.all, func(f *indexedFinding) bool { return f.ID == id && !f.dismissed() })
	if i < 0 {
		return nil
	}
	return fs.all[i]
}

// dismiss mutes the code that departs from an inversion's order.
func (b *Book) dismiss(id uint64, now wire.Instant) {
	fs := &b.findings
	f := fs.open(id)
	if f == nil {
		return
	}
	for fs.isFull(true) {
		oldest := slices.IndexFunc(fs.all, func(f *indexedFinding) bool { return f.dismissed() })
		fs.all = slices.Delete(fs.all, oldest, oldest+1)
	}
	cycle := b.current(f)
	last := len(cycle) - 1
	f.Muted = []Note{cycle[last].Note}
	for _, e := range b.standIns(cycle, last) {
		f.Muted = append(f.Muted, e.Note)
	}
	fs.reindex(b.newEntry)
	b.search(b.notes, now) // for what it hid, or what there was no room for
}

// current returns the cycle of an inversion with the latest notes from the same code,
// ending with the one that departs.
func (b *Book) current(f *indexedFinding) []*entry {
	cycle := slices.Clone(f.cycle)
	for i := range cycle {
		for _, e := range b.standIns(cycle, i) {
			if e.code.Place == cycle[i].code.Place && e.Last >= cycle[i].Last {
				cycle[i] = e
			}
		}
	}
	if withinOneKind(cycle) {
		return cycle
	}
	return b.blame(cycle)
}

// standIns returns the notes that could be at one position of a cycle.
func (b *Book) standIns(cycle []*entry, i int) (notes []*entry) {
	trial := slices.Clone(cycle)
	for _, e := range b.graph.notesOn(cycle[i].order()) {
		trial[i] = e
		if canDeadlock(trial) && !b.excusedBeside(e, cycle[i]) {
			notes = append(notes, e)
		}
	}
	return notes
}

// Inversions returns those that have not been dismissed, newest first.
func (b *Book) Inversions() []wire.Inversion {
	inversions := []wire.Inversion{}
	for _, f := range slices.Backward(b.findings.all) {
		if !f.dismissed() {
			inversions = append(inversions, b.describe(f))
		}
	}
	return inversions
}

// Open returns the numbers of the inversions that have not been dismissed, oldest first.
func (b *Book) Open() (ids []uint64) {
	for _, f := range b.findings.all {
		if !f.dismissed() {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// Inversion returns an open inversion, or nil.
func (b *Book) Inversion(id uint64) *wire.Inversion {
	if f := b.findings.open(id); f != nil {
		return new(b.describe(f))
	}
	return nil
}

func (b *Book) describe(f *indexedFinding) wire.Inversion {
	const maxOtherLines = 8
	cycle := b.current(f)
	inversion := wire.Inversion{ID: idPrefix + strconv.FormatUint(f.ID, 10), Time: f.Time, Summary: summary(cycle), Cure: b.cure(cycle)}
	for i, e := range cycle {
		s := b.supportOf(e)
		side := wire.Order{
			HeldKey: e.Held.Key, HeldKind: e.heldKind, HeldMode: e.Held.Mode.String(), HeldSite: e.Held.Site,
			Key: e.Asked.Key, Kind: e.kind, Mode: e.Asked.Mode.String(), Site: e.Asked.Site,
			Line: e.code.Line, Name: e.Name, Program: e.Program, Count: s.count, Places: s.places, Departs: i == len(cycle)-1,
		}
		for _, other := range distinctCode(append([]*entry{e}, b.standIns(cycle, i)...))[1:] {
			if other.code.Line != "" && len(side.OtherLines) < maxOtherLines {
				side.OtherLines = append(side.OtherLines, other.code.Line)
			}
		}
		inversion.Sides = append(inversion.Sides, side)
		inversion.Count, inversion.LastSeen = s.count, max(s.last, e.Last, f.Time)
	}
	return inversion
}
