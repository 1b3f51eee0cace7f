package waitgraph

import "github.com/lockd/lockd/api/wire"

// verdict describes a cycle, and names the waits of its first demand if they
// can be ended.
func (n *net) verdict(cycle []link) Verdict {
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
			Cycle:    steps(cycle[:min(len(cycle), maxCycleSteps)]),
			Length:   len(cycle),
		},
	}
	victim := cycle[0].need.demand
	if victim.isFirm() {
		return v
	}
	v.Incident.Victim, v.Session = v.Incident.Cycle[0].Session, victim.party.Session
	if wait := victim.party.wait; wait != nil {
		v.Wait = wait.ID
	}
	cancelled := map[Cancel]bool{}
	for x := victim.needs; x != nil; x = x.next {
		if !isOutside(x) || !n.counts(x) {
			continue
		}
		if c := (Cancel{x.ask.resource.source.Name, x.ask.outside.Wait.ID}); !cancelled[c] {
			cancelled[c] = true
			v.Cancels = append(v.Cancels, c)
		}
	}
	return v
}

func steps(cycle []link) []wire.Step {
	steps := make([]wire.Step, len(cycle))
	id := cycle[0].need.ask.party.id()
	for i, l := range cycle {
		a, step := l.need.ask, &steps[i]
		*step = wire.Step{
			Session: id,
			Name:    a.party.Name,
			Node:    a.party.nodeName(),
			Key:     a.resource.name,
			Mode:    a.mode(),
			Blocker: l.stake.party.id(),
			Waited:  a.waited(),
			Source:  a.resource.sourceName(),
		}
		if h := l.stake.holding; h != nil {
			step.Limit, step.Count = a.claim.Limit, a.claim.Count
			step.HeldMode, step.HeldFor = h.mode(), h.age()
		}
		id = step.Blocker
	}
	return steps
}

// fingerprint is a sum, so that it does not depend on where the cycle starts.
// It leaves out the node that a source reports to, which may change.
func fingerprint(cycle []link) (sum uint64) {
	var d digest
	for _, l := range cycle {
		name := l.need.ask.name()
		if isOutside(l.need) {
			d = d[:0].text(name.source.name).text(name.id).text(name.waiter).text(name.blocker)
		} else {
			d = d[:0].number(uint64(name.session.Origin)).number(name.session.Nonce).number(name.number)
		}
		sum += d.sum()
	}
	return sum
}
