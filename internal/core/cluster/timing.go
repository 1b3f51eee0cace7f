package cluster

import "github.com/lockd/lockd/api/wire"

// Timing is how patient a node is. Only Straggler bears on safety, and only if
// a file has lost its tail in a way that cannot be noticed.
type Timing struct {
	Tick wire.Duration // the period of housekeeping

	GiveUp    wire.Duration // without an active view, before calls fail
	SlowDisk  wire.Duration // for its own disk, before it asks to be left out
	SlowAck   wire.Duration // for a backup, before it is dropped
	SlowReady wire.Duration // for a member of a new view, likewise; doubles each time
	Probation wire.Duration // after a first eviction; doubles each time
	// Straggler is how long a restarted node's copy waits to be compared with those
	// of nodes that have not come back yet.
	Straggler wire.Duration

	Round      wire.Duration // between snapshots that nothing triggered
	StuckAfter wire.Duration
	SourceTTL  wire.Duration
	// SourceRepeat is how soon a report that has no After, and says nothing new,
	// is taken for a proxy's copy of the last.
	SourceRepeat wire.Duration

	// MinBound is the lease bound that every home has without asking, so that
	// sessions with the default ttl never wait for Raft.
	MinBound wire.Duration
	// Near is the longest trip to a home's backups that costs less than a message does.
	// Nearer than that, batches go one at a time.
	Near wire.Duration
	// Linger is how long what nobody waits for is kept back, to go with something else.
	Linger wire.Duration
}

// Ticks returns d in ticks.
func (t *Timing) Ticks(d wire.Duration) uint64 { return uint64(d / t.Tick) }
