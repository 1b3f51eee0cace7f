package core

import (
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/lockmgr"
)

// Options is what a Node is made with.
type Options struct {
	ID     wire.NodeID
	Boot   uint64 // random, and new for each process
	Name   string
	Limits lockmgr.Limits
	Timing Timing
	// Headroom is how far ahead of the clocks the fence ceiling is put. It is
	// raised again when half is used.
	Headroom int64
	// InlineEntries is the size up to which a cut is analysed within the step.
	InlineEntries int
	// Retained tells that the driver keeps outputs past the next input, so their
	// memory must not be used again.
	Retained bool
}

// Timing is how patient a node is. None of it bears on safety.
type Timing struct {
	// Tick is the period of housekeeping. Patience with other nodes is counted
	// in ticks, so that a node's own pause is not blamed on them.
	Tick wire.Duration

	GiveUp    wire.Duration // without an active view, before calls fail
	SlowAck   wire.Duration // for a backup, before it is dropped
	SlowReady wire.Duration // for a member of a new view, likewise; doubles each time
	Probation wire.Duration // after a first eviction; doubles each time

	Round      wire.Duration // between snapshots that nothing triggered
	StuckAfter wire.Duration
	SourceTTL  wire.Duration

	// MinBound is the lease bound that every home has without asking, so that
	// sessions with the default ttl never wait for Raft.
	MinBound wire.Duration
}

// DefaultOptions returns what a server runs with, but for who it is.
func DefaultOptions() Options {
	const ms = wire.Duration(time.Millisecond)
	return Options{
		Limits:        lockmgr.Limits{Sessions: 1_000_000, Holds: 5_000_000, Waiters: 1_000_000, Tokens: 16_384},
		Headroom:      1 << 32,
		InlineEntries: 256,
		Timing: Timing{
			Tick: 100 * ms, GiveUp: 4000 * ms, SlowAck: 3000 * ms, SlowReady: 10_000 * ms, Probation: 500 * ms,
			Round: 500 * ms, StuckAfter: 30_000 * ms, SourceTTL: 10_000 * ms, MinBound: wire.DefaultTTL,
		},
	}
}

func (t *Timing) ticks(d wire.Duration) uint64 { return uint64(d / t.Tick) }
