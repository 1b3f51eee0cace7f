package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"runtime"
	"slices"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// results are the runs of each trial of each contender.
type results struct {
	runs     map[[2]string][]figures
	versions map[string]string
	failures []error
}

func (r *results) values(c cell) []float64 {
	var values []float64
	for _, run := range r.runs[[2]string{c.contender, c.trial.name}] {
		values = append(values, run[c.figure])
	}
	return values
}

// trialsOf returns what the rows need of a contender, each trial once.
func trialsOf(contender string, rows []row) (together, alone []trial) {
	seen := map[string]bool{}
	for _, r := range rows {
		for _, c := range append([]cell{r.subject}, r.others...) {
			switch {
			case c.contender != contender || seen[c.trial.name]:
				continue
			case c.trial.alone:
				alone = append(alone, c.trial)
			default:
				together = append(together, c.trial)
			}
			seen[c.trial.name] = true
		}
	}
	return together, alone
}

// measure runs one contender at a time, so that none takes the CPU from another.
func measure(ctx context.Context, chosen []contender, rows []row, o *options) *results {
	res := &results{runs: map[[2]string][]figures{}, versions: map[string]string{}}
	for _, c := range chosen {
		together, alone := trialsOf(c.name, rows)
		// Taking the trials in turn spreads a noisy moment over all of them.
		visits := [][]trial{slices.Repeat(together, o.repeats)}
		for _, t := range alone {
			visits = append(visits, []trial{t})
		}
		for _, trials := range visits {
			if len(trials) == 0 || ctx.Err() != nil {
				continue
			}
			if err := res.visit(ctx, c, trials, o); errors.Is(err, testenv.ErrMissing) {
				res.versions[c.name] = err.Error()
			} else if err != nil {
				res.failures = append(res.failures, fmt.Errorf("%s: %w", c.name, err))
			}
		}
	}
	return res
}

// visit starts a contender's servers, runs the trials, and stops them.
func (r *results) visit(ctx context.Context, c contender, trials []trial, o *options) error {
	log.Printf("starting %s", c.name)
	s, err := c.open(ctx, o)
	if err != nil {
		return err
	}
	defer s.close()
	defer func() { r.versions[c.name] = s.version }() // a trial may add its client's
	for _, t := range trials {
		runtime.GC() // so that no trial pays for the garbage of the last
		measured, err := t.run(ctx, s, o)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		line := ""
		for _, name := range slices.Sorted(maps.Keys(measured)) {
			line += fmt.Sprintf("  %s %s", name, number(measured[name]))
		}
		log.Printf("  %-20s%s", t.name, line)
		key := [2]string{c.name, t.name}
		r.runs[key] = append(r.runs[key], measured)
	}
	if s.lockd != nil {
		return s.lockd.check(ctx)
	}
	return nil
}
