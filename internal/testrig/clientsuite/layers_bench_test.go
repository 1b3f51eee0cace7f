package clientsuite

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/client"
)

// BenchmarkBreak times a deadlock from the start of the step that closes it until
// that step fails in the victim. The rival waits at another node.
func BenchmarkBreak(b *testing.B) {
	c, other := connect(b, cluster.URLs[0]), connect(b, cluster.URLs[1])
	var theirs string
	var mu sync.Mutex // the service reads theirs
	helper := func(ctx context.Context) error {
		mu.Lock()
		key := theirs
		mu.Unlock()
		return touch(c, key)(ctx)
	}
	for _, kind := range []struct {
		name  string
		close step // nil locks in the victim's own session
	}{{"flat", nil}, {"nested", helper}, {"Await", awaited(helper)}, {"service", get(c, service(b, c, helper))}} {
		b.Run(kind.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				ctx, mine, rival := b.Context(), newKey(), must(other.NewSession(b.Context(), client.WithPriority(1)))(b)
				mu.Lock()
				theirs = newKey()
				mu.Unlock()
				must(rival.Lock(ctx, theirs))(b)
				var survived <-chan error
				check(b, c.Do(ctx, func(ctx context.Context, s *client.Session) (err error) {
					if survived != nil {
						return nil
					}
					must(s.Lock(ctx, mine))(b)
					survived = lockLater(b.Context(), rival, mine)
					time.Sleep(20 * time.Millisecond) // for the round that the rival's wait starts
					began := time.Now()
					if kind.close == nil {
						_, err = s.Lock(ctx, theirs)
					} else {
						err = kind.close(ctx)
					}
					times = append(times, time.Since(began))
					return err
				}))
				check(b, <-survived)
				check(b, rival.Close(ctx))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)-1].Seconds()*1000, "max-ms")
		})
	}
}

// BenchmarkFamily gives the time for each member, which should not grow with the family.
func BenchmarkFamily(b *testing.B) {
	c := connect(b, cluster.URLs[0])
	run := func(shape string, size int, family step) {
		b.Run(shape+"="+strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				check(b, family(b.Context()))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/member")
		})
	}
	for _, depth := range []int{10, 100} {
		key, family := newKey(), nothing
		for range depth {
			inner := family
			family = func(ctx context.Context) error { return holding(ctx, c, key, inner) }
		}
		run("deep", depth, family)
	}
	for _, width := range []int{1000, 10_000} {
		// Each member holds a key of its own until all do.
		members := func(ctx context.Context, option client.Option) error {
			var group errgroup.Group
			var all sync.WaitGroup
			all.Add(width)
			for range width {
				group.Go(func() error {
					arrive := sync.OnceFunc(all.Done)
					defer arrive()
					return holding(ctx, c, newKey(), func(context.Context) error { arrive(); all.Wait(); return nil }, option)
				})
			}
			return client.Await(ctx, group.Wait)
		}
		run("children", width, func(ctx context.Context) error {
			return c.Do(ctx, func(_ context.Context, s *client.Session) error { return members(ctx, client.WithParent(s.ID())) })
		})
		run("goroutines", width, func(ctx context.Context) error {
			return holding(ctx, c, newKey(), func(ctx context.Context) error { return members(ctx, client.WithName("member")) })
		})
	}
}
