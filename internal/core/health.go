package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/internal/core/planner"
)

// Health tells an operator how a node is. It is valid until the node's next input.
type Health struct {
	cluster *cluster.State
	facts   *planner.Facts
	diskErr error
}

// Health returns how the node is.
func (n *Node) Health() Health { return Health{n.cluster, n.planner.Facts(), n.disk.Err()} }

// readyThrough is how long a view change can take without the node ceasing to be
// ready. Calls wait that out, and a load balancer should too.
const readyThrough = wire.Duration(time.Second)

const diskStalled = "the disk of this node's data directory is not answering, so the others go on without it if they can; check the disk or its volume"

// NotReady returns why clients should not use this node, or "". A grace period is no
// such reason, since the sessions that survived must still be renewed.
func (h Health) NotReady() string {
	c, own := h.cluster, h.cluster.Links.Own()
	switch {
	case own.Leaving:
		return "this node is leaving"
	case c.Standing.Unfit != "":
		return c.Standing.Unfit
	case h.diskErr != nil:
		return fmt.Sprintf("this node cannot write its journal (%v); free some room or mend the disk, and it rejoins by itself", h.diskErr)
	case own.Stalled:
		return diskStalled
	case c.Self == nil || c.DownFor(readyThrough):
		return "this node is in no active view: " + h.whyNoView()
	}
	return ""
}

func (h Health) whyNoView() string {
	standing := &h.cluster.Standing
	if len(standing.Voters) == 0 {
		return cmp.Or(standing.Leaderless, "it has not found a cluster yet")
	}
	_, obstacle := h.facts.Draft()
	switch {
	case standing.Leader == 0 && obstacle != "" && standing.Leaderless != "":
		return obstacle + "; " + standing.Leaderless
	case standing.Leader == 0:
		return cmp.Or(obstacle, standing.Leaderless, "no leader is elected")
	}
	return cmp.Or(obstacle, "it is waiting to be admitted")
}

// GraceLeft returns for how much longer nothing will be granted, or 0.
func (h Health) GraceLeft() wire.Duration {
	if h.cluster.Config.Grace == 0 {
		return 0
	}
	return max(h.facts.GraceLeft, wire.Duration(time.Millisecond))
}

// Warning returns what is wrong that does not make the node unready, or "".
func (h Health) Warning() string {
	c := h.cluster
	switch {
	case c.Config.Grace > 0:
		return describeGrace(&c.Config, h.GraceLeft())
	case c.Standing.Leader == 0 && c.Standing.Leaderless != "":
		return "no deadlock can be broken, since there is no detector: " + c.Standing.Leaderless
	}
	return ""
}

func describeGrace(config *ledger.Config, left wire.Duration) string {
	why := "some sessions were lost, or restored from a backup, and their clients may still count on their locks"
	if config.Founding {
		why = "this cluster is new, and cannot know whether an earlier one at its address granted locks that are still held"
	}
	return fmt.Sprintf("nothing is granted for another %v: %s. If no client can have one, lockd cluster end-grace ends this", left.Std().Round(time.Second), why)
}

// Unreachable is the state of a node that this one has no link to.
const Unreachable = "unreachable"

// StateOf returns what a node is doing, as far as this one can tell.
func (h Health) StateOf(id wire.NodeID) string {
	switch s := h.facts.Statuses[id]; {
	case s == nil:
		return Unreachable
	case s.Leaving:
		return "leaving"
	case h.facts.Config.Active.Has(id, s.Boot):
		return "active"
	}
	return "joining"
}

// CanRemove returns nil if the voters that would be left without id could still
// make a view that has every session, or else why not. The node's own list of voters
// may not show the last removal yet, so they are given.
func (h Health) CanRemove(id wire.NodeID, voters []wire.NodeID) *wire.Problem {
	voters = slices.DeleteFunc(slices.Clone(voters), func(other wire.NodeID) bool { return other == id })
	up := slices.DeleteFunc(h.facts.Running(), func(other wire.NodeID) bool { return !slices.Contains(voters, other) })
	if len(up) <= len(voters)/2 {
		return wire.Invalid("node", "without it only %d of %d voters would be running, which is no majority; remove the nodes that are down first", len(up), len(voters))
	}
	if h.facts.Statuses[id] == nil { // the operator gives up its copies
		return nil
	}
	stays := func(holder wire.NodeID) bool { return slices.Contains(up, holder) }
	for _, home := range h.facts.Config.Active.Members {
		if holders := home.Holders(); slices.Contains(holders, id) && !slices.ContainsFunc(holders, stays) {
			return wire.Problemf(wire.CodeUnavailable, "that node has the last copy of the sessions of %s; try again once the next view has copied them", home.Name)
		}
	}
	return nil
}

// HandedOver reports, after Leave, whether there is nothing more to wait for:
// the cluster has gone on without this node, or cannot.
func (h Health) HandedOver() bool {
	c := h.cluster
	if c.Self == nil && !c.In(c.Config.Latest()) && !c.Standing.Leading {
		return true
	}
	staying := slices.DeleteFunc(h.facts.Running(), func(id wire.NodeID) bool {
		return h.facts.Statuses[id].Leaving || h.facts.Statuses[id].Unfit
	})
	return len(staying) <= len(h.facts.Voters)/2
}
