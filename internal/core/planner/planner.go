package planner

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
)

// Planner gathers the facts, and takes one step at a time while its node leads.
// Every node keeps the records that it would need as leader.
type Planner struct {
	cluster  *cluster.State
	timing   *cluster.Timing
	settings Settings

	due       bool
	proposing bool
	ifVersion uint64 // of the Config when the last command was proposed
	restUntil uint64 // the tick before which it does not try again

	probation  probation
	viewAt     uint64 // the tick at which it heard of the latest view
	upcomingAt uint64 // the last tick at which it had no upcoming view
	slowViews  int    // in a row that were dropped for a member that was not ready
	graceEnds  wire.Instant
}

// New returns a planner for a node.
func New(c *cluster.State, timing *cluster.Timing, settings Settings) *Planner {
	return &Planner{cluster: c, timing: timing, settings: settings, probation: probation{}}
}

// Changed tells that some fact has changed.
func (p *Planner) Changed() {
	p.due = true
	p.probation.noteLinks(p.cluster)
}

// NewTerm tells that this node has begun or ceased to lead.
func (p *Planner) NewTerm() { p.proposing, p.restUntil = false, 0 }

// NoteConfig takes a Config that is about to replace the node's.
//
// A node counts a grace period on its own clock, from when it hears of it. That is
// after the lost home has stopped, so its count cannot end too soon.
func (p *Planner) NoteConfig(config *ledger.Config) {
	c := p.cluster
	if config.Latest().Number != c.Config.Latest().Number {
		p.viewAt = c.Ticks
		p.probation.noteView(c, config.Latest())
	}
	if ends := c.Now.Add(config.Grace); config.GraceView != c.Config.GraceView || ends < p.graceEnds {
		p.graceEnds = ends
	}
}

// Facts returns what a plan made now would depend on.
func (p *Planner) Facts() *Facts {
	c := p.cluster
	patience := p.timing.Ticks(p.timing.SlowReady)
	return &Facts{
		Settings: p.settings, Self: c.ID, Voters: c.Standing.Voters, Config: &c.Config, Statuses: c.Links.Statuses,
		Now: c.Now, RunningSince: c.Links.RunningSince(), GraceLeft: max(p.graceEnds.Sub(c.Now), 0), Straggler: p.timing.Straggler,
		OnProbation:    p.probation.nodes(c.Ticks, p.timing.Ticks(p.timing.Probation)),
		ReadyOverdue:   c.Config.Next != nil && c.Ticks-p.viewAt > patience<<min(p.slowViews, maxDoublings),
		PrefillOverdue: c.Links.Own().Upcoming != nil && c.Ticks-p.upcomingAt > patience,
	}
}

// Next returns the step to take now, and reports whether it has planned one. Its
// Command is to be proposed, and then Concluded.
func (p *Planner) Next() (step Step, planned bool) {
	c, due := p.cluster, p.due
	p.due = false
	if !due || p.proposing || c.Ticks < p.restUntil {
		return Step{}, false
	}
	if c.Standing.Leading {
		step = Plan(p.Facts())
	}
	p.announce(step.Upcoming)
	switch {
	case step.StepDown != 0:
		p.restUntil = c.Ticks + 2
	case step.TooSlow:
		p.slowViews++
	case step.Command != nil && step.Command.Activate != nil:
		p.slowViews = 0
	}
	p.proposing, p.ifVersion = step.Command != nil, c.Config.Version
	return step, true
}

func (p *Planner) announce(upcoming []ledger.Member) {
	links := p.cluster.Links
	if links.Own().Upcoming == nil {
		p.upcomingAt = p.cluster.Ticks
	}
	same := func(a, b ledger.Member) bool { return a.ID == b.ID && slices.Equal(a.Backups, b.Backups) }
	if !slices.EqualFunc(upcoming, links.Own().Upcoming, same) {
		links.Announce().Upcoming = upcoming
	}
}

// Concluded tells that the last command has been committed, or may not have been.
func (p *Planner) Concluded() {
	p.proposing, p.due = false, true
	if p.cluster.Config.Version == p.ifVersion {
		p.restUntil = p.cluster.Ticks + 1
	}
}
