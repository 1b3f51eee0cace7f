package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	maxSamples    = 1 << 17 // latencies kept of one run
	minRounds     = 2       // steps of each client, on average
	maxWarmUp     = time.Second
	progressEvery = 250 * time.Millisecond
	closeTimeout  = 30 * time.Second
	// drainTimeout bounds the wait for the steps under way at the end of a run.
	drainTimeout = 2 * time.Minute
)

// Result is what one run measured.
type Result struct {
	Workload  string        `json:"workload"`
	Clients   int           `json:"clients"`
	Steps     int64         `json:"steps"`
	Elapsed   wire.Duration `json:"elapsed"`
	PerSecond float64       `json:"per_second"`
	// Median and P99 are of the time to acquire; in a deadlock workload, of the
	// time from the closing request to the victim's answer.
	Median wire.Duration `json:"median"`
	P99    wire.Duration `json:"p99"`
}

// Progress is told now and then how far a run has come.
type Progress func(elapsed time.Duration, steps int64)

// step does one unit of a client's work, and returns the latency to report.
type step func(ctx context.Context) (time.Duration, error)

// run is one run of a workload.
type run struct {
	system      System
	prefix      string
	checkedKeys []checkedKey

	measuring, over atomic.Bool
	workers         []*worker
}

// worker is one client.
type worker struct {
	*run
	number  int
	locker  Locker
	random  *rand.Rand
	steps   atomic.Int64 // that were measured
	rounds  atomic.Int64 // all its steps
	samples []time.Duration

	// Of the pair under way. They are here so that the workload allocates nothing for it.
	began   time.Time
	latency time.Duration
	checked *checkedKey
	held    func(fence uint64) error // whileHeld
}

// Run runs the workload for length, after a warm-up of a fifth of that. Its
// sessions are opened beforehand. Progress may be nil.
func (w Workload) Run(ctx context.Context, system System, length time.Duration, progress Progress) (Result, error) {
	if err := checkBlocking(ctx, system); err != nil {
		return Result{}, err
	}
	idle, err := OpenLockers(ctx, system, w.idle)
	if err != nil {
		return Result{}, err
	}
	defer idle.Close()
	if err := idle.Hold(ctx, 1); err != nil {
		return Result{}, err
	}
	lockers, err := OpenLockers(ctx, system, w.Clients)
	if err != nil {
		return Result{}, err
	}
	defer lockers.Close()

	r := &run{system: system, prefix: newPrefix()}
	r.checkedKeys = newCheckedKeys(r.prefix, w.keys)
	steps := make([]step, len(lockers))
	for i, locker := range lockers {
		r.workers = append(r.workers, &worker{run: r, number: i, locker: locker, random: rand.New(rand.NewPCG(1, uint64(i)))})
		r.workers[i].held = r.workers[i].whileHeld
		steps[i] = w.step(r.workers[i])
		if steps[i] == nil {
			return Result{}, ErrUnsupported
		}
	}
	elapsed, err := r.drive(ctx, steps, length, progress)
	if err != nil {
		return Result{}, err
	}
	return r.result(w, elapsed), nil
}

// drive runs the steps over and over, and returns for how long they were measured.
func (r *run) drive(ctx context.Context, steps []step, length time.Duration, progress Progress) (time.Duration, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, length+drainTimeout, errors.New("the clients are stuck"))
	defer cancel()
	group, working := errgroup.WithContext(ctx)
	for i, w := range r.workers {
		group.Go(func() error {
			// Its own context, or every wait would contend for the lock of one channel.
			own, cancel := context.WithCancel(working)
			defer cancel()
			return w.repeat(own, steps[i])
		})
	}
	// A slow system is given longer, since a run in which its clients had no time
	// for a few steps each would show it as slower still.
	clients := int64(len(r.workers))
	sleep.For(working, min(length/5, maxWarmUp))
	for working.Err() == nil && r.rounds() < clients {
		sleep.For(working, time.Millisecond)
	}
	r.measuring.Store(true)
	began, enough := time.Now(), r.rounds()+minRounds*clients
	for working.Err() == nil && (time.Since(began) < length || r.steps() == 0 || r.rounds() < enough) {
		sleep.For(working, min(progressEvery, max(length-time.Since(began), length/20, time.Millisecond)))
		if progress != nil {
			progress(time.Since(began), r.steps())
		}
	}
	r.measuring.Store(false)
	elapsed := time.Since(began)
	r.over.Store(true)
	err := group.Wait()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return elapsed, err
}

func (w *worker) repeat(ctx context.Context, step step) error {
	room := max(maxSamples/len(w.workers), 16)
	for !w.over.Load() && ctx.Err() == nil {
		latency, err := step(ctx)
		if err != nil {
			return fmt.Errorf("client %d: %w", w.number, err)
		}
		if w.rounds.Add(1); latency == unmeasured || !w.measuring.Load() {
			continue
		}
		// Reservoir sampling keeps memory flat however long the run.
		if n := w.steps.Add(1); len(w.samples) < room {
			w.samples = append(w.samples, latency)
		} else if i := w.random.Int64N(n); i < int64(room) {
			w.samples[i] = latency
		}
	}
	return nil
}

// unmeasured is the latency of a step that is only there as load.
const unmeasured = time.Duration(-1)

func (r *run) steps() (total int64) {
	for _, w := range r.workers {
		total += w.steps.Load()
	}
	return total
}

func (r *run) rounds() (total int64) {
	for _, w := range r.workers {
		total += w.rounds.Load()
	}
	return total
}

func (r *run) result(w Workload, elapsed time.Duration) Result {
	var samples []time.Duration
	for _, worker := range r.workers {
		samples = append(samples, worker.samples...)
	}
	slices.Sort(samples)
	return Result{
		Workload: w.Name, Clients: w.Clients, Steps: r.steps(), Elapsed: wire.Duration(elapsed),
		PerSecond: float64(r.steps()) / elapsed.Seconds(),
		Median:    wire.Duration(samples[len(samples)/2]),
		P99:       wire.Duration(samples[len(samples)*99/100]),
	}
}

// newPrefix keeps a run's keys apart from users' keys, and from other runs'.
func newPrefix() string { return fmt.Sprintf("bench/%08x/", rand.Uint32()) }

func numberedKeys(prefix string, first, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(first+i)
	}
	return keys
}
