package scope

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// Cut returns the waits and holds of a cut that are on the scope's keys, and the other
// waits of its own sessions and sources. Graphs and overviews are made from that, and so
// need no rules of their own.
func Cut(s wire.Scope, whole *waitgraph.Cut) *waitgraph.Cut {
	if s.IsAll() {
		return whole
	}
	c := cutter{scope: s, requests: map[waitgraph.RequestRef]bool{}, own: map[string]bool{}}
	shown := &waitgraph.Cut{ID: whole.ID, View: whole.View, Time: whole.Time, Reports: make([]waitgraph.Report, len(whole.Reports))}
	for i := range whole.Reports {
		shown.Reports[i] = c.sessions(&whole.Reports[i])
	}
	for i := range whole.Reports {
		c.addReferences(&shown.Reports[i], &whole.Reports[i])
	}
	return shown
}

// cutter notes what it has kept, so that it can keep what refers to that.
type cutter struct {
	scope    wire.Scope
	requests map[waitgraph.RequestRef]bool
	own      map[string]bool // the ids of the scope's sessions
}

func (c cutter) note(p *waitgraph.Party) {
	if p.Owner == c.scope.Owner {
		c.own[p.Session.String()] = true
	}
}

func (c cutter) sessions(whole *waitgraph.Report) waitgraph.Report {
	s := c.scope
	shown := waitgraph.Report{Node: whole.Node, Name: whole.Name, Time: whole.Time, Clock: whole.Clock, Sessions: whole.Sessions, Holds: whole.Holds}
	for _, w := range whole.Waits {
		c.note(&w.Party)
		if asked := claims(s, w.Claims); len(asked) > 0 {
			c.requests[waitgraph.RequestRef{Node: whole.Node, Request: w.Request}] = true
			shown.Waits = append(shown.Waits, waitgraph.Wait{
				Party: w.Party, ID: w.ID, Request: w.Request, Ticket: w.Ticket, Since: w.Since, Site: w.Site, Claims: asked,
				Borrows: slices.DeleteFunc(slices.Clone(w.Borrows), func(key string) bool { return !s.HasKey(key) }),
			})
		}
	}
	for _, h := range whole.Holdings {
		c.note(&h.Party)
		if s.HasKey(h.Hold.Key) {
			shown.Holdings = append(shown.Holdings, h)
		}
	}
	for _, p := range whole.Parties {
		if p.Owner == s.Owner {
			c.note(&p)
			shown.Parties = append(shown.Parties, p)
		}
	}
	for _, a := range whole.Awaits {
		if a.Party.Owner == s.Owner {
			c.note(&a.Party)
			shown.Awaits = append(shown.Awaits, a)
		}
	}
	return shown
}

func (c cutter) addReferences(shown, whole *waitgraph.Report) {
	shown.Deferred = slices.DeleteFunc(slices.Clone(whole.Deferred), func(ref waitgraph.RequestRef) bool { return !c.requests[ref] })
	for _, m := range whole.InFlight {
		if asked := claims(c.scope, m.Claims); len(asked) > 0 {
			shown.InFlight = append(shown.InFlight, waitgraph.InFlight{From: m.From, Kind: m.Kind, Request: m.Request, Claims: asked})
		}
	}
	for _, source := range whole.Sources {
		if source.Owner == c.scope.Owner {
			shown.Sources = append(shown.Sources, source)
			continue
		}
		waits := slices.DeleteFunc(slices.Clone(source.Waits), func(w waitgraph.OutsideWait) bool { return !c.own[w.Wait.Waiter] })
		if len(waits) > 0 {
			shown.Sources = append(shown.Sources, waitgraph.Source{Name: source.Name, Owner: source.Owner, CanCancel: source.CanCancel, Serial: source.Serial, After: source.After, Waits: waits})
		}
	}
}
