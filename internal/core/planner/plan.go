package planner

import (
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/protocol"
)

// Facts are all that a plan depends on.
type Facts struct {
	Settings
	Self     wire.NodeID
	Voters   []wire.NodeID
	Config   *ledger.Config
	Statuses protocol.Statuses

	Now          wire.Instant
	RunningSince map[wire.NodeID]wire.Instant // each node's process, at the latest
	GraceLeft    wire.Duration
	Straggler    wire.Duration // see cluster.Timing

	OnProbation []wire.NodeID
	// ReadyOverdue tells that the next view has taken too long to get ready, and
	// PrefillOverdue that the backups of an upcoming one have taken too long to fill.
	ReadyOverdue, PrefillOverdue bool
}

// Settings are the choices that the leader makes for the whole cluster.
type Settings struct {
	// Headroom is how far ahead of the clocks the fence ceiling is put. It is
	// raised again when half is used.
	Headroom int64
	// StartGrace is for a cluster that cannot know what was granted before it
	// started, being new or restored from backups. Unless it is 0, such a cluster
	// begins with a grace period.
	StartGrace wire.Duration
}

// Step is what the leader should do next.
type Step struct {
	Command  *ledger.Command
	StepDown wire.NodeID // hand the leadership to this node
	// Upcoming is a view that can be proposed once its new backups are filled.
	Upcoming []ledger.Member
	// Obstacle, unless empty, is why no view can be made.
	Obstacle string
	// TooSlow tells that Command replaces a view that some member never got ready for.
	TooSlow bool
}

// graceStep is how often the rest of a grace period is committed, so that a
// restart does not begin it again.
const graceStep = wire.Duration(time.Second)

// Plan returns the leader's next step.
func Plan(f *Facts) Step {
	if f.Statuses[f.Self].Unfit || f.holdsOthersUp(f.Self) {
		// The leader is the detector, and so a member of every view that it makes.
		if heir := f.heir(); heir != 0 {
			return Step{StepDown: heir}
		}
	}
	view, obstacle := f.Draft()
	switch better := view != nil && f.improvesOnLatest(view); {
	case better && f.awaitsPrefill(view):
		return Step{Command: f.upkeep(), Upcoming: view.Members}
	case better:
		f.explain(view)
		return Step{
			Command: &ledger.Command{Propose: &ledger.Propose{IfVersion: f.Config.Version, View: *view}},
			TooSlow: f.Config.Next != nil && len(f.slowMembers()) > 0,
		}
	case f.Config.Next != nil:
		return Step{Command: f.activation(), Obstacle: obstacle}
	}
	return Step{Command: f.upkeep(), Obstacle: obstacle}
}

// heir returns a voter that could lead in this node's place, or 0. One that would
// itself step down will not do: the two would hand over to each other for ever.
func (f *Facts) heir() wire.NodeID {
	for _, id := range f.Running() {
		wouldStepDown := f.holdsOthersUp(id) //plant:false slow-heir
		if id != f.Self && !f.Statuses[id].Unfit && !wouldStepDown {
			return id
		}
	}
	return 0
}

func (f *Facts) improvesOnLatest(view *ledger.View) bool {
	latest := f.Config.Latest()
	return !f.Statuses.Whole(latest) || !slices.EqualFunc(view.Members, latest.Members, func(a, b ledger.Member) bool {
		return a.ID == b.ID && a.Boot == b.Boot && len(a.Backups) == len(b.Backups)
	})
}

// awaitsPrefill reports whether view is in no hurry, and has a new backup that
// lacks a copy. Filling that first keeps the pause for a joining node short.
func (f *Facts) awaitsPrefill(view *ledger.View) bool {
	active := &f.Config.Active
	dropsMember := slices.ContainsFunc(active.Members, func(m ledger.Member) bool { return !view.Has(m.ID, m.Boot) })
	if f.PrefillOverdue || f.Config.Next != nil || !f.Statuses.Whole(active) || dropsMember {
		return false
	}
	for _, home := range active.Members {
		for _, backup := range view.Member(home.ID).Backups {
			if f.Statuses[backup].Copy(journal.CopyID{View: active.Number, Home: home.ID}) == nil {
				return true
			}
		}
	}
	return false
}

// activation returns the command that makes the next view active, once it is ready.
func (f *Facts) activation() *ledger.Command {
	next := f.Config.Next
	activate := &ledger.Activate{View: next.Number, Headroom: f.Headroom}
	for _, m := range next.Members {
		if !f.isReady(&m) {
			return nil
		}
		activate.Ready = append(activate.Ready, *f.Statuses[m.ID].Ready)
	}
	return &ledger.Command{Activate: activate}
}

func (f *Facts) isReady(m *ledger.Member) bool {
	if !f.Statuses.Reaches(m) {
		return false
	}
	ready := f.Statuses[m.ID].Ready
	return ready != nil && ready.View == f.Config.Next.Number
}

// upkeep returns a change that the active view needs, or nil.
func (f *Facts) upkeep() *ledger.Command {
	config := f.Config
	for _, m := range config.Active.Members {
		switch s := f.Statuses[m.ID]; {
		case !f.Statuses.Reaches(&m):
		case min(s.WantCeiling, ledger.MaxCeiling) > config.Ceiling:
			return &ledger.Command{Raise: &ledger.Raise{Ceiling: s.WantCeiling}}
		case s.WantBound.View == config.Active.Number && s.WantBound.Bound.Seq > m.Bound.Seq:
			return &ledger.Command{SetBound: new(s.WantBound)}
		}
	}
	if config.Grace > 0 && (f.GraceLeft == 0 || config.Grace-f.GraceLeft >= graceStep) {
		return &ledger.Command{EndGrace: &ledger.EndGrace{GraceView: config.GraceView, Left: f.GraceLeft}}
	}
	return nil
}
