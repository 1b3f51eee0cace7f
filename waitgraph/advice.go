package waitgraph

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
	"github.com/lockd/lockd/internal/lockorder"
)

// cause says what the code does that leads to deadlocks of this shape.
func (s shape) cause() string {
	if cause, _ := s.connectionAdvice(); cause != "" {
		return cause
	}
	first := s[0]
	switch {
	case first.Final:
		return first.actor("A session") + " takes " + first.thing() + " and then waits for " + first.work() + ", which needs it too."
	case slices.ContainsFunc(s, shapeStep.isLayered):
		return s.layeredCause()
	case s.all(shapeStep.isUpgrade):
		return s.actors() + " " + first.thing() + " shared and then asks for it exclusive. When two do so at once, each waits for the other to stop reading."
	case s.all(shapeStep.wantsMorePermits):
		return s.actors() + " " + first.thing() + " and then asks for more. When the pool runs out, every holder waits for another to give one back."
	case s.all(first.sameThing):
		return s.actors() + " " + first.thing() + " and then another like it, not always in the same order."
	case len(s) == 2:
		opposite := " takes them the other way round."
		if first.actor("") == s[1].actor("") {
			opposite = " also" + opposite
		}
		return capital(s.clause(0)) + "; " + s[1].actor("another") + opposite
	}
	return s.clauses() + ". Together these orders form a circle."
}

// layeredCause is the cause of a shape in which a holder's next lock is taken by other code.
func (s shape) layeredCause() string {
	if len(s) == 1 && !s[0].Upgrade {
		return s.clauses() + ", not always in the same order."
	}
	return s.clauses() + ". When these run at once, each waits for another."
}

func (s shape) clauses() string {
	var clauses []string
	for i := range min(len(s), maxClauses) {
		clauses = append(clauses, s.clause(i))
	}
	if len(s) > maxClauses {
		clauses = append(clauses, "and so on")
	}
	return capital(strings.Join(clauses, "; "))
}

// cure says what to change.
func (s shape) cure() string {
	if _, cure := s.connectionAdvice(); cure != "" {
		return cure
	}
	if s[0].Final {
		return s[0].finalCure()
	}
	var cures []string
	switch {
	case s.all(shapeStep.isUpgrade), s.all(shapeStep.wantsMorePermits):
	case s.all(shapeStep.isOutside):
		cures = append(cures, "Take them in one order everywhere. Each system sees only its own part of this cycle, so none of them can break it.")
	case slices.ContainsFunc(s, shapeStep.isOutside):
		cures = append(cures, "Take every lockd lock before "+s.find(shapeStep.isOutside).thing()+", for example before the transaction begins, and never wait for lockd while holding it.")
	case slices.ContainsFunc(s, shapeStep.isDeclared):
		waiter := s.find(shapeStep.isDeclared)
		cures = append(cures, "Release the lock before waiting for "+waiter.work()+", or take the keys in one order everywhere, counting those that calls and "+waiter.dialect().task+"s take.")
	case slices.ContainsFunc(s, shapeStep.isLayered):
		cures = append(cures, "Take them in one order everywhere, counting those that helpers take, or take them all in one request in the outermost caller: its helpers can then lock them again without waiting.")
	case s.all(s[0].sameThing):
		cures = append(cures, lockorder.SortKeys)
	default:
		cures = append(cures, lockorder.OrderKinds)
	}
	if slices.ContainsFunc(s, shapeStep.isUpgrade) {
		cures = append(cures, "Take "+s.find(shapeStep.isUpgrade).thing()+" exclusive from the start when you may write, or release it before you ask again.")
	}
	if i := slices.IndexFunc(s, shapeStep.wantsMorePermits); i >= 0 && s[i].isDeclared() {
		cures = append(cures, "Give back the permits before waiting for "+s[i].work()+", or let that work use a pool of its own.")
	} else if i >= 0 {
		cures = append(cures, "Ask for all the permits you need in one request, with count, or give back the ones you hold first.")
	}
	if slices.ContainsFunc(s, shapeStep.isPool) {
		cures = append(cures, "A larger pool only makes this rarer.")
	}
	return strings.Join(cures, " ")
}

