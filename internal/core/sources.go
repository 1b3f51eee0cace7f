package core

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/waitgraph"
)

// Limits on what one node keeps for sources.
const (
	maxSources      = 1024
	maxOutsideWaits = 100_000
)

// sources are the systems outside lockd that report their waits to this node.
type sources struct {
	byName map[string]*source
}

type source struct {
	owner     string
	heard     wire.Instant
	serial    uint64
	canCancel bool
	waits     []waitgraph.OutsideWait
	fates     map[string]fate // of every wait, by its id
}

// fate is how far an outside wait has come towards being ended.
type fate uint8

const (
	goingOn   fate = iota
	doomed         // a verdict has chosen it, and cuts leave it out
	cancelled      // the source is told to end it
)

// sourceHome picks the member that keeps a source, whichever node it reports
// through, so that each report replaces the last. The choice changes only when
// that member leaves or a better one joins.
func sourceHome(v *ledger.View, name string) *ledger.Member {
	var best *ledger.Member
	var bestScore uint32
	for i := range v.Members {
		hash := fnv.New64a()
		hash.Write(binary.BigEndian.AppendUint32(nil, uint32(v.Members[i].ID)))
		hash.Write([]byte(name))
		if score := crc32.ChecksumIEEE(hash.Sum(nil)); best == nil || score > bestScore {
			best, bestScore = &v.Members[i], score
		}
	}
	return best
}

// onSourceReport replaces a source's waits, and returns those that it must end.
func (n *Node) onSourceReport(q *SourceQuery) ([]string, *wire.Problem) {
	s, problem := n.sources.admit(q, n.now)
	if problem != nil {
		return nil, problem
	}
	s.heard, s.canCancel = n.now, q.Report.CanCancel
	s.serial++
	s.replace(q.Report.Waits, n.now)
	cancel := []string{}
	for id, fate := range s.fates {
		if fate == cancelled {
			cancel = append(cancel, id)
		}
		n.cuts.suspicion = n.cuts.suspicion || fate == goingOn
	}
	slices.Sort(cancel)
	return cancel, nil
}

func (all *sources) admit(q *SourceQuery, now wire.Instant) (*source, *wire.Problem) {
	waits := len(q.Report.Waits)
	for name, other := range all.byName {
		if name != q.Name {
			waits += len(other.waits)
		}
	}
	s := all.byName[q.Name]
	switch {
	case s != nil && s.owner != q.Owner:
		return nil, wire.Problemf(wire.CodeForbidden, "another token reports as source %.80q; choose another name", q.Name)
	case s == nil && len(all.byName) >= maxSources, waits > maxOutsideWaits:
		return nil, wire.Problemf(wire.CodeLimit,
			"a node keeps at most %d sources with %d waits in all; report fewer", maxSources, maxOutsideWaits)
	case s != nil:
		return s, nil
	}
	if all.byName == nil {
		all.byName = map[string]*source{}
	}
	// Counting on from the time keeps serials rising for a source that comes back.
	s = &source{owner: q.Owner, serial: uint64(now.Time().UnixMicro())}
	all.byName[q.Name] = s
	return s, nil
}

func (s *source) replace(waits []wire.SourceWait, now wire.Instant) {
	type edge struct{ id, waiter, blocker string }
	before := make(map[edge]*waitgraph.OutsideWait, len(s.waits))
	for i, w := range s.waits {
		before[edge{w.Wait.ID, w.Wait.Waiter, w.Wait.Blocker}] = &s.waits[i]
	}
	fates := make(map[string]fate, len(waits))
	s.waits = make([]waitgraph.OutsideWait, len(waits))
	for i, w := range waits {
		s.waits[i] = waitgraph.OutsideWait{Wait: w, First: s.serial, Since: now}
		if old := before[edge{w.ID, w.Waiter, w.Blocker}]; old != nil {
			s.waits[i].First, s.waits[i].Since = old.First, old.Since
		}
		if fates[w.ID] = goingOn; s.canCancel {
			fates[w.ID] = s.fates[w.ID]
		}
	}
	s.fates = fates
}

// advance takes a wait from one fate to the next, and reports whether it was there.
func (all *sources) advance(c waitgraph.Cancel, from, to fate) bool {
	s := all.byName[c.Source]
	if s == nil || !s.canCancel {
		return false
	}
	if fate, waiting := s.fates[c.ID]; !waiting || fate != from {
		return false
	}
	s.fates[c.ID] = to
	return true
}

func (all *sources) report() []waitgraph.Source {
	reports := []waitgraph.Source{}
	for _, name := range slices.Sorted(maps.Keys(all.byName)) {
		s := all.byName[name]
		waits := slices.DeleteFunc(slices.Clone(s.waits), func(w waitgraph.OutsideWait) bool { return s.fates[w.Wait.ID] != goingOn })
		reports = append(reports, waitgraph.Source{Name: name, CanCancel: s.canCancel, Serial: s.serial, Waits: waits})
	}
	return reports
}

func (all *sources) forgetSilent(since wire.Instant) {
	all.keepOnly(func(name string) bool { return all.byName[name].heard >= since })
}

func (all *sources) keepOnly(keep func(name string) bool) {
	maps.DeleteFunc(all.byName, func(name string, _ *source) bool { return !keep(name) })
}
