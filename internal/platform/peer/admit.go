package peer

import (
	"errors"
	"fmt"
	"slices"
)

var (
	errOtherNode  = errors.New("another node has that address now")
	errNotCleared = errors.New("one of the two nodes is not cleared to take part")
)

// receive decides what becomes of a call.
func (p *Port) receive(caller Hello) error {
	ours := p.config.Dir.Identity().Cluster
	switch {
	case slices.Contains(ours.Replaces, caller.Cluster.ID):
		return Replaced
	case caller.To == 0 || caller.To == p.self.ID:
		return p.admit(caller)
	case caller.ToName == "" || caller.ToName != p.self.Name:
		return errOtherNode
	}
	// The caller knew a node of this name at this address. So this is that node,
	// wiped, and it belongs in the caller's cluster.
	if ours.ID != 0 && ours.ID != caller.Cluster.ID && caller.Status.CountsYou && caller.ToAddr == p.self.Addr {
		p.config.Guard.Claimed(caller)
	}
	if err := p.joinCluster(caller); err != nil {
		return err
	}
	p.Learn(caller.From)
	return errOtherNode
}

// admit judges the other end of a connection. The error may be a Verdict.
func (p *Port) admit(other Hello) error {
	if err := p.joinCluster(other); err != nil {
		return err
	}
	if other.From.ID == p.self.ID {
		return p.judgeTwin(other)
	}
	if p.isBanned(other.From.ID) {
		return Removed
	}
	if err := p.checkOnlyProcess(other); err != nil {
		return err
	}
	if verdict := p.config.Guard.Judge(other); verdict != "" {
		return verdict
	}
	return nil
}

// joinCluster fails if the other node is of another cluster. A node without a
// cluster joins the first that it meets, and from then on cannot found another.
func (p *Port) joinCluster(other Hello) error {
	cluster, err := p.config.Dir.Enlist(other.Cluster)
	if err != nil {
		return refusal{err}
	}
	if other.Cluster.ID != 0 && other.Cluster.ID != cluster {
		return refusal{fmt.Errorf("it belongs to cluster %v and this node to %v: correct --join, or empty the data directory of the node that should move", other.Cluster.ID, cluster)}
	}
	return nil
}

// judgeTwin judges a node with this node's id. That is this very process, if
// --join lists it. Of two processes, the later one is the copy.
func (p *Port) judgeTwin(other Hello) error {
	ours := p.hello(other.From.ID)
	switch {
	case other.Process == ours.Process:
		return nil
	case ours.Status.Cleared && ours.Uptime > other.Uptime:
		return Copy
	}
	return refusal{errors.New("it has this node's id, so one data directory is a copy of the other: stop the copy and empty its directory")}
}

// checkOnlyProcess fails if the port has a link to another process of the same
// node. That may be a restart that has not been noticed, so it calls the linked
// process: only its answer proves a copy.
func (p *Port) checkOnlyProcess(other Hello) error {
	id := other.From.ID
	l := p.linkTo(id)
	if l == nil || l.conn.process == other.Process {
		return nil
	}
	linked, _ := p.Contact(id)
	s, answer, err := p.greet(p.ctx, linked.Addr, id, Knock)
	if err == nil {
		s.Close()
	}
	switch {
	case err == nil && answer.Process == l.conn.process:
		return Copy
	case err == nil, isRefused(err), p.linkTo(id) != l:
		return nil
	}
	return errNotCleared
}

// bothCleared fails for a connection that would carry more than its handshake
// while either end is not cleared.
func bothCleared(caller, answer Hello) error {
	if caller.Kind != Knock && (!caller.Status.Cleared || !answer.Status.Cleared) {
		return errNotCleared
	}
	return nil
}
