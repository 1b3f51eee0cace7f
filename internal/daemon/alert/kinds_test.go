package alert

import (
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

func TestEveryReceiverIsToldWhatKindOfDeadlockItIs(t *testing.T) {
	url := []string{"https://ops.example/hook"}
	for name, c := range map[string]struct {
		config Config
		want   []string
	}{
		"webhook":      {Config{Webhooks: url}, []string{`"type":"deadlock.suspected"`, `"suspected":true`, `"final":true`}},
		"slack":        {Config{Slack: url}, []string{"1 suspected deadlock", "|Suspected deadlock", "|Final deadlock 2"}},
		"alertmanager": {Config{Alertmanager: url}, []string{`"alertname":"LockdSuspectedDeadlock"`, `"final":"true"`}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.config, func(t *testing.T, r *rig) {
				r.start()
				r.log.Append(wire.Event{Stuck: &wire.Stuck{
					Time: wire.At(time.Now()), Name: "batch", Kind: wire.StuckSuspected, Suspected: true, Cure: "Add client.Await(ctx, group.Wait).",
				}})
				r.deadlock("order/*", func(incident *wire.Incident) { incident.Final = true })
				var sent strings.Builder
				for _, seen := range r.pass(time.Hour) {
					sent.Write(seen.body)
				}
				for _, want := range append(c.want, "client.Await(ctx, group.Wait)") {
					if !strings.Contains(sent.String(), want) {
						t.Errorf("%s is missing from %s", want, &sent)
					}
				}
				if strings.Contains(strings.ToLower(sent.String()), "stuck") {
					t.Errorf("a suspected deadlock is told as a stuck holder: %s", &sent)
				}
			})
		})
	}
}

func TestEveryReceiverIsToldOfAnInversion(t *testing.T) {
	url := []string{"https://ops.example/hook"}
	for name, c := range map[string]struct {
		config Config
		want   string
	}{
		"webhook":      {Config{Webhooks: url}, `"type":"inversion.detected"`},
		"slack":        {Config{Slack: url}, "/#/inversions/i4|Inversion i4"},
		"alertmanager": {Config{Alertmanager: url}, `"alertname":"LockdInversion","inversion":"i4"`},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, c.config, func(t *testing.T, r *rig) {
				r.start()
				r.log.Append(wire.Event{Inversion: &wire.Inversion{ID: "i4", Time: wire.At(time.Now()), Summary: "At pay.go:7.", Cure: "Change refund.go:9."}})
				sent := r.pass(time.Hour)
				if len(sent) != 1 {
					t.Fatalf("%d messages were sent", len(sent))
				}
				for _, want := range []string{c.want, "pay.go:7", "refund.go:9"} {
					if !strings.Contains(string(sent[0].body), want) {
						t.Errorf("%s is missing from %s", want, sent[0].body)
					}
				}
			})
		})
	}
}
