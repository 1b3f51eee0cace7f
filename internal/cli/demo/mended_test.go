package demo

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var (
	transfers = flag.Int64("transfers", 2000, "how many transfers the mended bank makes")
	bankNodes = flag.Int("nodes", 3, "on how many nodes it makes them")
)

// mendedMove is move as the cure would have it: customers before shops, and each sorted.
func mendedMove(ctx context.Context, s *client.Session, from, to *account, amount int64) error {
	if _, err := s.Lock(ctx, min(from.key, to.key)); err != nil {
		return err
	}
	if _, err := s.Lock(ctx, max(from.key, to.key)); err != nil {
		return err
	}
	from.balance.Store(from.balance.Load() - amount)
	to.balance.Store(to.balance.Load() + amount)
	return nil
}

func TestTheMendedBankHasNoInversion(t *testing.T) {
	c, err := client.New(client.Config{Addrs: daemontest.URLs(daemontest.Start(t, *bankNodes))})
	testenv.Check(t, err)
	defer c.Close()
	b := newBank()
	var begun atomic.Int64
	group, ctx := errgroup.WithContext(t.Context())
	for range 16 {
		group.Go(func() (err error) {
			for n := begun.Add(1); err == nil && n <= *transfers; n = begun.Add(1) {
				two := rand.Perm(len(b.all))
				err = c.Do(ctx, func(ctx context.Context, s *client.Session) error {
					return mendedMove(ctx, s, b.all[two[0]], b.all[two[1]], 1+rand.Int64N(50))
				})
				if err == nil && n%500 == 0 {
					err = c.Do(ctx, b.audit)
				}
			}
			return err
		})
	}
	testenv.Check(t, group.Wait(), c.Do(t.Context(), b.audit))
	inversions, err := c.Inversions(t.Context())
	if err != nil || len(inversions) > 0 {
		t.Fatalf("%d transfers gave %+v (%v)", *transfers, inversions, err)
	}

	testenv.Check(t, c.Do(t.Context(), func(ctx context.Context, s *client.Session) error {
		return move(ctx, s, b.shops[0], b.customers[0], 1, func() {}, func(error) {})
	}))
	testenv.Eventually(t, "the refund's order is in the book", func() bool {
		inversions, err = c.Inversions(t.Context())
		return err != nil || len(inversions) > 0
	})
	if err != nil || len(inversions) != 1 {
		t.Fatalf("one refund that is not mended gave %+v (%v)", inversions, err)
	}
}
