package server

// Alive returns nil unless the node is stuck. It does not take the node's lock.
func (n *Node) Alive() error { return n.cluster.Alive() }

// Warning returns what slows the node down and what to do about it, or "".
func (n *Node) Warning() string { return n.cluster.Warning() }
