package election

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
)

// Standing is what a node knows of the election.
type Standing struct {
	Leader wire.NodeID // 0 if unknown
	// Leading is true once this node leads and its Machine has every command of
	// earlier terms. It is false for at least one call between two terms.
	Leading bool
	Term    uint64
	Voters  []wire.NodeID // sorted
	// Unfit, unless empty, is why this node must take no part in granting, and
	// what the operator can do about it.
	Unfit string
	// Leaderless, unless empty, is what is known of why there is no leader.
	Leaderless string
}

func (s Standing) equal(other Standing) bool {
	return s.Leader == other.Leader && s.Leading == other.Leading && s.Term == other.Term && slices.Equal(s.Voters, other.Voters) &&
		s.Unfit == other.Unfit && s.Leaderless == other.Leaderless
}

func (c *Cluster) watchStanding() {
	var last Standing
	publish := func(next Standing) {
		if !next.equal(last) && c.config.OnChange != nil && c.ctx.Err() == nil {
			c.config.OnChange(next)
		}
		last = next
	}
	c.repeat(raftTimeout/4, func() {
		now := Standing{Term: c.raft.CurrentTerm(), Leader: c.leader(), Voters: c.voters(), Unfit: c.unfit.String()}
		if now.Leader == 0 {
			now.Leaderless = c.leaderless.String()
		}
		leads := c.leads(now.Term)
		now.Leading = leads && last.Leading && last.Term == now.Term
		publish(now)
		if leads && !now.Leading && c.await(context.Background(), c.raft.Barrier(0)) == nil && c.leads(now.Term) {
			publish(Standing{Leader: c.self, Leading: true, Term: now.Term, Voters: c.voters(), Unfit: c.unfit.String()})
		}
	})
}

// leads reports whether Raft takes this node for the leader of term.
func (c *Cluster) leads(term uint64) bool {
	return c.raft.State() == raft.Leader && c.raft.CurrentTerm() == term
}
