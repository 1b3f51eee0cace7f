package waitgraph

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

const largerPool = " A larger pool only makes this rarer."

// connectionAdvice returns the cause and the cure of a shape that needs a pool's
// connections, or in which work waits for its own transaction. They are empty for any other.
func (s shape) connectionAdvice() (cause, cure string) {
	first := s[0]
	switch {
	case first.Final && first.isOutside() && first.InStatement && !first.isDeclared():
		return first.actor("A session") + " takes " + first.thing() + " on one connection, and then waits for it on another.",
			"Run that statement in the open transaction, or end the transaction first. A statement on the pool gets another connection, which cannot share the first one's locks."
	case !slices.ContainsFunc(s, shapeStep.isConnection):
		return "", ""
	case !s.all(first.sameThing):
		return s.clauses() + ". When the pool runs out, each waits for another.", s.mixedPoolCure() + largerPool
	}
	cause = first.actor("A session") + " takes " + first.thing() + " and then asks for another"
	cure = "Use the connection that you hold: pass its transaction down, and close rows before the next query. Or give it back first."
	if first.isLayered() {
		cause += ", in " + first.work()
	}
	if first.isDeclared() {
		cure = "Give the connection back before waiting for " + first.work() + ", or let that work use a pool of its own."
	}
	if first.Final {
		return cause + ". The pool is too small even for this one piece of work.", cure
	}
	return cause + ". When the pool runs out, every holder waits for another to give one back.", cure + largerPool
}

// mixedPoolCure is for a cycle through a pool and something else.
func (s shape) mixedPoolCure() string {
	switch {
	case s.all(shapeStep.isConnection):
		return "Take connections from these pools in one order everywhere, or give one back before you ask for the next."
	case s.all(func(step shapeStep) bool { return step.isConnection() || step.isOutside() }):
		return "Do not ask the pool for another connection inside a transaction: use the transaction, or end it first."
	}
	key := s.find(func(step shapeStep) bool { return !step.isConnection() && !step.isOutside() })
	return "Take " + key.thing() + " before the connection, for example before the transaction begins, and never wait for lockd while holding a connection."
}

func (s shapeStep) isConnection() bool { return s.Mode == wire.ModeConnection }
