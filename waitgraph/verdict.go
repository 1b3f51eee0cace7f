package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// step is an edge with its numbers looked up.
type step struct {
	want
	blocker   *party
	held      *wire.Hold // the blocker's; nil outside lockd
	unendable bool
	queued    bool // the blocker is only ahead in the queue
}

// heldSite tells where the blocker took its hold, if it has said.
func (s step) heldSite() string {
	switch {
	case s.held != nil:
		return s.held.Site
	case s.checkout != nil:
		return s.checkout.Site
	}
	return ""
}

func (n *needGraph) steps(edges []cycleEdge) []step {
	cycle := make([]step, len(edges))
	for i, l := range edges {
		cycle[i] = step{n.want(l.need.want), n.party(l.contribution.party), n.hold(l.contribution.holding), l.need.class == unendable, isQueued(*l.need)}
	}
	return cycle
}

// verdict describes a cycle of a deadlock, and names the waits of its first party
// if they can be ended.
func (n *needGraph) verdict(edges []cycleEdge) Verdict {
	cycle := n.steps(edges)
	final := isFinal(edges) //plant:true every-deadlock-is-final
	if first, rest := firstLeg(cycle); len(rest) == 0 {
		final = final || n.drainsItsPool(first.last().want)
	}
	v := Verdict{
		Fingerprint: fingerprint(cycle),
		Incident: wire.Incident{
			Time:     n.cut.Time,
			Snapshot: n.cut.ID,
			Reason:   reason(cycle, final),
			Summary:  n.summary(cycle),
			Cycle:    incidentSteps(cycle[:stepsThatFit(cycle)]),
			Length:   len(cycle),
			Final:    final,
		},
	}
	NewPatterns(lockorder.NewBook()).Explain(&v.Incident)
	victim := cycle[0]
	if victim.unendable {
		return v
	}
	owner := n.ownerOf(*edges[0].need)
	if from := n.unentitledSource(edges, owner); from != nil {
		v.Incident.Reason = from.whyNoVictim(owner)
		return v
	}
	v.Incident.Victim, v.Session = v.Incident.Cycle[0].Session, victim.party.Session
	// The wait by which the cycle leaves the victim's family.
	exit := cycle[slices.IndexFunc(cycle, func(s step) bool { return s.link == nil || s.link.await != nil })]
	switch own := exit.declared() == nil && exit.party == victim.party; {
	case own && victim.party.wait != nil:
		v.Wait = victim.party.wait.ID
	case exit.outside == nil:
		v.Below = []WaitRef{{exit.party.Session, exit.name().number}}
	}
	v.Cancels = n.cancels(edges, owner)
	if victim.party.home == nil && n.unentitledSource(edges, "") != nil {
		v.Session = wire.SessionID{} // no home has said whose it is, so only its outside waits end
	}
	return v
}

// cancels returns the outside waits in a deadlock that end with a cycle's victim, which is of owner.
func (n *needGraph) cancels(cycle []cycleEdge, owner string) (cancels []Cancel) {
	member := cycle[0].need.party
	victim, needs := n.party(member), n.needs.at(member)
	if victim.hasChildren() && len(n.outside) > 0 {
		needs = n.needs.items
	}
	cancelled := map[Cancel]bool{}
	for _, x := range needs {
		if !isOutside(x) || x.class == unendable || !victim.covers(n.party(x.party)) {
			continue
		}
		if other := n.ownerOf(x); victim.home == nil && other != owner && n.unentitledSource(cycle, other) != nil {
			continue
		}
		a := n.want(x.want)
		if c := (Cancel{a.resource.source.Name, a.outside.Wait.ID}); !cancelled[c] {
			cancelled[c] = true
			cancels = append(cancels, c)
		}
	}
	return cancels
}

// stepsThatFit returns how many of a cycle's steps its incident shows.
func stepsThatFit(cycle []step) int {
	text := 0
	for i, s := range cycle {
		text += len(s.party.Name) + len(s.party.nodeName()) + len(s.resource.name) + len(s.resource.sourceName())
		text += len(s.site()) + len(s.heldSite()) + len(s.party.Process)
		for name, value := range s.party.Labels {
			text += len(name) + len(value)
		}
		if s.link != nil {
			text += len(s.link.what())
		}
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
			Owner:   s.party.Owner,
			Node:    s.party.nodeName(),
			Key:     s.resource.name,
			Mode:    s.mode(),
			Blocker: s.blocker.id(),
			Waited:  s.waited(),
			Source:  s.resource.sourceName(),

			Site: s.site(), HeldSite: s.heldSite(), Labels: s.party.labels(),
		}
		if s.party.outside && s.outside != nil {
			shown.Owner = s.resource.source.Owner
		}
		if before := cycle[(i+len(cycle)-1)%len(cycle)]; before.link != nil && s.party.outside {
			shown.Owner = before.party.Owner // it is the connection that runs that session's statement
		}
		if s.link != nil {
			shown.Via, shown.What, shown.Uncertain = s.link.via(), s.link.what(), s.link.uncertain()
		}
		if s.held != nil {
			shown.Limit, shown.Count = s.claim.Limit, s.claim.Count
			shown.HeldMode, shown.HeldFor = s.heldMode(s.held), s.blocker.age(s.held)
			shown.HeldCount, shown.PoolHeld, shown.PoolHolders = permitsOf(s.held), s.resource.permits, int(s.resource.permitHolders)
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
