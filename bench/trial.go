package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/cli/workload"
)

// figures are what one run of a trial measured, by name.
type figures map[string]float64

// trial is one thing to measure. Rows that name the same trial share its runs.
type trial struct {
	name string
	// alone means that it needs fresh servers and spoils them, so it is run once.
	alone bool
	run   func(ctx context.Context, s *site, o *options) (figures, error)
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// load runs a workload, with its crowds at size times their usual.
func load(name string, size float64) trial {
	return trial{name: fmt.Sprint(name, " x", size), run: func(ctx context.Context, s *site, o *options) (figures, error) {
		w, err := workload.Named(name)
		if err != nil {
			return nil, err
		}
		result, err := w.Scaled(size*o.scale).Run(ctx, s.system, o.length, nil)
		return figures{"rate": result.PerSecond, "median": micros(result.Median.Std()), "p99": micros(result.P99.Std())}, err
	}}
}

// singleAtEachNode times one client's acquire through each of three nodes, and takes the
// median. With a leader among them, they differ.
var singleAtEachNode = trial{name: "single at each node", run: func(ctx context.Context, s *site, o *options) (figures, error) {
	medians := make([]float64, 3)
	for node := range medians {
		from := pooled(func(ctx context.Context, n int) (workload.Locker, error) { return s.system.Open(ctx, n+node) })
		measured, err := load("single", 1).run(ctx, &site{system: from}, o)
		if err != nil {
			return nil, err
		}
		medians[node] = measured["median"]
	}
	return figures{"median": median(medians)}, nil
}}

const keysPerHolder = 1000

// holding measures a cluster that holds so many locks: its memory and, if it is
// lockd, its listings and the loss of a node.
func holding(holds int) trial {
	return trial{name: fmt.Sprint(holds, " holds"), alone: true, run: func(ctx context.Context, s *site, o *options) (figures, error) {
		// The holders are not closed: the servers are about to be thrown away.
		holders, err := workload.OpenLockers(ctx, s.system, max(3, int(float64(holds)*o.scale)/keysPerHolder))
		if err != nil {
			return nil, err
		}
		before, err := s.memory()
		if err != nil {
			return nil, err
		}
		if err := holders.Hold(ctx, keysPerHolder); err != nil {
			return nil, err
		}
		time.Sleep(o.length)
		after, err := s.memory()
		measured := figures{"bytes": (after - before) / float64(len(holders)*keysPerHolder)}
		if err != nil || s.lockd == nil {
			return measured, err
		}
		if err := s.lockd.timeListings(ctx, measured); err != nil {
			return nil, err
		}
		return measured, s.lockd.timeViewChange(ctx, measured, len(holders)*keysPerHolder)
	}}
}

// timeListings times a page of each listing.
func (l *lockdSite) timeListings(ctx context.Context, measured figures) error {
	locks, err := l.client.Locks(ctx, wire.LockQuery{})
	if err != nil {
		return err
	}
	for name, list := range map[string]func() error{
		"locks":     func() error { return errorOf(l.client.Locks(ctx, wire.LockQuery{After: locks.Next})) },
		"contended": func() error { return errorOf(l.client.Locks(ctx, wire.LockQuery{Contended: true})) },
		"sessions":  func() error { return errorOf(l.client.Sessions(ctx, wire.SessionQuery{Limit: 10})) },
	} {
		times := make([]float64, 9)
		for i := range times {
			began := time.Now()
			if err := list(); err != nil {
				return err
			}
			times[i] = micros(time.Since(began))
		}
		measured[name] = median(times)
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// timeViewChange kills a node, times the next grant, and checks that no hold is lost.
func (l *lockdSite) timeViewChange(ctx context.Context, measured figures, holds int) error {
	s, err := l.client.NewSession(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := l.killLast(); err != nil {
		return err
	}
	if _, err := s.Lock(ctx, "bench/after the view change"); err != nil {
		return err
	}
	measured["view"] = micros(time.Since(began))
	nodes, err := l.client.Stats(ctx)
	left := -1 // for the lock just taken
	for _, node := range nodes {
		left += node.Holds
	}
	if err == nil && left != holds {
		err = fmt.Errorf("%d of %d holds outlived the node", left, holds)
	}
	return err
}

const soakSamples = 60

// soak runs short transactions for a long time. It compares the peaks of memory
// and disk in the last third with those in the middle third, since both rise
// and fall in cycles and the first third fills the caches.
var soak = trial{name: "soak", alone: true, run: func(ctx context.Context, s *site, o *options) (figures, error) {
	var memory, disk [3]float64
	for i := range soakSamples {
		// Between them these churn sessions, keys and tokens.
		w, err := workload.Named([]string{"do", "fresh"}[i%2])
		if err != nil {
			return nil, err
		}
		result, err := w.Run(ctx, s.system, o.soak/soakSamples*5/6, nil) // the rest is its warm-up
		if err != nil {
			return nil, err
		}
		resident, err := s.memory()
		if err != nil {
			return nil, err
		}
		third, files := i*3/soakSamples, s.disk()
		memory[third], disk[third] = max(memory[third], resident), max(disk[third], files)
		log.Printf("  soak %d/%d: %s %.0f/s, %.1f MB resident, %.1f MB on disk", i+1, soakSamples, w.Name, result.PerSecond, resident/1e6, files/1e6)
	}
	return figures{"memory before": memory[1] / 1e6, "memory": memory[2] / 1e6, "disk before": disk[1] / 1e6, "disk": disk[2] / 1e6}, nil
}}
