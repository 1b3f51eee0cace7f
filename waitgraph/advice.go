package waitgraph

import (
	"slices"
	"strings"
)

// cause says what the code does that leads to deadlocks of this shape.
func (s shape) cause() string {
	first := s[0]
	switch {
	case s.all(shapeStep.isUpgrade):
		return s.actors() + " " + first.thing() + " shared and then asks for it exclusive. When two do so at once, each waits for the other to stop reading."
	case s.all(shapeStep.wantsMorePermits):
		return s.actors() + " " + first.thing() + " and then asks for more. When the pool runs out, every holder waits for another to give one back."
	case s.all(first.sameThing):
		return s.actors() + " " + first.thing() + " and then another like it, not always in the same order."
	case len(s) == 2:
		opposite := " takes them the other way round."
		if first.name() == s[1].name() {
			opposite = " also" + opposite
		}
		return capital(s.clause(0)) + "; " + s[1].actor("another") + opposite
	}
	var clauses []string
	for i := range min(len(s), maxClauses) {
		clauses = append(clauses, s.clause(i))
	}
	if len(s) > maxClauses {
		clauses = append(clauses, "and so on")
	}
	return capital(strings.Join(clauses, "; ")) + ". Together these orders form a circle."
}

// cure says what to change.
func (s shape) cure() string {
	var cures []string
	switch {
	case s.all(shapeStep.isUpgrade), s.all(shapeStep.wantsMorePermits):
	case s.all(shapeStep.isOutside):
		cures = append(cures, "Take them in one order everywhere. Each system sees only its own part of this cycle, so none of them can break it.")
	case slices.ContainsFunc(s, shapeStep.isOutside):
		cures = append(cures, "Take every lockd lock before "+s.find(shapeStep.isOutside).thing()+", for example before the transaction begins, and never wait for lockd while holding it.")
	case s.all(s[0].sameThing):
		cures = append(cures, "Sort the keys and take them in that order, or take them in one request.")
	default:
		cures = append(cures, "Take them in one order, or in one request.")
	}
	if slices.ContainsFunc(s, shapeStep.isUpgrade) {
		cures = append(cures, "Take "+s.find(shapeStep.isUpgrade).thing()+" exclusive from the start when you may write, or release it before you ask again.")
	}
	if slices.ContainsFunc(s, shapeStep.wantsMorePermits) {
		cures = append(cures, "Ask for all the permits you need in one request, with count, or give back the ones you hold first.")
	}
	if slices.ContainsFunc(s, shapeStep.isPool) {
		cures = append(cures, "A larger pool only makes this rarer.")
	}
	return strings.Join(cures, " ")
}

func (s shape) clause(i int) string {
	step, held := s[i], s.before(i)
	switch {
	case step.isUpgrade():
		return step.actor("one session") + " takes " + step.thing() + " shared then exclusive"
	case step.wantsMorePermits():
		return step.actor("one session") + " takes " + step.thing() + " then more"
	case step.sameThing(held):
		return step.actor("one session") + " takes " + step.thing() + " then another like it"
	}
	return step.actor("one session") + " takes " + held.thing() + " then " + step.thing()
}

// actors returns the subject and verb of a sentence about what all steps do.
func (s shape) actors() string {
	var names []string
	for _, step := range s {
		if name := step.actor("an unnamed session"); len(names) <= maxClauses && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > maxClauses {
		names[maxClauses] = "others"
	}
	if last := len(names) - 1; last > 0 {
		return "Each of " + strings.Join(names[:last], ", ") + " and " + names[last] + " takes"
	}
	return s[0].actor("A session") + " takes"
}

func (s shape) all(test func(shapeStep) bool) bool {
	return !slices.ContainsFunc(s, func(step shapeStep) bool { return !test(step) })
}

func (s shape) find(test func(shapeStep) bool) shapeStep { return s[slices.IndexFunc(s, test)] }

func (s shapeStep) isUpgrade() bool        { return s.upgrade && !s.isPool() }
func (s shapeStep) wantsMorePermits() bool { return s.upgrade && s.isPool() }

func (s shapeStep) sameThing(other shapeStep) bool { return s.thing() == other.thing() }

func (s shapeStep) actor(unnamed string) string {
	if s.want.party.Name == "" {
		return unnamed
	}
	return quote(s.name())
}

func (s shapeStep) thing() string {
	if s.isPool() {
		return "a permit of the pool " + quote(s.key())
	}
	return resourcePhrase(s.key(), s.source())
}
