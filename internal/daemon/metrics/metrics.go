// Package metrics shows a node's figures to Prometheus.
//
// The node counts for itself, in plain integers, and this package reads them at
// each scrape, so metrics cost a grant nothing. No label holds a key, a session
// or a pattern: the number of series depends on the configuration alone.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/daemon/alert"
)

// Node is what a scrape reads. None of it may wait for another node, since
// metrics matter most while the cluster is broken.
type Node interface {
	LocalStats() wire.Stats
	Cluster() wire.Cluster
	Ready() error
	History() *history.Log
}

// Deliveries tells how alerts are faring, and what is stuck. An *alert.Alerter is one.
type Deliveries interface {
	Stats() []alert.Stats
	Stuck() map[wire.StuckKind]int
}

// Inversions counts the open ones. A *server.Orders is one.
type Inversions interface {
	Count() int
}

// Handler serves the node's metrics, and those of the Go runtime and the process. The
// query parameter owner leaves out the figures of every other name.
func Handler(node Node, inversions Inversions, deliveries Deliveries) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := prometheus.NewRegistry()
		own.MustRegister(collector(func(s scrape) {
			stats := node.LocalStats()
			s.locks(stats)
			s.owners(stats.Owners, r.URL.Query().Get("owner"))
			s.cluster(node.Cluster(), node.Ready() == nil)
			s.history(node.History())
			s.gauge("inversions", "Lock orders that could deadlock, and have not been dismissed.", float64(inversions.Count()), nil)
			s.deliveries(deliveries.Stats())
			s.stuck(deliveries.Stuck())
		}))
		promhttp.HandlerFor(prometheus.Gatherers{registry, own}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// collector makes metrics whose series are not known beforehand.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) { c(metrics) }
