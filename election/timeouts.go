package election

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// raftTimeout is the heartbeat timeout, the election timeout and the
	// leader's lease, where disks and the network take no time. A pause this
	// long costs an election and nothing else.
	raftTimeout = 200 * time.Millisecond

	// Above these for slowFor, the node warns that the cluster is slow. The first few
	// measurements may show only that the machine was busy.
	slowWrite     = 100 * time.Millisecond
	slowRoundTrip = 100 * time.Millisecond
	slowFor       = time.Second

	slowDiskAdvice = "this node's disk is slow, which delays failover and the breaking of deadlocks: put its data directory on a local SSD"
	distanceAdvice = "another node is far away, which delays grants and failover: keep the nodes in one region"
)

// delays are what an election has to wait for.
type delays struct {
	ownWrite time.Duration
	// write and roundTrip are the longest among the voters that take part.
	write, roundTrip time.Duration
}

// heartbeat is how much longer than raftTimeout a follower waits to hear from a
// leader. After a vote, that takes its own write, perhaps behind a probe, and a
// round trip.
func (d delays) heartbeat() time.Duration { return 2*d.roundTrip + 3*d.ownWrite }

// election is how much longer than raftTimeout a vote may take. A new connection
// and the call are five round trips. The candidate writes and then the voter
// does, each perhaps behind a probe.
func (d delays) election() time.Duration { return 5*d.roundTrip + 5*d.write }

// timeouts keeps Raft's timeouts in step with the delays that are measured.
type timeouts struct {
	consensus *consensus
	disk      *disk
	vitals    *vitals
	warnings  *reasons
	log       *slog.Logger

	mu     sync.Mutex
	latest delays
}

func (t *timeouts) delays() delays {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

func (t *timeouts) run(ctx context.Context, changed *signal) {
	diskFineAt, distanceFineAt := time.Now(), time.Now()
	repeat(ctx, changed, raftTimeout/4, func() {
		d := t.measure()
		t.apply(d)
		t.warn(slowDiskAdvice, d.ownWrite, slowWrite, &diskFineAt)
		t.warn(distanceAdvice, d.roundTrip, slowRoundTrip, &distanceFineAt)
	})
}

func (t *timeouts) measure() delays {
	own := t.disk.current().typical
	d := delays{ownWrite: own, write: own}
	for _, id := range t.consensus.voters() {
		if other := t.vitals.of(id); !other.withdrawn {
			d.write, d.roundTrip = max(d.write, other.write), max(d.roundTrip, other.roundTrip)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = d
	return d
}

func (t *timeouts) apply(d delays) {
	_ = t.consensus.adjust(func(config *raft.ReloadableConfig) { // lease <= heartbeat <= election, so it is valid
		config.HeartbeatTimeout, config.ElectionTimeout = raftTimeout, raftTimeout+d.election()
		// A leader spaces its heartbeats by its own timeout, and they must come
		// well within its lease, which cannot be changed.
		if t.consensus.raft.State() == raft.Follower {
			config.HeartbeatTimeout += d.heartbeat()
		}
	})
}

// warn takes advice back only well below the limit, so that it does not flicker.
func (t *timeouts) warn(advice string, measured, limit time.Duration, fineAt *time.Time) {
	if measured <= limit {
		*fineAt = time.Now()
	}
	switch {
	case time.Since(*fineAt) > slowFor:
		isNews := t.warnings.set(advice, advice)
		if isNews {
			t.log.Warn(advice, "takes", measured.Round(time.Millisecond))
		}
	case measured < limit/4:
		t.warnings.set(advice, "")
	}
}

// Warning returns what slows this node down and what to do about it, or "".
func (c *Cluster) Warning() string {
	if err := c.Alive(); err != nil {
		return err.Error()
	}
	return c.timeouts.warnings.String()
}
