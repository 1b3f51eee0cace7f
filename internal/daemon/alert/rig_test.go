package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

// detector is a node that always leads, and whose commits take effect at once.
type detector struct {
	log     *history.Log
	commits atomic.Int64

	stuckMu  sync.Mutex
	stuckNow []wire.Stuck
}

func (d *detector) Stuck(context.Context) ([]wire.Stuck, error) {
	d.stuckMu.Lock()
	defer d.stuckMu.Unlock()
	return d.stuckNow, nil
}

// setStuck replaces what is stuck, and returns what was.
func (d *detector) setStuck(stuck ...wire.Stuck) []wire.Stuck {
	d.stuckMu.Lock()
	defer d.stuckMu.Unlock()
	stuck, d.stuckNow = d.stuckNow, stuck
	return stuck
}

func (d *detector) History() *history.Log { return d.log }

func (d *detector) Cluster() wire.Cluster {
	return wire.Cluster{Self: "n1", Nodes: []wire.Node{{Name: "n1", URL: "https://n1.example:7400"}}}
}

func (d *detector) WhileLeading(ctx context.Context, lead func(context.Context)) { lead(ctx) }

func (d *detector) RecordDelivery(_ context.Context, receiver string, event uint64) error {
	d.commits.Add(1)
	d.log.SetDelivered(receiver, event)
	return nil
}

func (d *detector) deadlock(pattern string, edits ...func(*wire.Incident)) {
	id := strconv.FormatUint(d.log.LastID()+1, 10)
	incident := &wire.Incident{
		ID: id, Time: wire.At(time.Now()), Pattern: pattern, Victim: "1-00000000000000aa", Length: 2,
		Summary: "refund lost to transfer in incident " + id + ".",
		Cause:   "`transfer` takes `account/*` then `" + pattern + "`.",
		Cure:    "Take them in one order.",
		Cycle:   []wire.Step{{Session: "1-00000000000000aa"}, {Session: "2-00000000000000bb"}},
	}
	for _, edit := range edits {
		edit(incident)
	}
	d.log.Append(wire.Event{Deadlock: incident})
}

func (d *detector) stuck(name string) {
	stuck := wire.Stuck{Time: wire.At(time.Now()), Kind: wire.StuckHolder, Session: "3-00000000000000cc", Name: name, Summary: name + " keeps 4 waiting."}
	d.setStuck(stuck)
	d.log.Append(wire.Event{Stuck: &stuck})
}

// request is one attempt, as a receiver saw it.
type request struct {
	*http.Request
	at     time.Duration // since the rig was made
	body   []byte
	status int
}

func (r request) field(t *testing.T, name string) (value any) {
	t.Helper()
	var fields map[string]any
	if err := json.Unmarshal(r.body, &fields); err != nil {
		t.Fatal(err)
	}
	return fields[name]
}

// incident returns the id of the incident in a webhook.
func (r request) incident() string {
	var payload struct{ Data struct{ ID string } }
	_ = json.Unmarshal(r.body, &payload)
	return payload.Data.ID
}

// rig runs an Alerter on a fake clock, with no network.
type rig struct {
	*detector
	t       *testing.T
	config  Config
	alerter *Alerter
	stop    func()
	begun   time.Time
	logs    bytes.Buffer
	// answer plays every receiver. By default it accepts.
	answer func(w http.ResponseWriter, r request)

	mu       sync.Mutex
	requests []request
}

func withRig(t *testing.T, config Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{detector: &detector{log: history.New()}, t: t, config: config, begun: time.Now(), stop: func() {}}
		r.config.Logger = slog.New(slog.NewTextHandler(&r.logs, nil))
		r.answer = func(http.ResponseWriter, request) {}
		defer func() { r.stop() }()
		test(t, r)
	})
}

// start begins a term with a new Alerter, as after a restart.
func (r *rig) start() {
	r.stop()
	r.alerter = newAlerter(r.t, r.config, r.detector)
	r.alerter.client.Transport = r
	r.stop = run(r.alerter)
	synctest.Wait()
}

func newAlerter(t *testing.T, config Config, node Node) *Alerter {
	t.Helper()
	alerter, err := New(config, node)
	if err != nil {
		t.Fatal(err)
	}
	return alerter
}

func run(alerter *Alerter) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { alerter.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *rig) RoundTrip(sent *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(sent.Body)
	seen, w := request{Request: sent, at: r.now(), body: body}, httptest.NewRecorder()
	r.answer(w, seen)
	if err := sent.Context().Err(); err != nil {
		return nil, err
	}
	seen.status = w.Code
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, seen)
	return w.Result(), nil
}

func (r *rig) now() time.Duration { return time.Since(r.begun) }

// pass moves the clock, and returns every request answered so far.
func (r *rig) pass(d time.Duration) []request {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// accepted lists, in order of id, the incidents of the webhooks that succeeded.
func accepted(requests []request) string {
	var ids []int
	for _, r := range requests {
		if r.status == http.StatusOK {
			id, _ := strconv.Atoi(r.incident())
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return fmt.Sprint(ids)
}

func (r *rig) stats() Stats { return r.alerter.Stats()[0] }
