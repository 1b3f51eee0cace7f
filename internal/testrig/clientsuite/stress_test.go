package clientsuite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Workers lock, give up and unlock at random while their connections keep
// breaking. Holds never overlap, and at the end the sessions hold nothing.
func TestBrokenConnectionsAndCancellationsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	const cuts, workers = 15, 16
	proxies := []*proxy{newProxy(t, cluster.URLs[0]), newProxy(t, cluster.URLs[1]), newProxy(t, cluster.URLs[2])}
	c := connect(t, proxies[0].url, proxies[1].url, proxies[2].url)
	keys := []string{newKey(), newKey(), newKey()}
	var inside [3]atomic.Bool
	var grants atomic.Int64

	step := func(ctx context.Context, s *client.Session, random *rand.Rand) error {
		i := random.IntN(len(keys))
		impatient, cancel := context.WithTimeout(ctx, time.Duration(random.Int64N(int64(20*time.Millisecond))))
		defer cancel()
		if _, err := s.Lock(impatient, keys[i]); err != nil {
			return unlessTimeout(err)
		}
		if inside[i].Swap(true) {
			return fmt.Errorf("%s is held twice", keys[i])
		}
		runtime.Gosched()
		inside[i].Store(false)
		grants.Add(1)
		return unlessTimeout(s.Unlock(impatient, keys[i]))
	}

	var over atomic.Bool
	defer over.Store(true)
	group, ctx := errgroup.WithContext(t.Context())
	for i := range workers {
		// A hold left behind would outlast the test.
		ttl := client.WithTTL(time.Hour)
		s, random := must(c.NewSession(ctx, ttl))(t), rand.New(rand.NewPCG(1, uint64(i)))
		group.Go(func() (err error) {
			for err == nil && !over.Load() {
				err = step(ctx, s, random)
			}
			return err
		})
	}
	for range cuts {
		enough := grants.Load() + 5
		testenv.Eventually(t, "locks are granted again", func() bool { return grants.Load() >= enough || ctx.Err() != nil })
		for _, proxied := range proxies {
			proxied.cut()
		}
	}
	over.Store(true)
	check(t, group.Wait())
	for _, key := range keys {
		awaitState(t, key, "")
	}
}

func unlessTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}
