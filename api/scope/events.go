package scope

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// What stands in for prose that may tell of another team's keys.
const (
	crossCause = "The cycle goes through keys or waits that this token may not see."
	crossCure  = "Agree with the other owners on one order of locking, or release your locks before you wait for them. A token without prefixes sees the whole cycle."
	// maxToldSteps is how many waits a summary names.
	maxToldSteps = 4
)

// Event returns what the scope has of an event, and whether that is anything.
func Event(s wire.Scope, whole wire.Event) (wire.Event, bool) {
	shown := wire.Event{ID: whole.ID}
	switch {
	case s.IsAll():
		return whole, true
	case whole.Deadlock != nil:
		shown.Deadlock = Incident(s, whole.Deadlock)
	case whole.Stuck != nil:
		shown.Stuck = stuck(s, whole.Stuck)
	case whole.Inversion != nil:
		shown.Inversion = inversion(s, whole.Inversion)
	}
	return shown, shown.Data() != nil
}

// Inversions returns those whose keys are all in the scope.
func Inversions(s wire.Scope, all []wire.Inversion) []wire.Inversion { return keep(s, all, inversion) }

func inversion(s wire.Scope, whole *wire.Inversion) *wire.Inversion {
	if slices.ContainsFunc(whole.Sides, func(side wire.Order) bool { return !s.HasKey(side.HeldKey) || !s.HasKey(side.Key) }) {
		return nil
	}
	return whole
}

// HasPartIn reports whether a cycle has one of the scope's keys or sessions.
func HasPartIn(s wire.Scope, cycle []wire.Step) bool {
	return s.IsAll() || wire.HasOwner(cycle, s.Owner) || slices.ContainsFunc(cycle, func(step wire.Step) bool { return hasStep(s, &step) })
}

// hasStep reports whether what a step waits for may be seen. That is a key of the scope,
// or anything else, such as a row or a call, for which one of its sessions waits.
func hasStep(s wire.Scope, step *wire.Step) bool {
	switch step.Mode {
	case wire.Shared.String(), wire.Exclusive.String(), wire.Permit.String():
		return s.HasKey(step.Key)
	}
	return step.Owner == s.Owner
}

// hasAllOf reports whether a cycle is listed to its end, and every step may be seen.
func hasAllOf(s wire.Scope, cycle []wire.Step) bool {
	closed := len(cycle) > 0 && cycle[len(cycle)-1].Blocker == cycle[0].Session
	return closed && !slices.ContainsFunc(cycle, func(step wire.Step) bool { return !hasStep(s, &step) && !isNesting(&step) })
}

// isNesting reports whether a step only leads from some work to a helper, and so names nothing.
func isNesting(step *wire.Step) bool { return step.Via == wire.ViaChild || step.What == wire.WhatDo }

// Incident returns what the scope has of an incident, or nil. whole may be nil.
func Incident(s wire.Scope, whole *wire.Incident) *wire.Incident {
	if whole == nil || !HasPartIn(s, whole.Cycle) {
		return nil
	}
	return redact(s, whole)
}

func redact(s wire.Scope, whole *wire.Incident) *wire.Incident {
	if s.IsAll() || hasAllOf(s, whole.Cycle) && len(whole.Cycle) == whole.Length {
		return whole
	}
	shown := &wire.Incident{
		ID: whole.ID, Time: whole.Time, Snapshot: whole.Snapshot, Victim: whole.Victim, Pattern: whole.Pattern,
		Length: whole.Length, Final: whole.Final, Cycle: steps(s, whole.Cycle),
		Reason: "There is no victim. End one of these waits by hand.", Cause: crossCause, Cure: crossCure,
	}
	shown.Summary = summary(shown.Cycle)
	if whole.Victim != "" {
		shown.Reason = "Session " + whole.Victim + " is the victim."
	}
	return shown
}

