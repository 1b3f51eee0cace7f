package core

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/internal/core/planner"
	"github.com/lockd/lockd/lockmgr"
)

// Options is what a Node is made with.
type Options struct {
	ID   wire.NodeID
	Boot uint64 // random, and new for each process
	Name string

	Limits lockmgr.Limits
	// MaxBytes bounds the memory of the whole cluster's sessions, holds and waits.
	MaxBytes int64
	Timing   cluster.Timing
	planner.Settings
	journal.LogLimits
	// InlineEntries is the size up to which a cut is analysed within the step.
	InlineEntries int
}

// DefaultOptions returns what a server on loopback runs with, but for who it is.
func DefaultOptions() Options {
	const ms = wire.Duration(time.Millisecond)
	return Options{
		Limits:   lockmgr.Limits{Sessions: 1_000_000, Holds: 5_000_000, Waiters: 1_000_000, Tokens: 16_384, Buckets: lockmgr.MaxBuckets},
		MaxBytes: 4 << 30,
		Timing: cluster.Timing{
			Tick: 100 * ms, GiveUp: 4000 * ms, SlowDisk: 1200 * ms, SlowAck: 3000 * ms, SlowReady: 10_000 * ms,
			Probation: 500 * ms, Straggler: 2000 * ms, Near: ms / 2, Linger: 5 * ms,
			Round: 500 * ms, StuckAfter: 30_000 * ms, SourceTTL: 10_000 * ms, SourceRepeat: 150 * ms, MinBound: wire.DefaultTTL,
		},
		// When a home is lost, fences jump to the ceiling. The floor from the wall
		// clock must catch up with that within the grace period, and takes 17 s to.
		Settings:      planner.Settings{Headroom: 1 << 25},
		LogLimits:     journal.LogLimits{CompactAt: 32 << 20, FillChanges: 2048},
		InlineEntries: 256,
	}
}
