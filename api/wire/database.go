package wire

import "strings"

// AwaitKind is what an Await declares.
type AwaitKind uint8

// The kinds of Await.
const (
	// AwaitCall is a wait for the sessions that serve a call.
	AwaitCall AwaitKind = iota
	// AwaitCheckout is no wait. The session has a connection from a pool, and will not
	// give it back while it is blocked. Like a hold, it outlasts an abort.
	AwaitCheckout
	// AwaitPool is a wait for any connection of a pool.
	AwaitPool
	// AwaitStatement is a wait for a statement, and so for whatever a source says that
	// its connection waits for.
	AwaitStatement
)

var awaitKindNames = [...]string{"call", "checkout", "pool", "statement"}

// ModeConnection stands for the mode of a wait for a pool's connection.
const ModeConnection = "connection"

// WhatDo is the What of a wait for an inner Do that is not the session's child.
const WhatDo = "Do"

// ParseAwaitKind reads the name of a kind.
func ParseAwaitKind(name string) (AwaitKind, *Problem) {
	for kind, known := range awaitKindNames {
		if strings.EqualFold(strings.TrimSpace(name), known) {
			return AwaitKind(kind), nil
		}
	}
	return 0, Invalid("kind", "%.40q is not one of %s", name, strings.Join(awaitKindNames[:], ", "))
}

// validateKind checks that a declaration has the fields of its kind, and no others.
func (a *Await) validateKind() *Problem {
	ofPool := a.Kind == AwaitCheckout || a.Kind == AwaitPool
	switch {
	case a.Kind > AwaitStatement:
		return Invalid("kind", "%d is not a kind of declaration", a.Kind)
	case a.Uncertain && a.Kind != AwaitCall:
		return Invalid("uncertain", "only a call can be uncertain: leave out a %s that is", awaitKindNames[a.Kind])
	case ofPool != (a.Pool != ""):
		return Invalid("pool", "the kinds checkout and pool, and no others, give the pool's id")
	case (a.Kind == AwaitPool) != (a.Limit > 0), a.Limit > MaxPoolLimit:
		return Invalid("limit", "the kind pool, and no other, gives the pool's size, from 1 to %d", MaxPoolLimit)
	case a.Kind != AwaitCheckout && (a.Kind == AwaitStatement) != (a.Connection != ""):
		return Invalid("connection", "the kind statement names its connection, a checkout may, and no other does")
	case ofPool && CheckCallID("pool", a.Pool) != nil:
		return Invalid("pool", "the id of a pool is 1 to %d bytes of printable ASCII", MaxCallBytes)
	}
	return checkText("connection", a.Connection, MaxNameBytes)
}