// lineToChange is a sentence after a blank, or empty if that line is not known. It is for
// shapes that are no mere order of keys.
func (s shape) lineToChange() string {
	for _, culprit := range []func(shapeStep) bool{
		func(step shapeStep) bool { return step.Final || step.Upgrade },
		func(step shapeStep) bool { return !step.HoldsKey && step.isKey() },
		func(step shapeStep) bool { return !step.HoldsKey && step.isConnection() },
	} {
		if i := slices.IndexFunc(s, culprit); i >= 0 && s[i].code.Line != "" {
			return " The line to change is " + printable.QuoteWhole(s[i].code.Line) + "."
		}
	}
	return ""
}

// finalCure is for a holder whose own work needs what it holds.
func (s shapeStep) finalCure() string {
	release := "Release " + s.thing() + " before waiting for " + s.work()
	switch {
	case s.isOutside() && s.isDeclared() && s.Via == wire.ViaCall:
		return "End the transaction before making " + s.work() + ", or touch " + s.thing() + " on one side of the call only. A service cannot share its caller's transaction."
	case s.isOutside():
		return release + ", or let that work use the same transaction."
	case !s.isDeclared():
		return release + ", or take the permit in one place only. A session shares its permits with its own helpers, but not with theirs."
	case s.Via == wire.ViaAwait:
		return release + ", or " + s.dialect().inline + ", where it can lock the key again. A " + s.dialect().task + " never shares its starter's locks."
	}
	return release + ", or lock it on one side of the call only. A service never shares its caller's locks."
}

func (s shape) clause(i int) string {
	step, held := s[i], s.before(i)
	start, then := step.actor("one session")+" takes ", " then "
	if step.isLayered() {
		then = " then, in " + step.work() + ", "
	}
	switch {
	case step.isUpgrade():
		return start + step.thing() + " shared" + then + "exclusive"
	case step.wantsMorePermits():
		return start + step.thing() + then + "more"
	case step.sameThing(held):
		return start + step.thing() + then + "another like it"
	}
	return start + held.thing() + then + step.thing()
}

func (s shapeStep) dialect() dialect { return dialectOf(s.HeldSite) }

// work names the code that waits in the holder's stead.
func (s shapeStep) work() string {
	switch {
	case s.Final && !s.isLayered():
		return "a query on another connection"
	case !s.isDeclared():
		return "a helper"
	case s.Via == wire.ViaAwait:
		return "a " + s.dialect().task
	case s.What == "":
		return "a call"
	}
	return "the call " + quote(s.what)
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

func (s shapeStep) isUpgrade() bool        { return s.Upgrade && !s.isPool() }
func (s shapeStep) wantsMorePermits() bool { return s.Upgrade && s.isPool() }

func (s shapeStep) sameThing(other shapeStep) bool {
	return s.key == other.key && s.source() == other.source() && s.isPool() == other.isPool() && s.isConnection() == other.isConnection()
}

func (s shapeStep) actor(unnamed string) string {
	switch line := printable.QuoteWhole(s.code.Line); {
	case s.Name != "" && s.code.Line != "":
		return quote(s.name) + " at " + line
	case s.code.Line != "":
		return line
	case s.Name != "":
		return quote(s.name)
	}
	return unnamed
}

func (s shapeStep) thing() string {
	if s.isConnection() {
		return "a connection of the pool " + quote(s.key)
	}
	if s.isPool() {
		return "a permit of the pool " + quote(s.key)
	}
	if s.key == "*" && !s.isOutside() {
		return "a key such as " + quote(s.Key)
	}
	return resourcePhrase(s.key, s.source())
}
