package daemon

import (
	"strconv"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestEventsAreLoggedWithinALimitAndTheRestCounted(t *testing.T) {
	var log testenv.Log
	events := history.New()
	events.Append(wire.Event{Deadlock: &wire.Incident{ID: "0", Time: 1, Summary: "from before the start"}})
	for i := range 115 {
		events.Append(wire.Event{Deadlock: &wire.Incident{ID: strconv.Itoa(i + 1), Time: 2, Summary: "one\nline"}})
	}
	go (&eventLog{history: events, log: log.Logger(), period: time.Millisecond, since: 2}).run(t.Context())
	testenv.Eventually(t, "the rest are counted", func() bool { return log.Count("left_out=95") == 1 })
	events.Append(wire.Event{Stuck: &wire.Stuck{Time: 3}})
	testenv.Eventually(t, "the next period logs again", func() bool { return log.Count("stuck holder") == 1 })
	if log.Count("msg=deadlock") != eventsPerPeriod || log.Count("\n") != eventsPerPeriod+2 || log.Count("before the start") > 0 {
		t.Errorf("the log is:\n%s", log.String())
	}
}
