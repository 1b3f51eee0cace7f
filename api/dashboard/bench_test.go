package dashboard_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

const (
	benchLocks   = 100_000
	benchWaiters = 10_000
	benchCycle   = 200
)

// crowd fills a cluster with locks, a key with a long queue, and a long cycle,
// which leaves a long chain behind. It returns the cycle's incident, and the
// session that holds the locks.
func (c *cluster) crowd() (*wire.Incident, *client.Session) {
	hoarder := c.holder("hoarder", client.Exclusive("hot"))
	claims := make([]client.Claim, wire.MaxKeys)
	for batch := range benchLocks / len(claims) {
		for i := range claims {
			claims[i] = client.Exclusive(fmt.Sprintf("item/%06d", batch*len(claims)+i))
		}
		_, err := hoarder.Acquire(c.t.Context(), client.Forever, claims...)
		c.must(err)
	}
	for i := range benchWaiters {
		c.ask(c.holder(fmt.Sprint("waiter-", i)), client.Exclusive("hot"))
	}
	testenv.Eventually(c.t, "all are waiting", func() bool {
		page, err := c.client.Locks(c.t.Context(), wire.LockQuery{Key: "hot"})
		return err == nil && len(page.Locks[0].Waiters) == benchWaiters
	})

	fork := func(i int) client.Claim { return client.Exclusive(fmt.Sprint("fork/", i%benchCycle)) }
	ring := make([]*client.Session, benchCycle)
	for i := range ring {
		ring[i] = c.holder(fmt.Sprint("philosopher-", i), fork(i))
	}
	var youngest <-chan error
	for i, s := range ring {
		youngest = c.ask(s, fork(i+1))
	}
	return c.lost(youngest), hoarder
}

// openAndWatch follows a link and returns, in milliseconds, how long it took to
// paint an element that matches a selector, and the longest that the page kept
// a timer waiting, until then and through the updates of the next 3 s.
const openAndWatch = `(async (page, selector) => {
	const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
	location.hash = "#/blank";
	await sleep(100);
	let stall = 0, last = performance.now();
	const began = last;
	const timer = setInterval(() => { stall = Math.max(stall, performance.now() - last); last = performance.now(); }, 4);
	location.hash = "#/" + page;
	while (!document.querySelector(selector)) await sleep(4);
	await new Promise(requestAnimationFrame);
	await sleep(0);
	const shown = performance.now() - began;
	await sleep(3000);
	clearInterval(timer);
	return [shown, stall];
})(%q, %q)`

// BenchmarkPage opens each page on a crowded cluster. It reports the time until
// the page shows its data, and the longest that it could not have answered a
// click or a key.
func BenchmarkPage(b *testing.B) {
	browser, c := openTab(b), startCluster(b, 3)
	incident, hoarder := c.crowd()
	browser.load(c.url, "")
	for _, page := range []struct{ name, path, selector string }{
		{"overview", "", ".columns tbody tr"},
		{"graph", "graph", ".figure.crowd"},
		{"locks", "locks", "tbody tr"},
		{"lock-search", "locks?prefix=item/0999", "tbody tr"},
		{"contended-locks", "locks?show=contended&prefix=h", "tbody tr"},
		{"long-queue", "locks?key=hot", ".pager"},
		{"sessions", "sessions", "tbody tr"},
		{"session-search", "sessions?search=waiter-9999", "tbody tr"},
		{"big-session", "sessions/" + hoarder.ID(), ".pager"},
		{"long-cycle", "deadlocks/" + incident.ID, ".cycle"},
	} {
		b.Run(page.name, func(b *testing.B) {
			browser.t = b
			var shown, stall float64
			for b.Loop() {
				times := eval[[2]float64](browser, openAndWatch, page.path, page.selector)
				shown, stall = shown+times[0], max(stall, times[1])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(shown/float64(b.N), "ms-to-show")
			b.ReportMetric(stall, "ms-longest-stall")
		})
	}
	browser.t = b
}

// BenchmarkThroughput counts lock and unlock pairs on contended keys, in turn
// with no dashboard and with the overview open. The browser's own work is part
// of the cost, since it runs on the same machine.
func BenchmarkThroughput(b *testing.B) {
	const workers, keys, period = 64, 32, 3 * time.Second
	browser, c := openTab(b), startCluster(b, 3)
	var pairs atomic.Int64
	var stop atomic.Bool
	var working sync.WaitGroup
	for i := range workers {
		s, key := c.holder("worker"), fmt.Sprint("key/", i%keys)
		working.Go(func() {
			for !stop.Load() {
				if _, err := s.Lock(b.Context(), key); err != nil || s.Unlock(b.Context(), key) != nil {
					b.Errorf("a worker could not lock and unlock %s: %v", key, err)
					return
				}
				pairs.Add(1)
			}
		})
	}
	defer working.Wait()
	defer stop.Store(true)

	rate := func() float64 {
		time.Sleep(time.Second) // opening a page is not the cost of keeping it open
		before, began := pairs.Load(), time.Now()
		time.Sleep(period)
		return float64(pairs.Load()-before) / time.Since(began).Seconds()
	}
	var closed, open float64
	for b.Loop() {
		run(browser, chromedp.Navigate("about:blank"))
		closed += rate()
		browser.load(c.url, "")
		browser.see("main", "Granting locks")
		open += rate()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(closed/float64(b.N), "pairs/s-closed")
	b.ReportMetric(open/float64(b.N), "pairs/s-open")
	b.ReportMetric(100*(1-open/closed), "%-lost")
}
