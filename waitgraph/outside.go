package waitgraph

import (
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
	blocker int32
}

// addSources joins the sources' waits to the scene.
func (c *casting) addSources() {
	for i := range c.cut.Reports {
		report := &c.cut.Reports[i]
		for j := range report.Parties {
			c.session(&report.Parties[j], report)
		}
		for j := range report.Sources {
			c.sources = append(c.sources, &source{&report.Sources[j], report})
		}
	}
	names := map[string]int32{}
	for _, from := range c.sources {
		c.addOutsideWaits(from, names)
	}
}

func (c *casting) addOutsideWaits(from *source, names map[string]int32) {
	resources, counted := map[string]int32{}, map[[2]int32]bool{}
	for i := range from.Waits {
		wait := &from.Waits[i]
		waiter, blocker := c.named(names, wait.Wait.Waiter), c.named(names, wait.Wait.Blocker)
		if waiter == blocker {
			continue // a party never blocks itself
		}
		p := &c.parties[waiter]
		if p.waiting = true; p.home == nil {
			p.value(&wait.Wait)
		}
		r := c.resource(resources, wait.Wait.Resource, from)
		if !counted[[2]int32{waiter, r}] {
			counted[[2]int32{waiter, r}] = true
			c.resources[r].waiters++
		}
		c.asks = append(c.asks, askRef{party: waiter, resource: r, index: int32(len(c.outside)), own: none, outside: true})
		c.outside = append(c.outside, outsideWait{wait, blocker})
		c.held = append(c.held, holding{party: blocker, resource: r})
	}
}

// named returns the session or other party that a source means by name.
func (c *casting) named(names map[string]int32, name string) int32 {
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

// value gives a party that no node described the best value that any of its
// waits claims for it.
func (p *party) value(wait *wire.SourceWait) {
	if wait.Priority != 0 && (p.Priority == 0 || wait.Priority > p.Priority) {
		p.Priority = wait.Priority
	}
	if wait.StartedAt != 0 {
		p.StartedAt = min(p.StartedAt, wait.StartedAt)
	}
}

// outsideNeeds returns a need for each outside wait, on its blocker's own gate.
func (s *scene) outsideNeeds() []need {
	needs := make([]need, len(s.outside))
	for i, wait := range s.outside {
		at := int32(len(s.asks) - len(s.outside) + i)
		a := &s.asks[at]
		needs[i] = need{party: a.party, gate: wait.blocker, ask: at, kind: outsideNeed, demand: firm}
		if s.resources[a.resource].source.CanCancel {
			needs[i].demand = endable
		}
	}
	return needs
}
