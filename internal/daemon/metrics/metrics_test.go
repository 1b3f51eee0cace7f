package metrics

import (
	"errors"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/daemon/alert"
)

// figures is a node in its grace period that has seen a little of everything.
type figures struct{}

func (figures) LocalStats() wire.Stats {
	stats := wire.Stats{
		Owners:   []wire.OwnerStats{{Owner: "shop", Sessions: 21, Holds: 22, Waiting: 23, Refused: 24}},
		Sessions: 1, Holds: 2, Waiting: 3, Grants: 4, TokenHits: 5, Waits: 6, Busy: 7, Releases: 8, Expiries: 9, Victims: 10, Moves: 11, Snapshots: 12, ViewChanges: 13}
	for _, wait := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Minute} {
		stats.WaitTimes.Observe(wire.Duration(wait))
	}
	return stats
}

func (figures) Cluster() wire.Cluster {
	return wire.Cluster{View: 14, Active: true, Self: "n1", Detector: "n1", Grace: wire.Duration(1500 * time.Millisecond), Nodes: []wire.Node{
		{State: "active", Voter: true}, {State: "active", Voter: true}, {State: "unreachable", Voter: true}, {State: "joining"},
	}}
}

func (figures) Count() int { return 21 }

func (figures) Ready() error { return errors.New("in grace") }

func (figures) History() *history.Log {
	log := history.New()
	log.Append(wire.Event{Deadlock: &wire.Incident{Time: wire.At(time.Unix(15, 0)), Pattern: "p"}})
	log.Append(wire.Event{Stuck: &wire.Stuck{Time: wire.At(time.Unix(20, 0)), Suspected: true}})
	return log
}

func (figures) Stats() []alert.Stats {
	return []alert.Stats{{Receiver: "webhook-1", Delivered: 16, Failures: 17, Dropped: 18, Backlog: 19}, {Receiver: "slack-2"}}
}

func (figures) Stuck() map[wire.StuckKind]int { return map[wire.StuckKind]int{wire.StuckHolder: 21} }

func scraped() string {
	w := httptest.NewRecorder()
	Handler(figures{}, figures{}, figures{}).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	return w.Body.String()
}

func TestEachFigureReachesItsMetric(t *testing.T) {
	text := scraped()
	for want := range strings.SplitSeq(`sessions 1, holds 2, waiting_requests 3, grants_total 4, token_hits_total 5,
		waits_total 6, busy_total 7, releases_total 8, expiries_total 9, victims_total 10, moves_total 11,
		snapshots_total 12, view_changes_total 13, view 14, view_active 1, ready 0, detector 1, grace_seconds 1.5,
		voters 3, nodes{state="active"} 2, nodes{state="leaving"} 0, nodes{state="unreachable"} 1,
		wait_seconds_bucket{le="0.001"} 1, wait_seconds_bucket{le="30"} 2, wait_seconds_bucket{le="+Inf"} 3,
		wait_seconds_sum 60.003, detect_seconds_count 0, last_deadlock_timestamp_seconds 15,
		last_stuck_timestamp_seconds 0, last_suspected_timestamp_seconds 20,
		owner_sessions{owner="shop"} 21, owner_holds{owner="shop"} 22, owner_waiting_keys{owner="shop"} 23, owner_refused_total{owner="shop"} 24,
		deadlock_patterns 1, inversions 21, alerts_delivered_total{receiver="webhook-1"} 16,
		alert_failures_total{receiver="webhook-1"} 17, alerts_dropped_total{receiver="webhook-1"} 18,
		alert_backlog{receiver="webhook-1"} 19, alert_backlog{receiver="slack-2"} 0,
		stuck{kind="holder"} 21, stuck{kind="deadlock"} 0`, ",") {
		if line := "\nlockd_" + strings.TrimSpace(want) + "\n"; !strings.Contains(text, line) {
			t.Errorf("no line %q", line)
		}
	}
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	if problems, err := promlint.New(strings.NewReader(scraped())).Lint(); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/alerts.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`# TYPE (lockd_\w+) (\w+)`).FindAllStringSubmatch(scraped(), -1) {
		if row := regexp.MustCompile("\\| `" + match[1] + "(\\{\\w+\\})?` \\| " + match[2]); !row.Match(manual) {
			t.Errorf("docs/alerts.md has no row for the %s %s", match[2], match[1])
		}
	}
}
