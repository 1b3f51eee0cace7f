package server

import (
	"cmp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
)

// health asks something of the core's health.
func health[T any](n *Node, ask func(core.Health) T) T {
	return read(n.driver, func() T { return ask(n.driver.core.Health()) })
}

// Ready returns nil if clients can use the node, or else why not.
func (n *Node) Ready() error {
	if err := n.Alive(); err != nil && n.driver.stuck() {
		return wire.Problemf(wire.CodeUnavailable, "%v", err) // asking the core would hang too
	}
	if why := health(n, core.Health.NotReady); why != "" {
		return wire.Problemf(wire.CodeUnavailable, "%s", why)
	}
	return nil
}

// Alive returns nil unless the node is stuck. It does not take the node's lock.
func (n *Node) Alive() error { return n.tasks.cluster.Alive() }

// Warning returns what is wrong with a node that is ready and what to do about it, or "".
func (n *Node) Warning() string {
	return cmp.Or(health(n, core.Health.Warning), n.tasks.cluster.Warning())
}
