//go:build unix

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var (
	crowdSize   = flag.Int("chaos.sessions", 500_000, "how many sessions BenchmarkManySessions keeps open")
	crowdOwners = flag.Int("chaos.clients", 3, "how many clients those sessions belong to, rounded up to a multiple of 3")
	crowdBusy   = flag.Bool("chaos.busy", false, "whether BenchmarkManySessions also keeps every processor busy")
)

// BenchmarkManySessions kills the leader of three nodes and starts it again. Meanwhile
// many sessions, spread over all three, hold a key each on a lease of 10 s. It reports
// the longest gap in one more session's grants, and fails if any session is lost.
func BenchmarkManySessions(b *testing.B) {
	var deaths, joins time.Duration
	for b.Loop() {
		c := proctest.Start(b, proctest.Options{Size: 3})
		leader, load := settle(b, c.Nodes), newLoad(b, c)
		for len(load.clients) < *crowdOwners {
			load.clients = append(load.clients, newLoad(b, c).clients...)
		}
		crowd := openCrowd(b, load.clients)
		stopSpinning := func() {}
		if *crowdBusy {
			stopSpinning = spin(b, 1)
		}
		probe, err := client.New(client.Config{Addrs: []string{c.Except(leader)[0].URL()}})
		testenv.Check(b, err)
		deaths = max(deaths, gapDuring(b, probe, func() error { return proctest.Kill(leader) }))
		joins = max(joins, gapDuring(b, probe, func() error {
			started := leader.Start()
			_, err := proctest.Settle(b.Context(), c.Nodes...)
			return errors.Join(started, err)
		}))
		stopSpinning()
		lost := 0
		for _, s := range crowd {
			if s.Context().Err() != nil {
				lost++
			}
		}
		if lost > 0 {
			b.Errorf("%d sessions were lost\n%s", lost, c.Except(leader)[0].Log())
		}
		testenv.Check(b, errors.Join(probe.Close(), c.Close()))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(deaths.Seconds()*1000, "longest-death-gap-ms")
	b.ReportMetric(joins.Seconds()*1000, "longest-join-gap-ms")
}

func openCrowd(b *testing.B, clients []*client.Client) []*client.Session {
	const openers = 768
	crowd := make([]*client.Session, *crowdSize)
	var opening errgroup.Group
	for first := range openers {
		opening.Go(func() (err error) {
			for i := first; i < len(crowd) && err == nil; i += openers {
				crowd[i], err = clients[i%len(clients)].NewSession(b.Context(), client.WithTTL(10*time.Second))
				if err == nil {
					_, err = crowd[i].Lock(b.Context(), fmt.Sprint("crowd/", i))
				}
			}
			return err
		})
	}
	testenv.Check(b, opening.Wait())
	return crowd
}

// gapDuring returns the longest that a fresh key took to lock, from a little before an
// event until a lease after it.
func gapDuring(b *testing.B, probe *client.Client, event func() error) (gap time.Duration) {
	ctx, cancel := context.WithCancel(b.Context())
	var probing sync.WaitGroup
	probing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			began := time.Now()
			testenv.Check(b, probe.Do(b.Context(), func(ctx context.Context, s *client.Session) error {
				_, err := s.Lock(ctx, fmt.Sprint("probe/", i))
				gap = max(gap, time.Since(began))
				return err
			}))
			time.Sleep(time.Millisecond)
		}
	})
	time.Sleep(time.Second)
	testenv.Check(b, event())
	time.Sleep(10 * time.Second)
	cancel()
	probing.Wait()
	return gap
}
