package sim

import (
	"io"
	"runtime/debug"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/cluster"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

const maxNodes = 5

// run is what one seed makes of a cluster: its workers and its troubles.
type run struct {
	*Cluster
	habits
	budget  int // calls that workers may yet begin transactions for
	working int

	troubles []trouble
	strikeAt []int // values of budget
	ambushes int
	unmended int
}

// Run simulates one seed, with or without faults, and returns the first
// violation. trace may be nil.
func Run(seed uint64, faults bool, trace io.Writer) (counts Counts, err error) {
	dice := sched.New(^seed)
	r := &run{Cluster: NewCluster(drawSetup(dice, seed, trace)), habits: drawHabits(dice)}
	r.hasSites = true
	defer func() {
		if cause := recover(); cause != nil {
			r.broke(check.RuleInvariant, "%v\n%s", cause, debug.Stack())
		}
		counts, err = r.counts, r.failure
	}()
	if r.tracing() {
		r.tracef("seed %d: %d nodes, hop %v, %+v, %+v", seed, r.setup.Nodes, r.setup.Hop, r.habits, r.setup.Options)
	}
	r.working, r.budget = 2+dice.IntN(5), sched.Pick(dice, 8, 12, 12, 16, 16, 24, 24, 60)
	if faults {
		r.drawTroubles(dice)
	}
	if r.row > 0 {
		for _, name := range []string{"east", "west"}[:1+dice.IntN(2)] {
			db := r.outside.addDatabase(name, dice.Percent(75))
			db.period *= sched.Pick[time.Duration](dice, 1, 8)
			db.numbered, db.repeats = dice.Percent(75), sched.Pick(dice, 0, 30)
		}
	}
	r.connections.size = int(r.limit) - 1 + r.row/20
	r.Settle()
	for range r.working {
		r.After(r.Skewed(r.setup.Hop), (&worker{run: r}).begin)
	}
	r.await("the workers and the faults to end", func() bool { return r.working == 0 && r.unmended == 0 })
	r.drain(r.keys)
	return r.counts, r.Check()
}

func drawSetup(dice *sched.Scheduler, seed uint64, trace io.Writer) Setup {
	const ms = wire.Duration(time.Millisecond)
	options := core.DefaultOptions()
	options.Timing = cluster.Timing{
		Tick: 200 * ms, GiveUp: sched.Pick(dice, 400*ms, 2000*ms), SlowAck: sched.Pick(dice, 200*ms, 1000*ms),
		SlowReady: sched.Pick(dice, 200*ms, 1000*ms), Probation: sched.Pick(dice, 0, 200*ms),
		SlowDisk: sched.Pick(dice, 200*ms, 1000*ms), Straggler: sched.Pick(dice, 0, 200*ms), Near: sched.Pick(dice, 0, 50*ms),
		Linger: sched.Pick(dice, 0, 5*ms, 100*ms),
		Round:  1000 * ms, StuckAfter: 500 * ms, SourceTTL: 1000 * ms, MinBound: sched.Pick(dice, 1000*ms, 2000*ms),
	}
	options.Headroom = sched.Pick(dice, 4, 16, options.Headroom, options.Headroom)
	options.Limits.Tokens = sched.Pick(dice, 0, 1, 8, 8)
	options.Limits.Buckets = sched.Pick(dice, 0, 1, 3, 8)
	options.InlineEntries = sched.Pick(dice, -1, -1, -1, options.InlineEntries)
	options.StartGrace = sched.Pick(dice, 0, options.Timing.MinBound)
	options.CompactAt, options.FillChanges = sched.Pick(dice, 0, options.CompactAt), sched.Pick(dice, 1, 3, options.FillChanges)
	hop := sched.Pick(dice, 2*time.Millisecond, 10*time.Millisecond)
	return Setup{
		Seed: seed, Nodes: sched.Pick(dice, 1, 2, 3, 3, 3, 3, 3, 3, 4, maxNodes), Options: options, Trace: trace,
		Hop: hop, ClientHop: hop / sched.Pick[time.Duration](dice, 1, 8), Silence: 100 * time.Millisecond,
		Write: hop / sched.Pick[time.Duration](dice, 1, 20), Sync: hop * sched.Pick[time.Duration](dice, 1, 4), Epoch: sched.Pick(dice, firstEpoch, 2*firstEpoch),
		Jitter: true, Drift: dice.Percent(50),
	}
}

func drawHabits(dice *sched.Scheduler) habits {
	some := func(chances ...int) int { return sched.Pick(dice, chances...) }
	h := habits{
		keys: []string{"a", "b", "c", "d"}[:some(1, 2, 2, 3, 3, 4)], limit: 2 + dice.Uint32N(3),
		shared: some(0, 40, 80), permit: some(0, 0, 0, 70, 200), resize: some(0, 30), multiKey: some(0, 15, 40),
		try: some(0, 0, 10, 40), briefWait: some(0, 20, 60),
		release: some(0, 20, 45), look: some(0, 20), read: some(0, 0, 0, 15), row: some(0, 0, 0, 0, 0, 50, 60),
		roam: some(0, 10, 60), oneShot: some(0, 30), releaseOnDeadlock: some(0, 50), durable: some(0, 0, 50, 100),
		meddle: some(0, 10, 40), echo: some(0, 0, 40), linger: some(0, 0, 0, 4), die: some(0, 0, 0, 10), abort: some(0, 0, 8),
	}
	h.early = some(0, 50, 100)
	if dice.Percent(60) {
		h.nest, h.callOut = some(0, 30, 60, 60), some(0, 0, 30, 60)
		h.goOn, h.uncertain, h.giveUp = some(0, 20, 70), some(0, 0, 40), some(0, 20, 60)
	}
	if dice.Percent(15) {
		h.atLeast, h.atMost = some(0, 30, 60), some(0, 50, 100)
	}
	if dice.Percent(15) {
		h.checkOut, h.row = some(40, 70), some(0, 0, 40, 70)
	}
	if h.checkOut > 0 && h.row > 0 { // a statement's cycle takes several steps of each session
		h.keys, h.shared, h.permit, h.try, h.briefWait, h.release, h.look = h.keys[:1], 0, 0, 0, 0, 0, 0
	}
	return h
}

func (r *run) drawTroubles(dice *sched.Scheduler) {
	for range 1 + dice.IntN(3) {
		r.troubles = append(r.troubles, sched.Pick(dice, troubles...))
		r.strikeAt = append(r.strikeAt, dice.IntN(r.budget-r.working))
	}
	r.ambushes, r.ambush = sched.Pick(dice, 0, 1, 2), r.waylay
}

// spend counts a call. Faults are timed by calls, so that they meet some.
func (r *run) spend() {
	r.budget--
	for _, at := range r.strikeAt {
		if at == r.budget {
			r.unmended++
			r.After(r.Skewed(3*r.setup.Hop), func() {
				r.unmended--
				r.strike(r.anyMachine())
			})
		}
	}
}
