package waitgraph

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// source is a Source, with the report of the node that it reports to.
type source struct {
	*Source
	node *Report
}

type outsideWait struct {
	*OutsideWait
	blocker  int32
	checkout *Await  // by which the blocker has the connection that is in the way, or nil
	aliases  []alias // that it needs
}

// addSources joins the sources' waits to the cut.
func (c *indexer) addSources() {
	for i := range c.cut.Reports {
		report := &c.cut.Reports[i]
		for j := range report.Sources {
			c.sources = append(c.sources, &source{&report.Sources[j], report})
		}
	}
	names, aliases := map[string]int32{}, aliasesOf(c.sources)
	for _, from := range c.sources {
		c.addOutsideWaits(from, names, aliases)
	}
}

func (c *indexer) addOutsideWaits(from *source, names map[string]int32, aliases aliases) {
	resources, seen := map[string]int32{}, map[[2]int32]bool{}
	forOthers := from.waitsForOthers()
	for i := range from.Waits {
		wait := &from.Waits[i]
		resolved, used := aliases.resolve(from.Owner, wait.Wait)
		waiter := c.waiterOf(names, &resolved)
		blocker, checkout := c.blockerOf(names, &resolved)
		if waiter == blocker && forOthers[wait.Wait.ID] && isOwnBlocker(&wait.Wait) {
			continue
		}
		c.parties[blocker].note = cmp.Or(wait.Wait.Note, c.parties[blocker].note)
		p := &c.parties[waiter]
		p.waiting = true
		if p.home == nil {
			p.takeValueFrom(&wait.Wait)
		}
		r := c.resource(resources, wait.Wait.Resource, from)
		if !seen[[2]int32{waiter, r}] {
			seen[[2]int32{waiter, r}] = true
			c.resources[r].waiters++
		}
		c.wants = append(c.wants, wantRef{party: waiter, resource: r, index: int32(len(c.outside)), own: none, outside: true})
		c.outside = append(c.outside, outsideWait{wait, blocker, checkout, used})
		c.held = append(c.held, holding{party: blocker, resource: r})
	}
}

// waitsForOthers returns the ids of the waits that list anyone but their waiter as a
// blocker. One that also lists its waiter may only want more of a lock that it shares.
// One that lists nobody else is a deadlock.
func (from *source) waitsForOthers() map[string]bool {
	ids := map[string]bool{}
	if !slices.ContainsFunc(from.Waits, func(w OutsideWait) bool { return isOwnBlocker(&w.Wait) }) {
		return ids // nobody will ask
	}
	for i := range from.Waits {
		if wait := &from.Waits[i].Wait; !isOwnBlocker(wait) {
			ids[wait.ID] = true
		}
	}
	return ids
}

func isOwnBlocker(wait *wire.SourceWait) bool {
	return strings.TrimSpace(wait.Waiter) == strings.TrimSpace(wait.Blocker)
}

// named returns the session or other party that a source means by name.
func (c *indexer) named(names map[string]int32, name string) int32 {
	name = strings.TrimSpace(name)
	p, known := names[name]
	if known {
		return p
	}
	if id, ok := wire.ParseSessionID(name); ok {
		p = c.session(&Party{Session: id, StartedAt: youngest}, nil)
	} else {
		p = c.addParty(party{Party: &Party{Name: name, StartedAt: youngest}, outside: true})
	}
	names[name] = p
	return p
}

// takeValueFrom gives a party that no node described the best value that any of its
// waits claims for it.
func (p *party) takeValueFrom(wait *wire.SourceWait) {
	if wait.Priority != 0 && (p.Priority == 0 || wait.Priority > p.Priority) {
		p.Priority = wait.Priority
	}
	if wait.StartedAt != 0 {
		p.StartedAt = min(p.StartedAt, wait.StartedAt)
	}
}

// outsideNeeds returns a need for each outside wait, which names its blocker as
// its counter; see withExtraNeeds.
func (s *indexedCut) outsideNeeds() []need {
	needs := make([]need, len(s.outside))
	for i, wait := range s.outside {
		at := int32(len(s.wants) - len(s.outside) + i)
		a := &s.wants[at]
		needs[i] = need{party: a.party, counter: wait.blocker, want: at, kind: outsideNeed, class: unendable}
		if s.resources[a.resource].source.CanCancel {
			needs[i].class = endable
		}
	}
	return needs
}
