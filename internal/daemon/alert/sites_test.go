package alert

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestEveryKindOfAlertHasRoomForTheSites(t *testing.T) {
	summary := strings.Repeat("services/billing/ledger/pay.go:31 < ", 30) + "last.go:9"
	for _, event := range []wire.Event{
		{Deadlock: &wire.Incident{Summary: summary}},
		{Stuck: &wire.Stuck{Summary: summary}},
		{Stuck: &wire.Stuck{Summary: summary, Suspected: true}},
	} {
		d := &digest{byTopic: map[topic]*group{}}
		d.add(event)
		for _, m := range []message{slackMessage(d), new(receiver).alertmanagerMessage(d), webhookMessage(event, nil, d.now)} {
			if !strings.Contains(string(m.body), "last.go:9") {
				t.Errorf("the last site is missing from %s", m.body)
			}
		}
	}
}
