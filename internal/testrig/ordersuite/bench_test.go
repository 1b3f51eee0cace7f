package ordersuite

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/client"
)

// BenchmarkOrderChecking has 64 workers each hold one key and take a second, on three nodes.
// Nobody else wants the keys, so a try does all that a lock does but for the note of its order.
func BenchmarkOrderChecking(b *testing.B) {
	for _, keys := range []struct{ name, second string }{{"two kinds", "ledger/"}, {"one kind", "account/9"}} {
		for _, how := range []string{"unchecked", "checked"} {
			b.Run(keys.name+"/"+how, func(b *testing.B) {
				_, clients := start(b, 3)
				var last atomic.Int64
				b.SetParallelism(32)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						n := last.Add(1)
						id := strconv.FormatInt(1e9+n, 10)
						err := clients[n%3].Do(b.Context(), func(ctx context.Context, s *client.Session) error {
							_, err := s.Lock(ctx, "account/"+id)
							if how == "checked" {
								return errors.Join(err, errOf(s.Lock(ctx, keys.second+id)))
							}
							return errors.Join(err, errOf(s.TryLock(ctx, keys.second+id)))
						})
						if err != nil {
							b.Error(err)
							return
						}
					}
				})
			})
		}
	}
}
