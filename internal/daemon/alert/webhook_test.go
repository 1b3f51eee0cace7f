package alert

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
)

var oneWebhook = Config{Webhooks: []string{"https://hooks.example/a"}}

// downUntil answers with status until the rig's clock reaches end.
func downUntil(end time.Duration, status int) func(http.ResponseWriter, request) {
	return func(w http.ResponseWriter, r request) {
		if r.at < end {
			w.WriteHeader(status)
		}
	}
}

func TestAWebhookLeavesAtOnceAndVerifiesWithEachSecret(t *testing.T) {
	secrets := []string{"whsec_" + strings.Repeat("bmV3", 8), "whsec_" + strings.Repeat("b2xk", 8)}
	config := oneWebhook
	config.Secret = "\ufeff" + strings.Join(secrets, "\r\n") + "\n"
	withRig(t, config, func(t *testing.T, r *rig) {
		r.start()
		r.deadlock("p")
		r.pass(0)
		r.stuck("backup")
		requests := r.pass(0)
		if len(requests) != 2 || requests[0].field(t, "type") != TypeDeadlock || requests[1].field(t, "type") != TypeStuck {
			t.Fatalf("got %d requests, or the wrong types", len(requests))
		}
		first := requests[0]
		if first.incident() != "1" || first.field(t, "timestamp") != "2000-01-01T00:00:00Z" || first.Header.Get("Content-Type") != "application/json" {
			t.Errorf("sent %v %s", first.Header, first.body)
		}
		for i, secret := range append(secrets, "whsec_b3RoZXI=") {
			verifier, _ := standardwebhooks.NewWebhook(secret)
			if err := verifier.Verify(first.body, first.Header); (err == nil) != (i < len(secrets)) {
				t.Errorf("with secret %d, Verify gave %v", i, err)
			}
		}
	})
}

func TestWebhookIDsDifferBetweenClusters(t *testing.T) {
	first := func(session string) string {
		return webhookID(wire.Event{ID: 1, Deadlock: &wire.Incident{ID: "1", Time: 5, Cycle: []wire.Step{{Session: session}}}})
	}
	// Pinned, since a detector of a newer version must repeat the same id.
	if here, there := first("1-aa"), first("1-bb"); here == there || here != "msg_5399af4b35e9169f8571d96b7a7daac8" {
		t.Errorf("the ids are %s and %s", here, there)
	}
}

func TestRetriesBackOffFromASecondWithOneIDAndFreshTimestamps(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.answer = downUntil(3*time.Minute, http.StatusInternalServerError)
		r.start()
		r.deadlock("p")
		requests := r.pass(time.Hour)
		want := time.Second
		for i, later := range requests[1:] {
			earlier := requests[i]
			if gap := later.at - earlier.at; gap < want*9/10 || gap > want*11/10 {
				t.Errorf("retry %d came after %v, want about %v", i+1, gap, want)
			}
			if later.Header.Get("webhook-id") != earlier.Header.Get("webhook-id") {
				t.Error("the id changed")
			}
			want = min(2*want, lastRetry)
		}
		last := requests[len(requests)-1]
		if last.Header.Get("webhook-timestamp") == requests[0].Header.Get("webhook-timestamp") {
			t.Error("a retry bears the first attempt's timestamp, and would be refused as a replay")
		}
		if s := r.stats(); accepted(requests) != "[1]" || s.Delivered != 1 || int(s.Failures) != len(requests)-1 || s.Backlog != 0 {
			t.Errorf("accepted %s, with %+v", accepted(requests), s)
		}
	})
}

func TestALongOutageLosesNothingAndIsNotHammered(t *testing.T) {
	const outage, events = 2 * time.Hour, 300
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.answer = downUntil(outage, http.StatusNotFound)
		r.start()
		for range events {
			r.deadlock("p")
		}
		if n := len(r.pass(outage - time.Second)); n > int(outage/time.Second)+downAfter+maxInFlight || r.stats().Backlog != events {
			t.Errorf("made %d attempts, with %+v", n, r.stats())
		}
		r.pass(time.Minute)
		if s := r.stats(); s.Delivered != events || s.Dropped != 0 || s.Backlog != 0 {
			t.Errorf("a minute after the outage: %+v", s)
		}
	})
}

