package home

import (
	"maps"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/internal/teams"
	"github.com/lockd/lockd/waitgraph"
)

// Limits on what one node keeps for sources.
const (
	maxSources      = 1024
	maxOutsideWaits = 100_000
	listSilentFor   = wire.Duration(24 * time.Hour)
)

// sources are the systems outside lockd that report their waits to this node.
type sources struct {
	cluster *cluster.State
	timing  *cluster.Timing
	teams   teams.Teams
	live    map[string]*source
	// silent are those that have stopped, oldest first. They are kept only to be listed.
	silent []wire.Source
}

func newSources(c *cluster.State, timing *cluster.Timing) *sources {
	return &sources{cluster: c, timing: timing, live: map[string]*source{}}
}

// takeReport replaces a source's waits, and returns those that it must end.
func (h *Home) takeReport(q *protocol.SourceQuery) (wire.SourceOrders, *wire.Problem) {
	s, problem := h.sources.admit(q)
	if problem != nil {
		return wire.SourceOrders{}, problem
	}
	taken := s.take(&q.Report, h.cluster.Now, h.sources.timing.SourceRepeat)
	orders := wire.SourceOrders{Serial: s.serial}
	for id, stage := range s.stages {
		if stage == cancelled {
			orders.Cancel = append(orders.Cancel, id)
		}
		h.suspicious = h.suspicious || taken && stage == goingOn
	}
	slices.Sort(orders.Cancel)
	return orders, nil
}

func (all *sources) admit(q *protocol.SourceQuery) (*source, *wire.Problem) {
	s := all.live[q.Name]
	switch {
	case s != nil && s.Owner != q.Owner:
		return nil, wire.Problemf(wire.CodeForbidden, "another token reports as source %.80q; choose another name", q.Name)
	case !all.haveRoomFor(q):
		return nil, wire.Problemf(wire.CodeLimit,
			"a node keeps at most %d sources with %d waits in all, and some of those for each token's name; report fewer", maxSources, maxOutsideWaits)
	case s != nil:
		return s, nil
	}
	s = newSource(q.Name, q.Owner, all.cluster.Now)
	all.live[q.Name] = s
	all.silent = slices.DeleteFunc(all.silent, func(old wire.Source) bool { return old.Name == q.Name })
	return s, nil
}

// haveRoomFor reports whether a report fits, in place of its source's last.
func (all *sources) haveRoomFor(q *protocol.SourceQuery) bool {
	fits := func(size func(*source) int, more int, limit int64) bool {
		var total int64
		byOwner := map[string]int64{}
		for name, other := range all.live {
			if name != q.Name {
				total += int64(size(other))
				byOwner[other.Owner] += int64(size(other))
			}
		}
		return more == 0 || all.teams.Allows(q.Owner, int64(more), total, limit, func(name string) int64 { return byOwner[name] })
	}
	return (all.live[q.Name] != nil || fits(func(*source) int { return 1 }, 1, maxSources)) &&
		fits(func(s *source) int { return len(s.waits) + len(s.aliases) }, len(q.Report.Waits)+len(q.Report.Aliases), maxOutsideWaits)
}

// advance takes a wait from one stage to the next, and reports whether it was there.
func (all *sources) advance(c waitgraph.Cancel, from, to stage) bool {
	s := all.live[c.Source]
	if s == nil || !s.CanCancel {
		return false
	}
	if stage, waiting := s.stages[c.ID]; !waiting || stage != from {
		return false
	}
	s.stages[c.ID] = to
	return true
}

func (all *sources) byName() []*source {
	var sorted []*source
	for _, name := range slices.Sorted(maps.Keys(all.live)) {
		sorted = append(sorted, all.live[name])
	}
	return sorted
}

func (all *sources) report() []waitgraph.Source {
	reports := []waitgraph.Source{}
	for _, s := range all.byName() {
		reports = append(reports, s.report(all.teams.Of(s.Owner).Victims))
	}
	return reports
}

func (all *sources) list() []wire.Source {
	list := slices.Clone(all.silent)
	for _, s := range all.byName() {
		list = append(list, s.Source)
	}
	return list
}

func (all *sources) forgetSilent() {
	now := all.cluster.Now
	all.keepOnly(func(s *source) bool { return now.Sub(s.LastReport) <= all.timing.SourceTTL })
	all.silent = slices.DeleteFunc(all.silent, func(s wire.Source) bool { return now.Sub(s.LastReport) > listSilentFor })
}

// keepOnly makes the other sources silent.
func (all *sources) keepOnly(keep func(*source) bool) {
	for _, s := range all.byName() {
		if !keep(s) {
			delete(all.live, s.Name)
			s.Silent, s.Waits = true, 0
			all.silent = append(all.silent, s.Source)
		}
	}
	all.silent = slices.Delete(all.silent, 0, max(0, len(all.silent)-maxSources))
}
