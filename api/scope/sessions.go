package scope

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

var errOtherSession = wire.Problemf(wire.CodeForbidden, "another name opened this session, and it has none of this token's keys")

// Answer replaces the parts of an answer that may tell of more than its call named.
func Answer(s wire.Scope, answer *wire.Answer) {
	if s.IsAll() {
		return
	}
	if p := answer.Problem; p != nil && p.Deadlock != nil {
		if shown := redact(s, p.Deadlock); shown != p.Deadlock {
			answer.Problem = wire.VictimProblem(p.Code, shown)
		}
	}
	if answer.Info != nil {
		answer.Info = Session(s, answer.Info)
		if answer.Info == nil {
			answer.Problem = errOtherSession
		}
	}
}

// Sessions returns those of some sessions that the scope has.
func Sessions(s wire.Scope, all []wire.Session) []wire.Session {
	return keep(s, all, Session)
}

// keep returns what show makes of each item, and leaves out those that it hides.
func keep[T any](s wire.Scope, all []T, show func(wire.Scope, *T) *T) []T {
	if s.IsAll() {
		return all
	}
	shown := []T{}
	for i := range all {
		if item := show(s, &all[i]); item != nil {
			shown = append(shown, *item)
		}
	}
	return shown
}

// Session returns what the scope has of a session, or nil.
func Session(s wire.Scope, whole *wire.Session) *wire.Session {
	if s.IsAll() {
		return whole
	}
	shown := &wire.Session{
		ID: whole.ID, Name: whole.Name, Labels: whole.Labels, Owner: whole.Owner, Node: whole.Node, State: whole.State,
		TTL: whole.TTL, Durable: whole.Durable, Priority: whole.Priority, OnDeadlock: whole.OnDeadlock, StartedAt: whole.StartedAt,
		AtLeast: whole.AtLeast, AtMost: whole.AtMost, LeftBy: whole.LeftBy, Waited: whole.Waited, ValidForMS: whole.ValidForMS,
		Incident: whole.Incident, Parent: whole.Parent, Children: whole.Children, Serves: whole.Serves,

		Locks:      slices.DeleteFunc(slices.Clone(whole.Locks), func(h wire.Hold) bool { return !s.HasKey(h.Key) }),
		WaitingFor: claims(s, whole.WaitingFor),
	}
	shown.LockCount = len(shown.Locks)
	if len(shown.WaitingFor) > 0 {
		shown.WaitingSite = whole.WaitingSite
	}
	if whole.Incident != "" {
		shown.Reason = "It lost a deadlock."
	}
	switch {
	case whole.Owner == s.Owner:
		shown.LockCount += whole.LockCount - len(whole.Locks) // those that are too many to list
		shown.Awaits, shown.Connections, shown.FreedBecause = whole.Awaits, whole.Connections, whole.FreedBecause
		if whole.Incident == "" {
			shown.Reason = whole.Reason // an operator wrote it for this name
		}
	case len(shown.Locks)+len(shown.WaitingFor) == 0:
		return nil
	}
	return shown
}

func claims(s wire.Scope, all []wire.Claim) []wire.Claim {
	return slices.DeleteFunc(slices.Clone(all), func(c wire.Claim) bool { return !s.HasKey(c.Key) })
}

// Stats leaves out the figures of other names.
func Stats(s wire.Scope, nodes []wire.Stats) []wire.Stats {
	return keep(s, nodes, func(s wire.Scope, whole *wire.Stats) *wire.Stats {
		shown := *whole // numbers, and the node's name
		shown.Owners = slices.DeleteFunc(slices.Clone(whole.Owners), func(o wire.OwnerStats) bool { return o.Owner != s.Owner })
		return &shown
	})
}

// Sources returns those of the scope's own name.
func Sources(s wire.Scope, all []wire.Source) []wire.Source {
	return slices.DeleteFunc(all, func(source wire.Source) bool { return !s.IsAll() && source.Owner != s.Owner })
}
