package databases

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// BenchmarkShortTransactions runs BEGIN, one UPDATE and COMMIT, on a server that never
// syncs. One side has the adapter and Handler's work, and the other has nothing of lockd.
// They take turns, and the figure is the median of the turns' ratios.
func BenchmarkShortTransactions(b *testing.B) {
	const poolSize, inARow = 4, 4
	for _, s := range stacks {
		for _, workers := range []int{1, 16} {
			b.Run(fmt.Sprintf("%s/%d-workers", s.name, workers), func(b *testing.B) {
				db := s.start(b)
				turn := func(p pool, around func(...work) work) time.Duration {
					began := time.Now()
					var group sync.WaitGroup
					for worker := range workers {
						each := around(p.transaction(within(credit(1 + worker))))
						group.Go(func() { testenv.Check(b, steps(slices.Repeat([]work{each}, inARow)...)(b.Context())) })
					}
					group.Wait()
					return time.Since(began)
				}
				plain, attached := db.open(b, poolSize, nil), db.open(b, poolSize, shop)
				var ratios []float64
				for b.Loop() {
					without := turn(plain, withTimeout)
					with := turn(attached, request) + turn(attached, request)
					ratios = append(ratios, float64(with)/float64(without+turn(plain, withTimeout)))
				}
				slices.Sort(ratios)
				b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%-slower")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(4*workers*inARow*len(ratios)), "ns/op")
			})
		}
	}
}

// withTimeout is request without lockd.
func withTimeout(all ...work) work {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
		defer cancel()
		return steps(all...)(ctx)
	}
}

// BenchmarkBreaking times a deadlock from just before it closes until the first of its
// parties has finished.
func BenchmarkBreaking(b *testing.B) {
	kinds := []struct {
		name    string
		parties func(p pool, closing work) []work
	}{
		{"pool", func(p pool, closing work) []work { return keyAgainstPool(p, 4, closing) }},
		{"row", func(p pool, closing work) []work {
			keyFirst, rowFirst := keyAgainstRow(p, 1, closing)
			return rivals(rowFirst, keyFirst)
		}},
	}
	for _, s := range stacks {
		for _, kind := range kinds {
			b.Run(s.name+"/"+kind.name, func(b *testing.B) {
				p := s.start(b).open(b, 4, shop)
				var took []time.Duration
				for b.Loop() {
					var closed, broken atomic.Int64
					stamp := func(at *atomic.Int64) work {
						return func(context.Context) error {
							at.CompareAndSwap(0, time.Now().UnixNano())
							return nil
						}
					}
					parties := kind.parties(p, stamp(&closed))
					for i, party := range parties {
						parties[i] = steps(party, stamp(&broken))
					}
					testenv.Check(b, together(b.Context(), parties...)...)
					took = append(took, time.Duration(broken.Load()-closed.Load()))
					time.Sleep(time.Duration(len(took)*7%50) * time.Millisecond) // out of step with the watcher
				}
				slices.Sort(took)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
				b.ReportMetric(took[len(took)-1].Seconds()*1000, "max-ms")
			})
		}
	}
}
