package election

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Standing is what a node knows of the election.
type Standing struct {
	Leader wire.NodeID // 0 unless one is known, linked and taking part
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

// quietElection is how long there may be no leader, beyond the time that an
// election takes, before the log says why.
const quietElection = 2 * time.Second

// announcer tells the package's user each time the standing changes. It never
// waits for Raft, which may be stuck on the disk.
type announcer struct {
	consensus         *consensus
	roster            *roster
	delays            func() delays
	unfit, leaderless *reasons
	changed           *signal
	onChange          func(Standing)
	log               *slog.Logger

	// caughtUp is the last term that this node led with every earlier command applied.
	caughtUp atomic.Uint64

	// Only run uses these.
	last       Standing
	lastLeader time.Time // when there last was one
	explained  string    // what the log has said of there being none
}

func (a *announcer) run(ctx context.Context) {
	a.lastLeader = time.Now()
	repeat(ctx, a.changed, raftTimeout/4, func() {
		now := a.look()
		if now.Leading && a.last.Leading && now.Term != a.last.Term {
			now.Leading = false
			a.changed.raise()
		}
		if !now.equal(a.last) && a.onChange != nil && ctx.Err() == nil {
			a.onChange(now)
		}
		a.last = now
		a.explain(now)
	})
}

func (a *announcer) look() Standing {
	self := a.roster.self()
	s := Standing{Term: a.consensus.raft.CurrentTerm(), Leader: a.consensus.leader(), Voters: a.consensus.voters(), Unfit: a.unfit.String()}
	if !a.roster.isPresent(self) || !a.roster.isPresent(s.Leader) || s.Leader == self && !a.consensus.leads(s.Term) {
		s.Leader = 0
	}
	s.Leading = s.Leader == self && a.caughtUp.Load() == s.Term

	why := ""
	if s.Leader == 0 && len(s.Voters) > 0 && a.roster.isPresent(self) {
		why = a.roster.whyNoLeader(s.Voters)
	}
	a.leaderless.set("election", why)
	if s.Leader == 0 {
		s.Leaderless = a.leaderless.String()
	}
	return s
}

// explain logs why there is no leader, once for each reason that lasts.
func (a *announcer) explain(s Standing) {
	d := a.delays()
	switch {
	case s.Leader != 0 && a.explained != "":
		a.log.Info("a leader is elected", "after", time.Since(a.lastLeader).Round(time.Millisecond))
		a.lastLeader, a.explained = time.Now(), ""
	case s.Leader != 0 || len(s.Voters) == 0 || s.Leaderless == "":
		a.lastLeader = time.Now()
	case s.Leaderless != a.explained && time.Since(a.lastLeader) > quietElection+2*d.election():
		a.explained = s.Leaderless
		a.log.Warn("there is no leader, so no deadlock is broken and the view cannot change",
			"reason", s.Leaderless, "slowest_write", d.write.Round(time.Millisecond), "longest_round_trip", d.roundTrip.Round(time.Millisecond))
	}
}

// catchUp waits, in each term that this node leads, until its Machine has every
// command of earlier terms.
func (a *announcer) catchUp(ctx context.Context) {
	repeat(ctx, a.changed, raftTimeout/4, func() {
		term := a.consensus.raft.CurrentTerm()
		if !a.consensus.leads(term) || a.caughtUp.Load() == term {
			return
		}
		err := await(ctx, a.consensus.raft.Barrier(0))
		if err == nil && a.consensus.leads(term) {
			a.caughtUp.Store(term)
			a.changed.raise()
		}
	})
}
