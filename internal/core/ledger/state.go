package ledger

import (
	"slices"
	"strconv"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

//go:generate go tool msgp -io=false -tests=false

// MaxCeiling keeps every fence exact as a JSON number.
const MaxCeiling = 1<<53 - 1

// maxUnbroken bounds how many unbreakable deadlocks are remembered as reported.
const maxUnbroken = 4096

// State is all that the ledger holds.
type State struct {
	Config   Config
	Verdicts Verdicts `msg:"Docket"`
}

// Verdicts is the detector's side of the state. They are numbered from 1, and
// a verdict's number is its incident's id.
type Verdicts struct {
	Last      uint64
	Open      []waitgraph.Verdict // the latest ones, up to Last, whose outcome is not known
	OpenView  uint64              // the view of the cut that they came from
	Unbroken  []uint64            `msg:"Standing"` // fingerprints of the deadlocks reported with no victim
	Events    uint64              // how many events Apply has returned
	Announced uint64              // the number of the latest inversion that was made an event
}

// Settled returns the number up to which every verdict is closed.
func (d *Verdicts) Settled() uint64 { return d.Last - uint64(len(d.Open)) }

// Unbreakable reports whether a verdict ends no wait.
func Unbreakable(v *waitgraph.Verdict) bool { return v.Unbreakable() }

// Apply returns the state after a command, and the events for the history.
func (s State) Apply(command Command) (State, []wire.Event) {
	var events []wire.Event
	changed := false
	switch c := &s.Config; {
	case command.Propose != nil:
		changed = c.propose(command.Propose)
	case command.Activate != nil:
		changed = c.activate(command.Activate)
	case command.Raise != nil:
		changed = c.raise(command.Raise.Ceiling)
	case command.SetBound != nil:
		changed = c.setBound(command.SetBound)
	case command.EndGrace != nil:
		changed = c.endGrace(command.EndGrace)
	case command.Judge != nil && c.Latest().Number == command.Judge.View:
		events = s.Verdicts.judge(command.Judge)
	case command.Settle != nil:
		events = s.Verdicts.settle(command.Settle)
	case command.Announce != nil && command.Announce.Number > s.Verdicts.Announced:
		s.Verdicts.Announced, events = command.Announce.Number, []wire.Event{{Inversion: command.Announce.Inversion}}
	}
	if changed {
		s.Config.Version++
	}
	s.Verdicts.Events += uint64(len(events))
	return s, events
}

func (c *Config) propose(p *Propose) bool {
	if p.IfVersion != c.Version {
		return false
	}
	next := p.View
	next.Number = c.Latest().Number + 1
	next.Members = slices.Clone(next.Members)
	for i := range next.Members {
		if m := &next.Members[i]; m.Origin == 0 {
			c.LastOrigin++
			m.Origin = c.LastOrigin
		}
	}
	c.Next = &next
	return true
}

func (c *Config) activate(a *Activate) bool {
	if c.Next == nil || c.Next.Number != a.View {
		return false
	}
	view := *c.Next
	c.beginGrace(view.FoundingGrace, &view)
	for _, home := range view.Lost {
		// Nobody knows the lost home's last fence, or when its leases end.
		c.Floor = max(c.Floor, c.Ceiling) //plant:skip fences-ignore-the-ceiling
		c.beginGrace(c.Active.Member(home).Bound.TTL-view.Waited, &view)
	}
	c.Floor = max(c.Floor, medianWallFloor(a.Ready))
	view.Members = slices.Clone(view.Members)
	for i, ready := range a.Ready {
		view.Members[i].Origins, view.Members[i].Bound = ready.Origins, Bound{TTL: ready.Bound}
		c.Floor = max(c.Floor, ready.Clock)
	}
	c.raise(c.Floor + a.Headroom)
	c.Active, c.Next = view, nil
	return true
}

func (c *Config) beginGrace(grace wire.Duration, v *View) {
	if grace > 0 {
		c.Grace, c.GraceView, c.Founding = max(c.Grace, grace), v.Number, v.FoundingGrace > 0
	}
}

// medianWallFloor outvotes a minority of clocks that are wrong.
func medianWallFloor(members []Ready) int64 {
	floors := make([]int64, max(len(members), 1))
	for i, ready := range members {
		floors[i] = ready.WallFloor
	}
	slices.Sort(floors)
	return floors[(len(floors)-1)/2]
}

func (c *Config) raise(ceiling int64) bool {
	old := c.Ceiling
	c.Ceiling = max(old, min(ceiling, MaxCeiling))
	return c.Ceiling != old
}

func (c *Config) setBound(b *SetBound) bool {
	m := c.Active.Member(b.Node)
	if c.Latest().Number != b.View || c.Next != nil || m == nil || b.Bound.Seq <= m.Bound.Seq {
		return false
	}
	c.Active.Members = slices.Clone(c.Active.Members)
	c.Active.Member(b.Node).Bound = b.Bound
	return true
}

func (c *Config) endGrace(e *EndGrace) bool {
	if c.Grace <= e.Left || c.GraceView != e.GraceView {
		return false
	}
	c.Grace = e.Left
	return true
}

func (d *Verdicts) judge(j *Judge) []wire.Event {
	if len(d.Open) > 0 || d.Last != j.IfLast {
		return nil
	}
	d.Open, d.OpenView = slices.Clone(j.Verdicts), j.View
	for i := range d.Open {
		d.Last++
		d.Open[i].Incident.ID = strconv.FormatUint(d.Last, 10)
	}
	var events []wire.Event
	for _, stuck := range j.Stuck {
		events = append(events, wire.Event{Stuck: &stuck})
	}
	return events
}

func (d *Verdicts) settle(s *Settle) []wire.Event {
	if d.Last != s.IfLast {
		return nil
	}
	var events []wire.Event
	var unbroken []uint64
	for i, verdict := range d.Open {
		_, carriedOut := slices.BinarySearch(s.CarriedOut, d.Settled()+uint64(i)+1)
		if Unbreakable(&verdict) {
			unbroken = append(unbroken, verdict.Fingerprint)
		} else if !carriedOut {
			continue //plant:skip every-verdict-is-an-incident
		}
		events = append(events, wire.Event{Deadlock: &verdict.Incident})
	}
	if unbroken != nil {
		d.Unbroken = slices.Concat(d.Unbroken, unbroken)
		d.Unbroken = d.Unbroken[max(0, len(d.Unbroken)-maxUnbroken):]
	}
	d.Open = nil
	return events
}
