package alert_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/alert"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// inbox is a receiver on loopback.
type inbox struct {
	url     string
	down    atomic.Bool
	refused atomic.Int64

	mu      sync.Mutex
	letters []letter
}

type letter struct {
	webhookID string
	arrived   time.Time
	Type      string
	Text      string
	Data      struct{ ID, Name string }
}

func newInbox(t testing.TB) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l := letter{webhookID: r.Header.Get("webhook-id"), arrived: time.Now()}
		if json.NewDecoder(r.Body).Decode(&l) != nil || in.down.Load() {
			in.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		in.add(l)
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

func (in *inbox) add(l letter) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.letters = append(in.letters, l)
}

func (in *inbox) matching(match func(letter) bool) []letter {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(in.letters), func(l letter) bool { return !match(l) })
}

func (in *inbox) await(t testing.TB, what string, match func(letter) bool) letter {
	t.Helper()
	testenv.Eventually(t, "an alert tells of "+what, func() bool { return len(in.matching(match)) > 0 })
	return in.matching(match)[0]
}

func about(incident string) func(letter) bool {
	return func(l letter) bool { return l.Data.ID == incident }
}

func connect(t testing.TB, node *daemon.Daemon) *client.Client {
	c, err := client.New(client.Config{Addrs: []string{node.URL()}, GiveUpAfter: testenv.Patience})
	testenv.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func hold(t testing.TB, c *client.Client, name, key string) *client.Session {
	s, err := c.NewSession(t.Context(), client.WithName(name))
	testenv.Check(t, err)
	_, err = s.Lock(t.Context(), key)
	testenv.Check(t, err)
	return s
}

// deadlock causes one, and returns its id and when its victim learned of it.
func deadlock(t testing.TB, c1, c2 *client.Client) (incident string, aborted time.Time) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var both sync.WaitGroup
	for s, wanted := range map[*client.Session]string{hold(t, c1, "transfer", "account"): "ledger", hold(t, c2, "refund", "ledger"): "account"} {
		both.Go(func() {
			_, err := s.Lock(ctx, wanted)
			if lost, ok := errors.AsType[*client.DeadlockError](err); ok {
				incident, aborted = lost.Incident.ID, time.Now()
			}
			if err := s.Close(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	both.Wait()
	if incident == "" {
		t.Fatal("there was no victim")
	}
	return incident, aborted
}

func metrics(t testing.TB, node *daemon.Daemon) string {
	response, err := http.Get(node.URL() + "/metrics")
	testenv.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Check(t, err)
	return string(text)
}

// detectorFirst moves the detector to the front of nodes.
func detectorFirst(t testing.TB, nodes []*daemon.Daemon) {
	at := -1
	testenv.Eventually(t, "there is a detector", func() bool {
		at = slices.IndexFunc(nodes, func(d *daemon.Daemon) bool { return strings.Contains(metrics(t, d), "\nlockd_detector 1\n") })
		return at >= 0
	})
	nodes[0], nodes[at] = nodes[at], nodes[0]
}

func TestAlertsOutliveTheDetectorAndADeadReceiverDelaysNoOther(t *testing.T) {
	sound, dead, chat := newInbox(t), newInbox(t), newInbox(t)
	dead.down.Store(true)
	nodes := daemontest.Start(t, 3, func(c *daemon.Config) {
		c.Alerts = alert.Config{Webhooks: []string{dead.url, sound.url}, Slack: []string{chat.url}}
	})
	detectorFirst(t, nodes)
	c1, c2 := connect(t, nodes[1]), connect(t, nodes[2])
	first, _ := deadlock(t, c1, c2)
	byOldDetector := sound.await(t, "the first deadlock", about(first))
	chat.await(t, "who lost", func(l letter) bool { return strings.Contains(l.Text, "refund") })
	testenv.Eventually(t, "the dead receiver was tried", func() bool { return dead.refused.Load() > 0 })

	testenv.Check(t, nodes[0].Close())
	dead.down.Store(false)
	second, _ := deadlock(t, c1, c2)
	sound.await(t, "the second deadlock", about(second))
	dead.await(t, "the second deadlock", about(second))
	if byNew := dead.await(t, "the first deadlock", about(first)); byNew.webhookID != byOldDetector.webhookID {
		t.Errorf("one incident has the ids %s and %s", byOldDetector.webhookID, byNew.webhookID)
	}
}

func TestARestartSendsWhatIsOwedButNoOldNews(t *testing.T) {
	old, added := newInbox(t), newInbox(t)
	node := daemontest.Start(t, 1, func(c *daemon.Config) { c.Alerts.Webhooks = []string{old.url} })[0]
	c := connect(t, node)
	delivered, _ := deadlock(t, c, c)
	id := old.await(t, "the first deadlock", about(delivered)).webhookID
	testenv.Eventually(t, "the delivery is committed", func() bool {
		_, backlog, _ := strings.Cut(metrics(t, node), "\nlockd_alert_backlog{")
		return strings.Fields(backlog)[1] == "0"
	})
	old.down.Store(true)
	owed, _ := deadlock(t, c, c)
	testenv.Eventually(t, "the history has it, and an attempt has failed", func() bool {
		return len(node.Deadlocks(t.Context())) == 2 && old.refused.Load() > 0
	})
	testenv.Check(t, node.Close())

	old.down.Store(false)
	config := node.Config()
	config.Alerts.Webhooks = []string{old.url, added.url}
	node, err := daemon.Start(config)
	testenv.Check(t, err)
	defer node.Close()
	latest, _ := deadlock(t, c, c)
	if old.await(t, "what was owed", about(owed)).webhookID == id {
		t.Error("two incidents share an id")
	}
	added.await(t, "the latest deadlock", about(latest))
	if repeats, history := old.matching(about(delivered)), added.matching(about(owed)); len(repeats) != 1 || len(history) != 0 {
		t.Errorf("the old receiver got %v, and the new one %v", repeats, history)
	}
}

func TestAStuckHolderIsNamed(t *testing.T) {
	in := newInbox(t)
	nodes := daemontest.Start(t, 3, func(c *daemon.Config) {
		c.Alerts.Webhooks, c.Node.StuckAfter = []string{in.url}, 100*time.Millisecond
	})
	hold(t, connect(t, nodes[0]), "backup", "table")
	waiter := hold(t, connect(t, nodes[1]), "report", "other")
	go waiter.Lock(t.Context(), "table") //nolint:errcheck // it waits until the test ends
	in.await(t, "the root", func(l letter) bool { return l.Type == alert.TypeStuck && l.Data.Name == "backup" })
}

// BenchmarkAbortToAlert reports how long after the victim's error an alert
// arrives. Each event stream is of one node, since a follower learns later.
func BenchmarkAbortToAlert(b *testing.B) {
	inboxes := map[string]*inbox{"webhook": newInbox(b)}
	nodes := daemontest.Start(b, 3, func(c *daemon.Config) { c.Alerts.Webhooks = []string{inboxes["webhook"].url} })
	detectorFirst(b, nodes)
	for name, node := range map[string]*daemon.Daemon{"sse-detector": nodes[0], "sse-follower": nodes[1]} {
		in, events := &inbox{}, connect(b, node).Events(b.Context(), "0")
		inboxes[name] = in
		go func() {
			for event := range events {
				if l := (letter{arrived: time.Now()}); event.Deadlock != nil {
					l.Data.ID = event.Deadlock.ID
					in.add(l)
				}
			}
		}()
	}
	c1, c2, delays := connect(b, nodes[1]), connect(b, nodes[2]), map[string][]time.Duration{}
	for b.Loop() {
		incident, aborted := deadlock(b, c1, c2)
		for name, in := range inboxes {
			delays[name] = append(delays[name], in.await(b, "the deadlock", about(incident)).arrived.Sub(aborted))
		}
	}
	for name, all := range delays {
		slices.Sort(all)
		for _, percentile := range []int{50, 99} {
			b.ReportMetric(all[len(all)*percentile/100].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", name, percentile))
		}
	}
}
