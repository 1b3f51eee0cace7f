package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/daemon/alert"
)

// scrape takes the metrics of one scrape.
type scrape chan<- prometheus.Metric

// labels are those of one series.
type labels = prometheus.Labels

func (s scrape) locks(stats wire.Stats) {
	s.gauge("sessions", "Sessions whose home is this node.", float64(stats.Sessions), nil)
	s.gauge("holds", "Holds of this node's sessions.", float64(stats.Holds), nil)
	s.gauge("waiting_requests", "Requests of this node's sessions that are waiting.", float64(stats.Waiting), nil)
	s.counter("grants_total", "Requests granted.", stats.Grants, nil)
	s.counter("token_hits_total", "Grants that needed no round of messages.", stats.TokenHits, nil)
	s.counter("waits_total", "Requests that took a ticket.", stats.Waits, nil)
	s.counter("busy_total", "Requests not granted within their wait.", stats.Busy, nil)
	s.counter("releases_total", "Holds released.", stats.Releases, nil)
	s.counter("expiries_total", "Sessions whose lease ran out.", stats.Expiries, nil)
	s.counter("victims_total", "Sessions aborted to break a deadlock.", stats.Victims, nil)
	s.counter("moves_total", "Requests moved to the front of a queue to dissolve a deadlock.", stats.Moves, nil)
	s.counter("snapshots_total", "Snapshots begun by this node.", stats.Snapshots, nil)
	s.counter("view_changes_total", "Changes of view seen by this node.", stats.ViewChanges, nil)
	s.histogram("wait_seconds", "Time from a request to its grant.", stats.WaitTimes)
	s.histogram("detect_seconds", "Time from a cycle's last wait to its victim's abort.", stats.DetectTimes)
}

func (s scrape) owners(all []wire.OwnerStats, only string) {
	for _, o := range all {
		if only != "" && o.Owner != only {
			continue
		}
		owner := labels{"owner": o.Owner}
		s.gauge("owner_sessions", "Sessions of a token's name whose home is this node.", float64(o.Sessions), owner)
		s.gauge("owner_holds", "Holds of those sessions.", float64(o.Holds), owner)
		s.gauge("owner_waiting_keys", "Keys that those sessions wait for.", float64(o.Waiting), owner)
		s.gauge("owner_memory_bytes", "Roughly what those sessions take.", float64(o.Bytes), owner)
		s.gauge("owner_max_sessions", "The name's max-sessions, or 0.", float64(o.MaxSessions), owner)
		s.gauge("owner_max_holds", "The name's max-holds, or 0.", float64(o.MaxHolds), owner)
		s.counter("owner_grants_total", "Requests granted to a name.", o.Grants, owner)
		s.counter("owner_busy_total", "Requests of a name not granted within their wait.", o.Busy, owner)
		s.counter("owner_expiries_total", "Sessions of a name whose lease ran out.", o.Expiries, owner)
		s.counter("owner_victims_total", "Sessions of a name aborted to break a deadlock.", o.Victims, owner)
		s.counter("owner_refused_total", "Calls of a name refused for a full share or a full node.", o.Refused, owner)
	}
}

func (s scrape) cluster(cluster wire.Cluster, ready bool) {
	s.flag("ready", "Whether this node can grant.", ready)
	s.flag("detector", "Whether this node is the detector.", cluster.Detector != "" && cluster.Detector == cluster.Self)
	s.flag("view_active", "Whether this node knows of an active view.", cluster.Active)
	s.gauge("view", "The number of the latest view.", float64(cluster.View), nil)
	s.gauge("grace_seconds", "How much longer nothing is granted, after sessions were lost.", cluster.Grace.Std().Seconds(), nil)
	states, voters := map[string]int{}, 0
	for _, node := range cluster.Nodes {
		states[node.State]++
		if node.Voter {
			voters++
		}
	}
	for _, state := range []string{"active", "joining", "leaving", "unreachable"} {
		s.gauge("nodes", "Nodes known to this one, by state.", float64(states[state]), labels{"state": state})
	}
	s.gauge("voters", "Nodes that vote in Raft, reachable or not.", float64(voters), nil)
}

// history gives times and not counts. A restarted node replays the history, and
// a count that leaps from 0 would read as a storm of deadlocks.
func (s scrape) history(log *history.Log) {
	deadlock, stuck, suspected := log.LastSeen()
	seconds := func(t wire.Instant) float64 { return time.Duration(t).Seconds() }
	s.gauge("last_deadlock_timestamp_seconds", "When the cluster last had a deadlock, or 0.", seconds(deadlock), nil)
	s.gauge("last_stuck_timestamp_seconds", "When the cluster last reported a stuck holder, or 0.", seconds(stuck), nil)
	s.gauge("last_suspected_timestamp_seconds", "When the cluster last reported a suspected deadlock, or 0.", seconds(suspected), nil)
	s.gauge("deadlock_patterns", "Patterns of deadlock in the cluster's history.", float64(len(log.Patterns())), nil)
}

func (s scrape) stuck(counts map[wire.StuckKind]int) {
	for _, kind := range []wire.StuckKind{wire.StuckHolder, wire.StuckSuspected, wire.StuckDeadlock} {
		s.gauge("stuck", "What is stuck now, by kind. It is 0 on any node but the detector.", float64(counts[kind]), labels{"kind": string(kind)})
	}
}

func (s scrape) deliveries(all []alert.Stats) {
	for _, stats := range all {
		receiver := labels{"receiver": stats.Receiver}
		s.counter("alerts_delivered_total", "Events that a receiver accepted from this node.", stats.Delivered, receiver)
		s.counter("alert_failures_total", "Attempts to deliver that failed.", stats.Failures, receiver)
		s.counter("alerts_dropped_total", "Events that a receiver will never get.", stats.Dropped, receiver)
		s.gauge("alert_backlog", "Events past a receiver's committed cursor.", float64(stats.Backlog), receiver)
	}
}

func describe(name, help string, labels labels) *prometheus.Desc {
	return prometheus.NewDesc("lockd_"+name, help, nil, labels)
}

func (s scrape) counter(name, help string, value uint64, labels labels) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, float64(value))
}

func (s scrape) gauge(name, help string, value float64, labels labels) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
}

func (s scrape) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value, nil)
}

func (s scrape) histogram(name, help string, h wire.Histogram) {
	buckets, count := map[float64]uint64{}, uint64(0)
	for i, n := range h.Counts {
		count += n
		if i < len(wire.BucketBounds) {
			buckets[wire.BucketBounds[i].Seconds()] = count
		}
	}
	s <- prometheus.MustNewConstHistogram(describe(name, help, nil), count, h.Sum.Std().Seconds(), buckets)
}
