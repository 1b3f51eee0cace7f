package election

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

const (
	// promotionLag is how many entries a newcomer may be behind when it gets a vote.
	promotionLag = 64
	// namesakePatience is how long a newcomer waits for a voter of its name that
	// may only be restarting, or that may have the only copy of some sessions.
	namesakePatience = 5 * time.Second
)

// admission keeps the Raft configuration in step with the nodes that turn up.
// It acts only on the leader.
type admission struct {
	*member
	state   *state
	gossip  *gossip
	matchOf func(wire.NodeID) uint64 // the last entry that a follower confirmed
	inUse   func(wire.NodeID) bool   // Config.InUse

	// reconfiguring keeps a removal from racing the admission of the same node.
	reconfiguring sync.Mutex
	// awaited has since when each newcomer has waited for its namesake.
	awaited map[wire.NodeID]time.Time
}

func (a *admission) run() {
	var caughtUp uint64 // the last term in which the state had every removal
	for a.ctx.Err() == nil {
		changed, pause := a.changed.next(), time.Second
		a.banRemoved()
		term := a.raft.CurrentTerm()
		if a.leads(term) && a.hasWork() {
			pause = commitTimeout
			if caughtUp != term {
				caughtUp = a.catchUp(term)
			}
			if caughtUp == term {
				a.reconfigure()
			}
		} else {
			a.awaited = map[wire.NodeID]time.Time{}
		}
		sleep(a.ctx, pause, changed)
	}
}

// catchUp returns term once the state has every entry of earlier terms, or else 0.
func (a *admission) catchUp(term uint64) uint64 {
	a.awaited = map[wire.NodeID]time.Time{}
	if err := await(a.ctx, a.raft.Barrier(0)); err != nil {
		return 0
	}
	return term
}

// banRemoved shuts out the removed nodes that Raft no longer needs. A leader that
// removes itself is needed until that is committed.
func (a *admission) banRemoved() {
	servers, banned := a.servers(), map[wire.NodeID]bool{}
	for _, id := range a.state.removals() {
		if _, isServer := servers[id]; !isServer && !a.state.isCommitted(id) {
			banned[id] = true
		}
	}
	a.port.Ban(banned)
}

func (a *admission) hasWork() bool { return len(a.leaving()) > 0 || len(a.newcomers()) > 0 }

// leaving returns the removed nodes that are still in the configuration.
func (a *admission) leaving() []wire.NodeID {
	servers := a.servers()
	return slices.DeleteFunc(a.state.removals(), func(id wire.NodeID) bool {
		_, isServer := servers[id]
		return !isServer
	})
}

// newcomers returns the linked nodes that have no vote yet.
func (a *admission) newcomers() []peer.Contact {
	servers, removed := a.servers(), a.state.removals()
	return slices.DeleteFunc(a.port.Contacts(), func(contact peer.Contact) bool {
		return servers[contact.ID] || !a.port.Linked(contact.ID) || slices.Contains(removed, contact.ID)
	})
}

// reconfigure takes each node that is leaving or joining one step further.
func (a *admission) reconfigure() {
	a.reconfiguring.Lock()
	defer a.reconfiguring.Unlock()
	for _, id := range a.leaving() {
		if err := await(a.ctx, a.raft.RemoveServer(serverID(id), 0, 0)); err != nil {
			a.log.Debug("cannot remove a node", "id", id, "reason", err)
			return
		}
	}
	for _, newcomer := range a.newcomers() {
		if err := a.advance(newcomer); err != nil {
			a.log.Debug("cannot admit a node", "peer", newcomer.Name, "reason", err)
		}
	}
}

// advance adds a newcomer without a vote. Once it has caught up it gets one. If
// it stands in for a wiped node, that is removed first, so that the number of
// voters never grows.
func (a *admission) advance(newcomer peer.Contact) error {
	id := newcomer.ID
	if _, isServer := a.servers()[id]; !isServer {
		return await(a.ctx, a.raft.AddNonvoter(serverID(id), serverAddress(id), 0, 0))
	}
	if match := a.matchOf(id); match == 0 || match+promotionLag < a.raft.LastIndex() {
		return nil
	}
	for {
		old, found := predecessor(newcomer, a.otherServers(id))
		if !found || old.Addr != newcomer.Addr && a.port.Linked(old.ID) {
			break
		}
		if !a.mayReplace(old, newcomer) {
			return nil
		}
		if err := a.remove(old.ID); err != nil {
			return err
		}
		a.log.Info("a node has come back empty, and takes its namesake's place", "peer", newcomer.Name, "id", id, "old_id", old.ID)
	}
	a.log.Info("adding a voter", "peer", newcomer.Name, "id", id)
	return await(a.ctx, a.raft.AddVoter(serverID(id), serverAddress(id), 0, 0))
}

func (a *admission) otherServers(id wire.NodeID) []peer.Contact {
	var contacts []peer.Contact
	for other := range a.servers() {
		if contact, known := a.port.Contact(other); known && other != id {
			contacts = append(contacts, contact)
		}
	}
	return contacts
}

// predecessor returns the server that a newcomer would stand in for: the one
// with its name and address, or else the only one with its name. A name that
// several share, as on one host, does not say which is meant.
func predecessor(newcomer peer.Contact, servers []peer.Contact) (old peer.Contact, found bool) {
	namesakes := slices.DeleteFunc(servers, func(server peer.Contact) bool { return server.Name != newcomer.Name })
	for _, namesake := range namesakes {
		if namesake.Addr == newcomer.Addr || len(namesakes) == 1 {
			return namesake, true
		}
	}
	return old, false
}

// mayReplace reports whether old can be given up. If the newcomer has its very
// address and nothing counts on it, there is nothing to wait for.
func (a *admission) mayReplace(old, newcomer peer.Contact) bool {
	moved := old.Addr != newcomer.Addr
	switch {
	case a.port.Linked(old.ID), moved && a.gossip.isAlive(old.ID):
		delete(a.awaited, newcomer.ID)
		return false
	case !moved && (a.inUse == nil || !a.inUse(old.ID)):
		return true
	case a.awaited[newcomer.ID].IsZero():
		a.awaited[newcomer.ID] = time.Now()
	}
	return time.Since(a.awaited[newcomer.ID]) > namesakePatience
}

// remove takes a node out for good. The caller holds reconfiguring.
func (a *admission) remove(id wire.NodeID) error {
	if a.raft.State() != raft.Leader {
		return ErrNotLeader
	}
	remaining := except(a.voters(), id)
	if !isMajority(len(a.linked(remaining)), len(remaining)) {
		return fmt.Errorf("%w: add a node or bring one back first", ErrNeeded)
	}
	// The record comes first, so that a next leader finishes the job rather
	// than adding the node back.
	if _, err := a.commit(a.ctx, removalEntry, binary.BigEndian.AppendUint32(nil, uint32(id))); err != nil {
		return err
	}
	if err := await(a.ctx, a.raft.RemoveServer(serverID(id), 0, 0)); err != nil {
		return err
	}
	a.changed.raise()
	return nil
}
