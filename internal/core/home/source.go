package home

import (
	"cmp"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// source is one system outside lockd, with the waits that it last reported.
//
// The detector needs to know how fresh those waits are, and a proxy may deliver a
// report late, or many times. So answers are numbered, and a report names the last
// answer that came before its look. A copy names the same one, and changes nothing.
type source struct {
	wire.Source
	serial   uint64 // of the latest answer
	after    uint64 // a serial that had been given out before the waits were observed
	numbered bool   // its last report named an answer
	taken    wire.Instant
	waits    []waitgraph.OutsideWait
	aliases  []waitgraph.OutsideAlias
	stages   map[string]stage // of every wait, by its id
}

// stage is how far an outside wait has come towards being ended.
type stage uint8

const (
	goingOn   stage = iota
	chosen          // a verdict has chosen it, and cuts leave it out
	cancelled       // the source is told to end it
)

func newSource(name, owner string, now wire.Instant) *source {
	// Counting on from the time keeps serials rising for a source that comes back.
	start := uint64(now.Time().UnixMicro())
	return &source{Source: wire.Source{Name: name, Owner: owner}, serial: start, after: start}
}

// take replaces the waits with those of a report, unless that is a copy, and
// reports whether it did.
func (s *source) take(report *wire.SourceReport, now wire.Instant, repeatWithin wire.Duration) bool {
	numbered := report.After != 0 //plant:false after-ignored
	wasNumbered := s.numbered
	s.numbered = numbered
	quickCopy := now.Sub(s.taken) < repeatWithin && s.hasTold(report) //plant:false quick-copy-counts
	switch {
	case s.stages == nil: // its first report, which can name no answer of ours
	case numbered && s.after < report.After && report.After <= s.serial:
		s.after = report.After
	case numbered:
		s.serial++ // which a source can use to show that its next look is recent
		return false
	case wasNumbered:
		// The source has restarted, or this is a late copy of its first report. So
		// the waits count as new.
		s.waits, s.aliases = nil, nil
	case quickCopy:
		s.describe(report, now)
		return false
	default:
		// A source looks only once its last report is answered. The latest answer may
		// have gone to a slow copy of this very report, but the one before did not.
		s.after = max(s.after, s.serial-1)
	}
	s.serial, s.taken = s.serial+1, now
	s.describe(report, now)
	s.replace(report.Waits, now)
	s.replaceAliases(report.Aliases)
	return true
}

// hasTold reports whether a report has nothing new.
func (s *source) hasTold(report *wire.SourceReport) bool {
	return slices.EqualFunc(s.waits, report.Waits, func(a waitgraph.OutsideWait, b wire.SourceWait) bool { return a.Wait == b }) &&
		slices.EqualFunc(s.aliases, report.Aliases, func(a waitgraph.OutsideAlias, b wire.SourceAlias) bool { return a.Given == b })
}

func (s *source) describe(report *wire.SourceReport, now wire.Instant) {
	s.LastReport, s.CanCancel, s.System, s.CannotSee = now, report.CanCancel, report.System, report.CannotSee
}

func (s *source) replace(waits []wire.SourceWait, now wire.Instant) {
	type edge struct{ id, waiter, blocker string }
	before := make(map[edge]*waitgraph.OutsideWait, len(s.waits))
	for i, w := range s.waits {
		before[edge{w.Wait.ID, w.Wait.Waiter, w.Wait.Blocker}] = &s.waits[i]
	}
	stages := make(map[string]stage, len(waits))
	s.waits = make([]waitgraph.OutsideWait, len(waits))
	for i, w := range waits {
		s.waits[i] = waitgraph.OutsideWait{Wait: w, First: s.serial, Since: now}
		if old := before[edge{w.ID, w.Waiter, w.Blocker}]; old != nil {
			s.waits[i].Since = old.Since
			if old.Wait.Progress == w.Progress {
				s.waits[i].First = old.First
			}
		}
		stages[w.ID] = goingOn
		if s.CanCancel {
			stages[w.ID] = s.stages[w.ID]
		}
	}
	s.stages, s.Waits = stages, len(stages)
}

func (s *source) replaceAliases(aliases []wire.SourceAlias) {
	first := make(map[wire.SourceAlias]uint64, len(s.aliases))
	for _, a := range s.aliases {
		first[a.Given] = a.First
	}
	s.aliases = make([]waitgraph.OutsideAlias, len(aliases)) // cuts still have the old ones
	for i, a := range aliases {
		s.aliases[i] = waitgraph.OutsideAlias{Given: a, First: cmp.Or(first[a], s.serial)}
	}
}

// report returns the source as a cut shows it.
func (s *source) report(victims []string) waitgraph.Source {
	waits := slices.DeleteFunc(slices.Clone(s.waits), func(w waitgraph.OutsideWait) bool { return s.stages[w.Wait.ID] != goingOn })
	return waitgraph.Source{Name: s.Name, Owner: s.Owner, Victims: victims, CanCancel: s.CanCancel, Serial: s.serial, After: s.after, Waits: waits, Aliases: s.aliases}
}
