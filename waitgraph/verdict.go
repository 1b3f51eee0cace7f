package waitgraph

import "github.com/lockd/lockd/api/wire"

// step is an edge with its numbers looked up.
type step struct {
	want
	blocker   *party
	held      *wire.Hold // the blocker's; nil outside lockd
	unendable bool
}

// verdict describes a cycle of a deadlock, and names the waits of its first party
// if they can be ended.
func (n *needGraph) verdict(edges []cycleEdge) Verdict {
	cycle := make([]step, len(edges))
	for i, l := range edges {
		cycle[i] = step{n.want(l.need.want), n.party(l.contribution.party), n.hold(l.contribution.holding), l.need.class == unendable}
	}
	shape := shapeOf(cycle)
	v := Verdict{
		Fingerprint: fingerprint(cycle),
		Incident: wire.Incident{
			Time:     n.cut.Time,
			Snapshot: n.cut.ID,
			Reason:   reason(cycle),
			Pattern:  shape.pattern(),
			Summary:  summary(cycle),
			Cause:    shape.cause(),
			Cure:     shape.cure(),
			Cycle:    incidentSteps(cycle[:stepsThatFit(cycle)]),
			Length:   len(cycle),
		},
	}
	victim := cycle[0]
	if victim.unendable {
		return v
	}
	v.Incident.Victim, v.Session = v.Incident.Cycle[0].Session, victim.party.Session
	if wait := victim.party.wait; wait != nil {
		v.Wait = wait.ID
	}
	cancelled := map[Cancel]bool{}
	for _, x := range n.needs.at(edges[0].need.party) {
		if !isOutside(x) || x.class == unendable {
			continue
		}
		a := n.want(x.want)
		if c := (Cancel{a.resource.source.Name, a.outside.Wait.ID}); !cancelled[c] {
			cancelled[c] = true
			v.Cancels = append(v.Cancels, c)
		}
	}
	return v
}

// stepsThatFit returns how many of a cycle's steps its incident shows.
func stepsThatFit(cycle []step) int {
	text := 0
	for i, s := range cycle {
		text += len(s.party.Name) + len(s.party.nodeName()) + len(s.resource.name) + len(s.resource.sourceName())
		if i == maxCycleSteps || text > maxCycleText {
			return i
		}
	}
	return len(cycle)
}

func incidentSteps(cycle []step) []wire.Step {
	steps := make([]wire.Step, len(cycle))
	id := cycle[0].party.id()
	for i, s := range cycle {
		shown := &steps[i]
		*shown = wire.Step{
			Session: id,
			Name:    s.party.Name,
			Node:    s.party.nodeName(),
			Key:     s.resource.name,
			Mode:    s.mode(),
			Blocker: s.blocker.id(),
			Waited:  s.waited(),
			Source:  s.resource.sourceName(),
		}
		if s.held != nil {
			shown.Limit, shown.Count = s.claim.Limit, s.claim.Count
			shown.HeldMode, shown.HeldFor = s.held.Mode.String(), s.blocker.age(s.held)
		}
		id = shown.Blocker
	}
	return steps
}

// fingerprint is a sum, so that it does not depend on where the cycle starts.
// It leaves out the node that a source reports to, which may change.
func fingerprint(cycle []step) (sum uint64) {
	var d digest
	for _, s := range cycle {
		name := s.name()
		if s.outside != nil {
			d = d[:0].text(name.source.name).text(name.id).text(name.waiter).text(name.blocker)
		} else {
			d = d[:0].number(uint64(name.session.Origin)).number(name.session.Nonce).number(name.number)
		}
		sum += d.sum()
	}
	return sum
}
