package core

import (
	"log/slog"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/ledger"
)

// planner is the leader's say over the Config. It compares the Config with the
// nodes' statuses and proposes one step at a time, so it has nothing to recover
// when it becomes leader. Every node keeps the records that it would need.
type planner struct {
	due       bool
	proposal  uint64 // awaited
	ifVersion uint64 // of the Config when that was made
	restUntil uint64 // the tick before which it does not try again

	records    map[wire.NodeID]*record
	viewAt     uint64 // the tick at which it heard of the latest view
	slowRounds int    // views in a row that were dropped for a member not ready
	obstacle   string // why no view can be made, as last logged
}

// record is a node's history of trouble.
type record struct {
	strikes    int
	lastStrike wire.Instant
	unfitAt    uint64 // the last tick at which it lacked a link to some member
}

const (
	maxDoublings   = 6
	strikesLastFor = wire.Duration(10 * time.Minute)
)

func (p *planner) newTerm() { p.proposal, p.restUntil, p.obstacle = 0, 0, "" }

func (p *planner) noteView(n *Node, v *ledger.View) {
	p.viewAt = n.ticks
	for _, m := range v.Members {
		// An eviction that never took effect is not held against a node.
		if r := p.records[m.ID]; r != nil && n.config.Active.Has(m.ID, m.Boot) && slices.Contains(n.config.Latest().Evicted, m.ID) {
			if r.strikes--; r.strikes == 0 {
				delete(p.records, m.ID)
			}
		}
	}
	for _, id := range v.Evicted {
		if p.records == nil {
			p.records = map[wire.NodeID]*record{}
		}
		r := p.records[id]
		if r == nil || n.now.Sub(r.lastStrike) > strikesLastFor {
			r = &record{}
			p.records[id] = r
		}
		r.strikes++
		r.lastStrike, r.unfitAt = n.now, n.ticks
	}
}

// noteLinks restarts the probation of each node that lacks a link to a member.
func (p *planner) noteLinks(n *Node) {
	for id, r := range p.records {
		if slices.ContainsFunc(n.config.Latest().Members, func(m ledger.Member) bool { return m.ID != id && !n.linked(id, m.ID) }) {
			r.unfitAt = n.ticks
		}
	}
}

func (p *planner) onProbation(n *Node, id wire.NodeID) bool {
	r := p.records[id]
	return r != nil && n.now.Sub(r.lastStrike) <= strikesLastFor &&
		n.ticks-r.unfitAt <= n.Timing.ticks(n.Timing.Probation)<<min(r.strikes-1, maxDoublings)
}

func (p *planner) concluded(n *Node, proposal uint64) {
	if proposal != p.proposal {
		return
	}
	p.proposal, p.due = 0, true
	if n.config.Version == p.ifVersion {
		p.restUntil = n.ticks + 1
	}
}

func (n *Node) plan() {
	p := &n.planner
	if !p.due {
		return
	}
	p.due = false
	p.noteLinks(n)
	if !n.standing.Leading || p.proposal != 0 || n.ticks < p.restUntil {
		return
	}
	if n.status.Leaving || n.status.Sick || slices.Contains(n.slowMembers(), n.ID) {
		// The leader is the detector, and so a member of every view that it makes.
		if heir := n.heir(); heir != 0 {
			n.out.StepDown, p.restUntil = heir, n.ticks+2
			return
		}
	}
	if command, ok := n.nextCommand(); ok {
		p.proposal, p.ifVersion = n.propose(command), n.config.Version
	}
}

// heir returns a voter that could lead in this node's place, or 0. One that would
// itself step down will not do: the two would hand over to each other for ever.
func (n *Node) heir() wire.NodeID {
	slow := n.slowMembers()
	for _, id := range n.bySeniority() {
		if s := n.statusOf(id); id != n.ID && !s.Leaving && !s.Sick && !slices.Contains(slow, id) {
			return id
		}
	}
	return 0
}

func (n *Node) nextCommand() (ledger.Command, bool) {
	view, obstacle := n.draftView()
	if obstacle != n.planner.obstacle && obstacle != "" && n.stalled() {
		n.note(slog.LevelError, "no view can be made: %s", obstacle)
		n.planner.obstacle = obstacle
	}
	switch {
	case obstacle == "" && n.improvesOnLatest(view):
		n.planner.obstacle = ""
		n.explain(view)
		return ledger.Command{Propose: &ledger.Propose{IfVersion: n.config.Version, View: *view}}, true
	case n.config.Next != nil:
		return n.activation()
	}
	return n.upkeep()
}

func (n *Node) activation() (ledger.Command, bool) {
	next := n.config.Next
	activate := &ledger.Activate{View: next.Number, Headroom: n.Headroom}
	for _, m := range next.Members {
		if !n.isReady(&m) {
			return ledger.Command{}, false
		}
		activate.Ready = append(activate.Ready, *n.statusOf(m.ID).Ready)
	}
	n.planner.slowRounds = 0
	return ledger.Command{Activate: activate}, true
}

func (n *Node) isReady(m *ledger.Member) bool {
	if !n.reaches(m) {
		return false
	}
	ready := n.statusOf(m.ID).Ready
	return ready != nil && ready.View == n.config.Next.Number
}

// upkeep returns a change that the active view needs, if there is one.
func (n *Node) upkeep() (ledger.Command, bool) {
	active := &n.config.Active
	for _, m := range active.Members {
		if !n.reaches(&m) {
			continue
		}
		switch s := n.statusOf(m.ID); {
		case min(s.WantCeiling, ledger.MaxCeiling) > n.config.Ceiling:
			return ledger.Command{Raise: &ledger.Raise{Ceiling: s.WantCeiling}}, true
		case s.WantBound.View == active.Number && s.WantBound.Bound.Seq > m.Bound.Seq:
			return ledger.Command{SetBound: new(s.WantBound)}, true
		}
	}
	if n.config.Grace > 0 && n.now >= n.view.graceEnds {
		return ledger.Command{EndGrace: &ledger.EndGrace{GraceView: n.config.GraceView}}, true
	}
	return ledger.Command{}, false
}
