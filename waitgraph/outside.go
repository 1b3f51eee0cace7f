package waitgraph

import (
	"strings"

	"github.com/lockd/lockd/api/wire"
)

// outsideScene joins the sources' waits to a scene.
type outsideScene struct {
	*scene
	names   map[string]*party
	waiting map[tie]bool
	holding map[tie]bool
}

type tie struct {
	party    *party
	resource *resource
}

func (s *scene) addSources() {
	for i := range s.cut.Reports {
		report := &s.cut.Reports[i]
		for j := range report.Parties {
			s.session(&report.Parties[j], report)
		}
		for j := range report.Sources {
			s.sources = append(s.sources, &source{&report.Sources[j], report})
		}
	}
	if len(s.sources) == 0 {
		return
	}
	o := outsideScene{s, map[string]*party{}, map[tie]bool{}, map[tie]bool{}}
	for _, from := range s.sources {
		o.addWaits(from)
	}
}

func (o *outsideScene) addWaits(from *source) {
	resources := map[string]*resource{}
	for i := range from.Waits {
		wait := &from.Waits[i]
		waiter, blocker := o.named(wait.Wait.Waiter), o.named(wait.Wait.Blocker)
		if waiter == blocker {
			continue // a party never blocks itself
		}
		if waiter.home == nil {
			waiter.value(&wait.Wait)
		}
		r := resources[wait.Wait.Resource]
		if r == nil {
			r = o.addResource(wait.Wait.Resource, from)
			resources[r.name] = r
		}
		waiter.asks = o.askArena.add(ask{party: waiter, resource: r, outside: wait, blocker: blocker, next: waiter.asks})
		o.outside = append(o.outside, waiter.asks)
		if !o.waiting[tie{waiter, r}] {
			o.waiting[tie{waiter, r}] = true
			r.waiters++
		}
		if !o.holding[tie{blocker, r}] {
			o.holding[tie{blocker, r}] = true
			h := o.holdingArena.add(holding{party: blocker, resource: r, nextOfParty: blocker.holdings, nextOfResource: r.holdings})
			blocker.holdings, r.holdings = h, h
		}
	}
}

// named returns the session or other party that a source means by name.
func (o *outsideScene) named(name string) *party {
	name = strings.TrimSpace(name)
	p := o.names[name]
	if p != nil {
		return p
	}
	if id, ok := wire.ParseSessionID(name); ok {
		p = o.session(&Party{Session: id, StartedAt: youngest}, nil)
	} else {
		p = o.addParty(party{Party: &Party{Name: name, StartedAt: youngest}, outside: true})
	}
	o.names[name] = p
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
