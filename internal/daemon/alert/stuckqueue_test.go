package alert

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// raised plays Alertmanager. It returns the alerts that fire after d, and fails the test
// if one that fired has ended by itself meanwhile.
func (r *rig) raised(d time.Duration) (names []string) {
	r.t.Helper()
	ends := map[string]wire.Instant{}
	requests := slices.DeleteFunc(r.pass(d), func(sent request) bool { return sent.status != http.StatusOK })
	for _, sent := range requests {
		var alerts []postableAlert
		if err := json.Unmarshal(sent.body, &alerts); err != nil {
			r.t.Fatal(err)
		}
		for _, alert := range alerts {
			name, arrived := alert.Labels["alertname"]+" "+alert.Labels["holder"], wire.At(r.begun.Add(sent.at))
			if end, known := ends[name]; known && end < arrived && alert.EndsAt > arrived {
				r.t.Fatalf("%s had lapsed at %v", name, sent.at)
			}
			ends[name] = alert.EndsAt
		}
	}
	maps.DeleteFunc(ends, func(_ string, end wire.Instant) bool { return end <= wire.At(time.Now()) })
	return slices.Sorted(maps.Keys(ends))
}

func (r *rig) wantRaised(after time.Duration, want ...string) {
	r.t.Helper()
	if got := r.raised(after); !slices.Equal(got, want) {
		r.t.Errorf("at %v these fire: %q, want %q", r.now(), got, want)
	}
}

var toAlertmanager = Config{Alertmanager: []string{"http://alertmanager.example"}}

func TestAStuckAlertLastsExactlyAsLongAsItsCause(t *testing.T) {
	withRig(t, toAlertmanager, func(t *testing.T, r *rig) {
		r.start()
		r.stuck("backup")
		backup := r.setStuck()[0]
		cycles := []wire.Stuck{{Kind: wire.StuckDeadlock, Name: "a"}, {Kind: wire.StuckSuspected, Suspected: true, Name: "b"}}
		r.setStuck(append(cycles, backup)...)
		all := []string{"LockdStuckHolder backup", "LockdSuspectedDeadlock b", "LockdUnbrokenDeadlock a"}
		r.wantRaised(time.Hour, all...)
		if got := r.alerter.Stuck(); len(got) != 3 || got[wire.StuckHolder] != 1 {
			t.Errorf("the counts are %v", got)
		}

		r.setStuck(cycles...) // its waiter is between two polls
		r.pass(maxLookInterval)
		r.setStuck(append(cycles, backup)...)
		r.wantRaised(time.Minute, all...)

		r.start() // another detector
		r.wantRaised(time.Hour, all...)
		r.setStuck()
		r.wantRaised(31 * time.Second)
		if sent := len(r.pass(0)); len(r.pass(time.Hour)) != sent {
			t.Error("messages go on with nothing to tell")
		}
	})
}

func TestAStuckAlertIsResolvedAfterAFailoverAndAnOutage(t *testing.T) {
	withRig(t, toAlertmanager, func(_ *testing.T, r *rig) {
		r.start()
		r.stuck("backup")
		r.wantRaised(time.Minute, "LockdStuckHolder backup")
		r.stop()
		r.setStuck()
		down := r.now() + 2*time.Minute
		r.answer = func(w http.ResponseWriter, sent request) {
			if sent.at < down {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		r.start()
		r.wantRaised(3 * time.Minute)
	})
}

func TestANewDetectorDoesNotRaiseWhatIsOver(t *testing.T) {
	withRig(t, toAlertmanager, func(_ *testing.T, r *rig) {
		r.start()
		r.stuck("backup")
		r.setStuck()
		r.wantRaised(time.Hour)
		r.start()
		r.wantRaised(time.Second)
		r.wantRaised(time.Minute)
	})
}

func TestAFullListResolvesNothing(t *testing.T) {
	withRig(t, toAlertmanager, func(t *testing.T, r *rig) {
		r.start()
		r.stuck("backup")
		full := make([]wire.Stuck, waitgraph.MaxStuck)
		for i := range full {
			full[i] = wire.Stuck{Kind: wire.StuckHolder, Name: fmt.Sprint("older-", i)}
		}
		r.setStuck(full...)
		if got := r.raised(time.Minute); !slices.Contains(got, "LockdStuckHolder backup") {
			t.Errorf("only %d alerts fire", len(got))
		}
	})
}
