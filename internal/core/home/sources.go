package home

import (
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/waitgraph"
)

// Limits on what one node keeps for sources.
const (
	maxSources      = 1024
	maxOutsideWaits = 100_000
)

// sources are the systems outside lockd that report their waits to this node.
type sources map[string]*source

type source struct {
	owner     string
	heard     wire.Instant
	serial    uint64
	canCancel bool
	waits     []waitgraph.OutsideWait
	stages    map[string]stage // of every wait, by its id
}

// stage is how far an outside wait has come towards being ended.
type stage uint8

const (
	goingOn   stage = iota
	chosen          // a verdict has chosen it, and cuts leave it out
	cancelled       // the source is told to end it
)

// takeReport replaces a source's waits, and returns those that it must end.
func (h *Home) takeReport(q *protocol.SourceQuery) ([]string, *wire.Problem) {
	s, problem := h.sources.admit(q, h.cluster.Now)
	if problem != nil {
		return nil, problem
	}
	s.heard, s.canCancel = h.cluster.Now, q.Report.CanCancel
	s.serial++
	s.replace(q.Report.Waits, h.cluster.Now)
	cancel := []string{}
	for id, stage := range s.stages {
		if stage == cancelled {
			cancel = append(cancel, id)
		}
		h.suspicious = h.suspicious || stage == goingOn
	}
	slices.Sort(cancel)
	return cancel, nil
}

func (all sources) admit(q *protocol.SourceQuery, now wire.Instant) (*source, *wire.Problem) {
	waits := len(q.Report.Waits)
	for name, other := range all {
		if name != q.Name {
			waits += len(other.waits)
		}
	}
	s := all[q.Name]
	switch {
	case s != nil && s.owner != q.Owner:
		return nil, wire.Problemf(wire.CodeForbidden, "another token reports as source %.80q; choose another name", q.Name)
	case s == nil && len(all) >= maxSources, waits > maxOutsideWaits:
		return nil, wire.Problemf(wire.CodeLimit,
			"a node keeps at most %d sources with %d waits in all; report fewer", maxSources, maxOutsideWaits)
	case s != nil:
		return s, nil
	}
	// Counting on from the time keeps serials rising for a source that comes back.
	s = &source{owner: q.Owner, serial: uint64(now.Time().UnixMicro())}
	all[q.Name] = s
	return s, nil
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
			s.waits[i].First, s.waits[i].Since = old.First, old.Since
		}
		stages[w.ID] = goingOn
		if s.canCancel {
			stages[w.ID] = s.stages[w.ID]
		}
	}
	s.stages = stages
}

// advance takes a wait from one stage to the next, and reports whether it was there.
func (all sources) advance(c waitgraph.Cancel, from, to stage) bool {
	s := all[c.Source]
	if s == nil || !s.canCancel {
		return false
	}
	if stage, waiting := s.stages[c.ID]; !waiting || stage != from {
		return false
	}
	s.stages[c.ID] = to
	return true
}

func (all sources) report() []waitgraph.Source {
	reports := []waitgraph.Source{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s := all[name]
		waits := slices.DeleteFunc(slices.Clone(s.waits), func(w waitgraph.OutsideWait) bool { return s.stages[w.Wait.ID] != goingOn })
		reports = append(reports, waitgraph.Source{Name: name, CanCancel: s.canCancel, Serial: s.serial, Waits: waits})
	}
	return reports
}

func (all sources) keepOnly(keep func(name string, s *source) bool) {
	maps.DeleteFunc(all, func(name string, s *source) bool { return !keep(name, s) })
}
