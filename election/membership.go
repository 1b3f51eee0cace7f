package election

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
)

// promotionLag is how many entries a newcomer may be behind when it gets a vote.
const promotionLag = 64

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

// Remove takes a node out of the cluster for good. Only the leader can, and it
// may remove itself. Removing a node twice is no error.
func (c *Cluster) Remove(id wire.NodeID) error {
	c.reconfiguring.Lock()
	defer c.reconfiguring.Unlock()
	if c.raft.State() != raft.Leader {
		return ErrNotLeader
	}
	remaining := slices.DeleteFunc(c.voters(), func(voter wire.NodeID) bool { return voter == id })
	if 2*len(c.linked(remaining)) <= len(remaining) {
		return fmt.Errorf("%w: add a node or bring one back first", ErrNeeded)
	}
	// The record comes first, so that a next leader finishes the job rather
	// than adding the node back.
	if _, err := c.commit(removalEntry, binary.BigEndian.AppendUint32(nil, uint32(id))); err != nil {
		return err
	}
	if err := await(c.ctx, c.raft.RemoveServer(serverID(id), 0, 0)); err != nil {
		return err
	}
	c.changed.raise()
	return nil
}

// banRemoved shuts out the removed nodes that Raft no longer needs. A leader that
// removes itself is needed until that is committed.
func (c *Cluster) banRemoved() {
	servers, banned := c.servers(), map[wire.NodeID]bool{}
	for _, id := range c.state.removals() {
		if _, member := servers[id]; !member && !c.state.isCommitted(id) {
			banned[id] = true
		}
	}
	c.port.Ban(banned)
}

// admit keeps the Raft configuration in step with the nodes that turn up.
func (c *Cluster) admit() {
	var settled uint64 // the last term in which the state had every removal
	for c.ctx.Err() == nil {
		changed, pause := c.changed.next(), time.Second
		c.banRemoved()
		if term := c.raft.CurrentTerm(); c.leads(term) && c.nextChange() != nil {
			if settled != term && await(c.ctx, c.raft.Barrier(0)) == nil {
				settled = term
			}
			if settled == term {
				c.reconfigure()
			}
			pause = commitTimeout
		}
		sleep(c.ctx, pause, changed)
	}
}

func (c *Cluster) reconfigure() {
	c.reconfiguring.Lock()
	defer c.reconfiguring.Unlock()
	if change := c.nextChange(); change != nil {
		if future := change(); future != nil {
			if err := await(c.ctx, future); err != nil {
				c.log.Debug("cannot change the Raft configuration", "reason", err)
			}
		}
	}
}

// nextChange returns one step towards the right configuration, or nil if it is
// right. The step does nothing if all that is left is to wait for a newcomer.
func (c *Cluster) nextChange() (change func() raft.Future) {
	servers, removed := c.servers(), c.state.removals()
	for _, id := range removed {
		if _, member := servers[id]; member {
			return func() raft.Future { return c.raft.RemoveServer(serverID(id), 0, 0) }
		}
	}
	for _, contact := range c.port.Contacts() {
		id := contact.ID
		votes, member := servers[id]
		switch match := c.transport.matchOf(id); {
		case votes || !c.port.Linked(id) || slices.Contains(removed, id):
		case !member:
			return func() raft.Future { return c.raft.AddNonvoter(serverID(id), serverAddress(id), 0, 0) }
		case match > 0 && match+promotionLag >= c.raft.LastIndex():
			return func() raft.Future {
				c.log.Info("adding a voter", "peer", contact.Name, "id", id)
				return c.raft.AddVoter(serverID(id), serverAddress(id), 0, 0)
			}
		default:
			change = func() raft.Future { return nil }
		}
	}
	return change
}
