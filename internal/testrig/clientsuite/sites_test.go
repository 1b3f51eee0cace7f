package clientsuite

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// nextLine returns the place of the line after its caller's.
func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return "internal/testrig/clientsuite/sites_test.go:" + strconv.Itoa(line+1)
}

// withBoth is a wrapper that a program's callers share.
func withBoth(ctx context.Context, c *client.Client, first, second string, between func()) error {
	return c.Do(ctx, func(ctx context.Context, s *client.Session) error {
		if _, err := s.Lock(ctx, first); err != nil {
			return err
		}
		between()
		return errOf(s.Lock(ctx, second))
	})
}

func TestARerunIsLoggedWithTheLinesBehindAWrapper(t *testing.T) {
	t.Parallel()
	var log testenv.Log
	c := must(client.New(client.Config{Addrs: cluster.URLs, Logger: log.Logger()}))(t)
	defer c.Close()
	a, b := newKey(), newKey()
	var holding sync.WaitGroup
	holding.Add(2)
	meet := func() { holding.Done(); holding.Wait() }
	there := nextLine()
	other := later(func() error { return withBoth(t.Context(), c, a, b, sync.OnceFunc(meet)) })
	here := nextLine()
	check(t, withBoth(t.Context(), c, b, a, sync.OnceFunc(meet)))
	check(t, <-other)
	for _, want := range []string{"rerunning", "attempt=1", "< " + here, "< " + there, "clientsuite.test", "pid " + strconv.Itoa(os.Getpid())} {
		if log.Count(want) == 0 {
			t.Errorf("%q is not in the log: %s", want, log.String())
		}
	}

	s := must(c.NewSession(t.Context(), client.WithTTL(3*time.Second)))(t)
	check(t, c.Abort(t.Context(), s.ID(), "a test", false))
	testenv.Eventually(t, "the loss is logged", func() bool { return log.Count("can no longer count on its locks") == 1 })
}

func TestASessionWithEveryLabelStillGetsItsProcess(t *testing.T) {
	t.Parallel()
	labels := map[string]string{"program": "mine"}
	for i := range wire.MaxLabels - 1 {
		labels[fmt.Sprint("label", i)] = "x"
	}
	s, key := sessionOn(t, 0, client.WithLabels(labels)), newKey()
	here := nextLine()
	must(s.Lock(t.Context(), key))(t)
	info := must(cluster.Client.Session(t.Context(), s.ID()))(t)
	if got := info.Labels; len(got) != wire.MaxLabels+2 || got["program"] != "mine" || got["pid"] != strconv.Itoa(os.Getpid()) {
		t.Errorf("the labels are %v", got)
	}
	if want := here + " clientsuite." + t.Name(); info.Locks[0].Site != want {
		t.Errorf("the site is %q, want %q", info.Locks[0].Site, want)
	}
}

func TestADeclaredWaitHasItsSite(t *testing.T) {
	t.Parallel()
	c, key := cluster.Client, newKey()
	var here string
	err := c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		must(s.Lock(ctx, key))(t)
		helper := later(func() error { return touch(c, key)(ctx) })
		here = nextLine()
		return client.Await(ctx, func() error { return <-helper })
	})
	wantErr(t, err, client.ErrDeadlock)
	if !strings.Contains(err.Error(), "waits at `"+here) {
		t.Errorf("%s is not in: %v", here, err)
	}
}

// BenchmarkSites compares a Do on a fresh key with one that gives no site, from 64
// goroutines on each core. It also tells what a hold takes of one node's heap. That has
// room for a site either way.
func BenchmarkSites(b *testing.B) {
	for _, way := range []struct {
		name string
		lock func(context.Context, *client.Session, string) error
	}{
		{"without", func(ctx context.Context, s *client.Session, key string) error {
			return errOf(s.AcquireAt(ctx, "", client.Forever, client.Exclusive(key)))
		}},
		{"with", func(ctx context.Context, s *client.Session, key string) error { return errOf(s.Lock(ctx, key)) }},
	} {
		b.Run("Do/"+way.name, func(b *testing.B) {
			c := cluster.Client
			b.SetParallelism(64)
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := c.Do(context.Background(), func(ctx context.Context, s *client.Session) error { return way.lock(ctx, s, newKey()) }); err != nil {
						b.Error(err)
					}
				}
			})
		})
		b.Run("hold/"+way.name, func(b *testing.B) {
			const sessions = 200
			c, before := connect(b, daemontest.Start(b, 1)[0].URL()), liveHeap()
			var holds atomic.Int64
			var holders sync.WaitGroup
			for range sessions {
				s := must(c.NewSession(b.Context()))(b)
				holders.Go(func() {
					for holds.Add(1) <= int64(b.N) && way.lock(b.Context(), s, newKey()) == nil {
					}
				})
			}
			holders.Wait()
			b.ReportMetric(float64(liveHeap()-before)/float64(b.N), "heap-B/hold")
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
