//go:build unix

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var saturateFor = flag.Duration("chaos.saturate", 20*time.Second, "how long BenchmarkSaturation keeps every processor busy")

func newLoad(t testing.TB, c *proctest.Cluster) *Load {
	load, err := NewLoad(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(load.Close)
	return load
}

func settle(t testing.TB, nodes []*proctest.Node) *proctest.Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	detector, err := proctest.Settle(ctx, nodes...)
	testenv.Check(t, err)
	return detector
}

// BenchmarkGap fails one node of a new cluster of three in each iteration. Workers
// on all the nodes contend for a few keys. The cluster's gap is the longest time
// in which none got a grant, and a worker's gap the longest that any one waited,
// which for those on the failed node includes finding another.
func BenchmarkGap(b *testing.B) {
	for _, failure := range []struct {
		name string
		harm func(...*proctest.Node) error
	}{{"killed", proctest.Kill}, {"stopped", proctest.Stop}, {"frozen", proctest.Freeze}} {
		for _, role := range []string{"follower", "leader"} {
			b.Run(role+"-"+failure.name, func(b *testing.B) {
				var gaps, waits []time.Duration
				for b.Loop() {
					c := proctest.Start(b, proctest.Options{Size: 3})
					victim := settle(b, c.Nodes)
					if role == "follower" {
						victim = c.Except(victim)[0]
					}
					gap, wait := measureGap(b, c, func() { testenv.Check(b, failure.harm(victim)) })
					gaps, waits = append(gaps, gap), append(waits, wait)
					testenv.Check(b, c.Close())
				}
				slices.Sort(gaps)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "median-gap-ms")
				b.ReportMetric(slices.Max(gaps).Seconds()*1000, "longest-gap-ms")
				b.ReportMetric(slices.Max(waits).Seconds()*1000, "longest-worker-gap-ms")
			})
		}
	}
}

func measureGap(b *testing.B, c *proctest.Cluster, harm func()) (gap, wait time.Duration) {
	const workers, warmUp, aftermath = 12, 300 * time.Millisecond, 1500 * time.Millisecond
	load := newLoad(b, c)
	defer load.Close()
	from := load.Now() + warmUp + jitter(100*time.Millisecond)
	until := from + aftermath
	grants := make([][]time.Duration, workers)
	var running sync.WaitGroup
	for i := range workers {
		s, err := load.clients[i%len(load.clients)].NewSession(b.Context(), client.WithName("gap"))
		testenv.Check(b, err)
		running.Go(func() {
			// Two workers on different nodes share each key, so grants need rounds.
			// The last grant comes after the window, and ends any gap in progress.
			for key, at := fmt.Sprint("key/", i/2), time.Duration(0); at < until; {
				_, err := s.Lock(b.Context(), key)
				at = load.Now()
				grants[i] = append(grants[i], at)
				if err := errors.Join(err, s.Unlock(b.Context(), key)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	time.Sleep(from - load.Now())
	harm()
	running.Wait()
	for _, own := range grants {
		wait = max(wait, longestGap(own, from, until))
	}
	return longestGap(slices.Concat(grants...), from, until), wait
}

// longestGap returns the longest time between two grants that overlaps a window.
func longestGap(grants []time.Duration, from, until time.Duration) (gap time.Duration) {
	slices.Sort(grants)
	for i := 1; i < len(grants); i++ {
		if grants[i] > from && grants[i-1] < until {
			gap = max(gap, grants[i]-grants[i-1])
		}
	}
	return gap
}

// spin starts so many spinning processes for each processor.
func spin(b *testing.B, each int) (stop func()) {
	ctx, stop := context.WithCancel(b.Context())
	for range each * runtime.NumCPU() {
		spinner := exec.CommandContext(ctx, "sh", "-c", "while :; do :; done")
		spinner.SysProcAttr = proctest.DieWithParent()
		testenv.Background(b, spinner)
	}
	return stop
}

// BenchmarkSaturation fails if the view changes while every processor is
// oversubscribed by spinning processes, on top of the usual load.
func BenchmarkSaturation(b *testing.B) {
	c := proctest.Start(b, proctest.Options{Size: 3})
	defer spin(b, 4)()
	view := func() uint64 {
		var cluster wire.Cluster
		testenv.Check(b, c.Nodes[0].Call(b.Context(), http.MethodGet, "/v1/cluster", nil, &cluster))
		return cluster.View
	}
	load, before := newLoad(b, c), view()
	for b.Loop() {
		for end := time.Now().Add(*saturateFor); time.Now().Before(end); {
			load.Start(b.Context())
			time.Sleep(min(time.Until(end), 20*time.Second))
			testenv.Check(b, load.Finish(b.Context()))
		}
	}
	changes := view() - before
	b.ReportMetric(float64(changes), "view-changes")
	if b.Log(load.Tally()); changes > 0 {
		b.Error("the view changed")
	}
}
