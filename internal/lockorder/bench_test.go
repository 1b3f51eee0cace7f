package lockorder

import (
	"runtime"
	"testing"
	"time"
)

// BenchmarkFlood runs a million sessions, each unlike all before it, at 50,000 a second. It
// reports the memory of two notebooks and a book at the end of each quarter.
func BenchmarkFlood(b *testing.B) {
	const quarter = 250_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for name, flood := range floods {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				before, c := heap(), newCluster()
				for q, unit := range []string{"MiB@250k", "MiB@500k", "MiB@750k", "MiB@1M"} {
					for i := q * quarter; i < (q+1)*quarter; i++ {
						flood(c, i)
						if i%5000 == 0 {
							c.pass(100 * time.Millisecond)
						}
					}
					b.ReportMetric(heap()-before, unit)
				}
				runtime.KeepAlive(c)
			}
		})
	}
}