func TestPoisonDelaysNoOtherEventAndIsGivenUp(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.answer = func(w http.ResponseWriter, seen request) {
			switch seen.incident() {
			case "1":
				w.WriteHeader(http.StatusBadRequest)
			case "2":
				<-seen.Context().Done()
			}
		}
		r.start()
		r.deadlock("poison")
		r.deadlock("poison")
		for n := uint64(1); n <= 200; n++ {
			r.deadlock("p")
			if r.pass(0); r.stats().Delivered != n {
				t.Fatalf("good event %d had to wait", n)
			}
			r.pass(10 * time.Second)
		}
		if s := r.stats(); s.Dropped != 2 || s.Backlog != 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestACycleTooLargeForTheReceiverIsSentAbridged(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.answer = func(w http.ResponseWriter, seen request) {
			if len(seen.body) > 100_000 {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
		}
		r.start()
		r.deadlock("ring", func(i *wire.Incident) { i.Cycle, i.Length = make([]wire.Step, 10_000), 10_000 })
		requests := r.pass(time.Minute)
		var payload struct{ Data wire.Incident }
		if err := json.Unmarshal(requests[len(requests)-1].body, &payload); err != nil {
			t.Fatal(err)
		}
		if len(requests) != 2 || len(payload.Data.Cycle) != abridgedSteps || payload.Data.Length != 10_000 || len(r.log.Incident("1").Cycle) != 10_000 {
			t.Errorf("%d attempts, the last with %d steps", len(requests), len(payload.Data.Cycle))
		}
	})
}

func TestANewTermSendsWhatIsOwedAndNothingOlder(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.deadlock("before the receiver was configured")
		r.pass(time.Second)
		r.answer = func(w http.ResponseWriter, seen request) {
			if seen.incident() == "3" && seen.at < 5*time.Second {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		r.start()
		r.deadlock("delivered")
		r.deadlock("refused")
		r.pass(2 * time.Second)
		r.stop()
		r.deadlock("between the terms")
		r.pass(time.Minute)
		r.start()
		if got := accepted(r.pass(time.Minute)); got != "[2 3 4]" {
			t.Errorf("accepted %s", got)
		}
	})
}

func TestANewReceiverIsRememberedHoweverShortItsFirstTerm(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.start()
		r.stop()
		r.deadlock("p")
		r.pass(time.Second)
		r.start()
		if got := accepted(r.pass(time.Minute)); got != "[1]" {
			t.Errorf("accepted %s", got)
		}
	})
}

func TestANewReceiverGetsWhatHappenedBetweenStartUpAndTheFirstTerm(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.pass(time.Hour)
		alerter := newAlerter(t, r.config, r.detector)
		alerter.client.Transport = r
		r.deadlock("replayed", func(i *wire.Incident) { i.Time = wire.At(r.begun) })
		r.deadlock("new")
		r.pass(time.Second)
		r.stop = run(alerter)
		if got := accepted(r.pass(time.Minute)); got != "[2]" {
			t.Errorf("accepted %s", got)
		}
	})
}

func TestAHangingReceiverDelaysNoOtherAndCommitsAreBatched(t *testing.T) {
	withRig(t, Config{Webhooks: []string{"https://hangs.example", "https://well.example"}}, func(t *testing.T, r *rig) {
		r.answer = func(_ http.ResponseWriter, seen request) {
			if seen.URL.Host == "hangs.example" {
				<-seen.Context().Done()
			}
		}
		r.start()
		for range 1000 {
			r.deadlock("p")
			time.Sleep(time.Millisecond)
		}
		if n := len(r.pass(0)); n != 1000 {
			t.Errorf("the sound receiver has %d of 1000", n)
		}
		r.pass(time.Minute)
		if n := r.commits.Load(); n > 8 {
			t.Errorf("a second of alerts made %d commits", n)
		}
	})
}

func TestEventsThatLeaveTheHistoryAreCountedAsDropped(t *testing.T) {
	withRig(t, oneWebhook, func(t *testing.T, r *rig) {
		r.answer = downUntil(time.Minute, http.StatusInternalServerError)
		r.start()
		r.pass(time.Second)
		for range history.MaxEvents + 500 {
			r.deadlock("p")
		}
		r.pass(5 * time.Minute)
		if s := r.stats(); s.Dropped != 500 || s.Delivered != history.MaxEvents || s.Backlog != 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestStatusCodesAreObeyed(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		header http.Header
		want   []time.Duration // when the receiver is called in the first 100 s
	}{
		"Retry-After in seconds": {429, http.Header{"Retry-After": {"60"}}, []time.Duration{0, time.Minute, time.Minute}},
		"Retry-After as a date":  {503, http.Header{"Retry-After": {"Sat, 01 Jan 2000 00:00:40 GMT"}}, []time.Duration{0, 40 * time.Second, 40 * time.Second}},
		"gone":                   {410, nil, []time.Duration{0}},
		"no redirect":            {307, http.Header{"Location": {"https://elsewhere.example"}, "Retry-After": {"9"}}, []time.Duration{0, 9 * time.Second, 9 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, oneWebhook, func(t *testing.T, r *rig) {
				r.answer = func(w http.ResponseWriter, seen request) {
					if seen.at == 0 {
						for name, values := range c.header {
							w.Header()[name] = values
						}
						w.WriteHeader(c.status)
					}
				}
				r.start()
				r.deadlock("p")
				r.pass(5 * time.Second)
				r.deadlock("p")
				var got []time.Duration
				for _, seen := range r.pass(95 * time.Second) {
					got = append(got, seen.at)
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("called at %v, want %v", got, c.want)
				}
			})
		})
	}
}