// steps keeps a cycle's shape, and whose each session is, so that teams know whom to talk to.
func steps(s wire.Scope, cycle []wire.Step) []wire.Step {
	shown := make([]wire.Step, len(cycle))
	for i := range cycle {
		whole, before := &cycle[i], &cycle[(i+len(cycle)-1)%len(cycle)]
		if hasStep(s, whole) {
			shown[i] = *whole
			continue
		}
		shown[i] = wire.Step{Session: whole.Session, Owner: whole.Owner, Node: whole.Node, Blocker: whole.Blocker, Mode: whole.Mode, Waited: whole.Waited, Via: whole.Via}
		if whole.Via == "" {
			shown[i].Key = wire.HiddenKey
		}
		if whole.Owner == s.Owner || before.Blocker == whole.Session && hasStep(s, before) {
			shown[i].Name, shown[i].Labels = whole.Name, whole.Labels
		}
	}
	return shown
}

// summary tells of a cycle that steps has made.
func summary(cycle []wire.Step) string {
	var sentences []string
	for _, step := range cycle[:min(len(cycle), maxToldSteps)] {
		what := ""
		switch {
		case step.Via != "":
		case step.Key == wire.HiddenKey:
			what = "something that this token may not see, behind "
		default:
			what = printable.Quote(step.Key) + ", behind "
		}
		sentence := fmt.Sprintf("%s waits for %ssession %s", title(step.Session, step.Name, step.Owner), what, step.Blocker)
		if step.Site != "" {
			sentence += ", at " + printable.Quote(wire.BriefSite(step.Site))
		}
		sentences = append(sentences, sentence+".")
	}
	if len(cycle) > maxToldSteps {
		sentences = append(sentences, "And so on, round the cycle.")
	}
	return strings.Join(sentences, " ")
}

func title(id, name, owner string) string {
	text := "Session " + id
	if name != "" {
		text += ", " + printable.Quote(name) + ","
	}
	if owner != "" {
		text += " of " + printable.Quote(owner)
	}
	return text
}

// Stuck returns what the scope has of all that is stuck.
func Stuck(s wire.Scope, all []wire.Stuck) []wire.Stuck { return keep(s, all, stuck) }

// HasStuck reports whether the scope has anything of what is stuck.
func HasStuck(s wire.Scope, whole *wire.Stuck) bool { return s.IsAll() || stuck(s, whole) != nil }

func stuck(s wire.Scope, whole *wire.Stuck) *wire.Stuck {
	shown := &wire.Stuck{
		Time: whole.Time, Kind: whole.Kind, Suspected: whole.Suspected, Session: whole.Session, Owner: whole.Owner, Node: whole.Node,
		Waiters: whole.Waiters, Waited: whole.Waited, Key: wire.HiddenKey,
	}
	switch {
	case len(whole.Cycle) == 0:
		return stuckHolder(s, whole, shown)
	case hasAllOf(s, whole.Cycle):
		return whole
	case !HasPartIn(s, whole.Cycle):
		return nil
	}
	shown.Cycle, shown.Cure = steps(s, whole.Cycle), crossCure
	shown.Summary = summary(shown.Cycle)
	for _, step := range shown.Cycle {
		if step.Session == whole.Session {
			shown.Name, shown.Labels = step.Name, step.Labels
		}
		if step.Key != "" && step.Key != wire.HiddenKey && !slices.Contains(shown.Keys, step.Key) {
			shown.Keys = append(shown.Keys, step.Key)
			shown.Key = shown.Keys[0]
		}
	}
	return shown
}

// stuckHolder fills in shown, which has the fields that are never hidden.
func stuckHolder(s wire.Scope, whole, shown *wire.Stuck) *wire.Stuck {
	own, what := whole.Owner == s.Owner, "something that this token may not see"
	_, isSession := wire.ParseSessionID(whole.Session) // If not, its owner's source has told all of it.
	switch hasKey := s.HasKey(whole.Key); {
	case own && (hasKey || !isSession):
		return whole
	case hasKey:
		shown.Key, shown.Keys, shown.Site, what = whole.Key, []string{whole.Key}, whole.Site, printable.Quote(whole.Key)
	case !own:
		return nil
	}
	shown.Name, shown.Labels = whole.Name, whole.Labels
	shown.Summary = fmt.Sprintf("%s has kept %s waiting for %s, for up to %v.",
		title(shown.Session, shown.Name, shown.Owner), printable.Count(shown.Waiters, "other"), what, shown.Waited.Std().Round(time.Millisecond))
	return shown
}
