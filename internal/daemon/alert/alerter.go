package alert

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

// Node is what an Alerter needs of the node that it runs on.
type Node interface {
	History() *history.Log
	Cluster() wire.Cluster
	// WhileLeading blocks until ctx ends. For each term as detector it calls
	// lead, once the history is up to date, with a context that ends with the term.
	WhileLeading(ctx context.Context, lead func(ctx context.Context))
	// Stuck lists what is stuck in a fresh snapshot.
	Stuck(ctx context.Context) ([]wire.Stuck, error)
	// RecordDelivery commits a receiver's cursor to every node's history.
	RecordDelivery(ctx context.Context, receiver string, event uint64) error
}

// Alerter delivers one node's alerts while that node is the detector.
type Alerter struct {
	node      Node
	config    Config
	receivers []*receiver
	client    *http.Client
	watch     *stuckWatch
	started   wire.Instant
}

// New checks config and returns an Alerter, which does nothing until Run.
func New(config Config, node Node) (*Alerter, error) {
	receivers, err := config.receivers()
	if err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.GroupInterval = cmp.Or(config.GroupInterval, DefaultGroupInterval)
	watch := &stuckWatch{every: min(max(config.GroupInterval, minLookInterval), maxLookInterval)}
	return &Alerter{node: node, config: config, receivers: receivers, client: newClient(), watch: watch, started: wire.At(time.Now())}, nil
}

// Run delivers alerts until ctx ends.
func (a *Alerter) Run(ctx context.Context) {
	for _, r := range a.receivers {
		a.config.Logger.Info("alert receiver configured", "receiver", r.name, "position", r.position)
	}
	defer a.client.CloseIdleConnections()
	a.node.WhileLeading(ctx, func(term context.Context) {
		var senders sync.WaitGroup
		senders.Go(func() { a.watch.run(term, a.node.Stuck) })
		for _, r := range a.receivers {
			senders.Go(func() { a.newSender(r).run(term) })
		}
		senders.Wait()
	})
}

// cursor returns the last event that r does not need.
//
// A new receiver needs what happened since this node started. That goes by
// time, since a starting node has yet to replay its history and so cannot tell
// which id is the newest.
func (a *Alerter) cursor(r *receiver) uint64 {
	log := a.node.History()
	if id, known := log.Delivered(r.name); known {
		return id
	}
	id := log.LastID()
	events, _ := log.Since(0, 0)
	for _, event := range events {
		if timeOf(event) >= a.started {
			return min(id, event.ID-1)
		}
	}
	return id
}

// dashboard returns the base of links, with no final slash, or "" if there is none.
func (a *Alerter) dashboard() string {
	base := a.config.DashboardURL
	if base == "" {
		cluster := a.node.Cluster()
		for _, node := range cluster.Nodes {
			if node.Name == cluster.Self {
				base = node.URL
			}
		}
	}
	u, err := parseURL(base)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return strings.TrimRight(u.String(), "/")
}

// Stats tell how deliveries to one receiver have gone since this node started.
type Stats struct {
	Receiver  string // its kind and a hash, never its URL
	Delivered uint64 // events accepted, alone or in a group
	Failures  uint64 // attempts that failed
	Dropped   uint64 // events given up on
	Backlog   uint64 // events past its committed cursor; the same on every node
}

// Stats returns the figures of each receiver.
func (a *Alerter) Stats() []Stats {
	log := a.node.History()
	all := make([]Stats, len(a.receivers))
	for i, r := range a.receivers {
		all[i] = Stats{Receiver: r.name, Delivered: r.delivered.Load(), Failures: r.failures.Load(), Dropped: r.dropped.Load()}
		if id, known := log.Delivered(r.name); known {
			all[i].Backlog = max(log.LastID(), id) - id
		}
	}
	return all
}

func timeOf(event wire.Event) wire.Instant {
	switch {
	case event.Deadlock != nil:
		return event.Deadlock.Time
	case event.Inversion != nil:
		return event.Inversion.Time
	}
	return event.Stuck.Time
}
