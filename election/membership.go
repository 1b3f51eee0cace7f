package election

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// ErrNeeded means that the cluster could not go on without a node.
var ErrNeeded = errors.New("the voters that would remain have no reachable majority")

// Node is a node that is in the Raft configuration, or is about to be.
type Node struct {
	ID        wire.NodeID
	Name, URL string // the name is the id, until one is known
	Voter     bool
	Alive     bool // it is this node, or has a link to it
}

// Nodes lists the cluster's nodes by name, those that are down included.
func (c *Cluster) Nodes() []Node {
	servers, removed := c.servers(), c.state.removals()
	listed := maps.Clone(servers)
	listed[c.self] = true
	for _, contact := range c.port.Contacts() {
		if (c.port.Linked(contact.ID) || c.gossip.isAlive(contact.ID)) && !slices.Contains(removed, contact.ID) {
			listed[contact.ID] = true
		}
	}
	var nodes []Node
	for id := range listed {
		contact, _ := c.port.Contact(id)
		nodes = append(nodes, Node{ID: id, Name: cmp.Or(contact.Name, id.String()), URL: contact.URL, Voter: servers[id], Alive: c.port.Linked(id)})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return nodes
}

// Voters returns the voters of Raft's latest configuration.
func (c *Cluster) Voters() []wire.NodeID { return c.voters() }

// Remove takes a node out of the cluster for good. Only the leader can, and it
// may remove itself. Removing a node twice is no error.
func (c *Cluster) Remove(id wire.NodeID) error {
	c.admission.reconfiguring.Lock()
	defer c.admission.reconfiguring.Unlock()
	return c.admission.remove(id)
}
