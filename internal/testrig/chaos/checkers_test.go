package chaos

import (
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

func TestHistoryChecker(t *testing.T) {
	exclusive, shared := client.Exclusive("k"), client.Shared("k")
	permits := func(count int) wire.Claim { return client.Permits("k", 3, count) }
	for name, test := range map[string]struct {
		legal bool
		holds []*Hold // session, claim, fence, asked, granted, until
	}{
		"a hand-over":              {true, []*Hold{{"a", exclusive, 1, 0, 1, 5}, {"b", exclusive, 2, 2, 6, 9}}},
		"readers in any order":     {true, []*Hold{{"a", shared, 2, 0, 1, 9}, {"b", shared, 1, 2, 3, 9}}},
		"an upgrade":               {true, []*Hold{{"a", shared, 1, 0, 1, 9}, {"a", exclusive, 2, 2, 3, 9}}},
		"a full pool":              {true, []*Hold{{"a", permits(2), 1, 0, 1, 9}, {"b", permits(1), 2, 2, 3, 9}}},
		"an answer past its lease": {true, []*Hold{{"a", exclusive, 1, 0, 9, 2}, {"b", exclusive, 2, 3, 4, 12}}},
		"other keys":               {true, []*Hold{{"a", exclusive, 1, 0, 1, 9}, {"b", client.Exclusive("j"), 1, 2, 3, 9}}},
		"two writers":              {false, []*Hold{{"a", exclusive, 1, 0, 1, 5}, {"b", exclusive, 2, 2, 3, 9}}},
		"a writer and a reader":    {false, []*Hold{{"a", shared, 1, 0, 1, 5}, {"b", exclusive, 2, 2, 3, 9}}},
		"a permit and a reader":    {false, []*Hold{{"a", shared, 1, 0, 1, 5}, {"b", permits(1), 2, 2, 3, 9}}},
		"a pool over its limit":    {false, []*Hold{{"a", permits(2), 1, 0, 1, 9}, {"b", permits(2), 2, 2, 3, 9}}},
		"a fence repeated":         {false, []*Hold{{"a", exclusive, 1, 0, 1, 2}, {"b", exclusive, 1, 3, 4, 5}}},
		"a fence going back":       {false, []*Hold{{"a", shared, 7, 0, 1, 2}, {"b", exclusive, 6, 3, 4, 5}}},
	} {
		if err := CheckHistory(test.holds); (err == nil) != test.legal || err != nil && !strings.Contains(err.Error(), "b had k") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestStoreChecker(t *testing.T) {
	running, over := time.Now().Add(time.Hour), time.Now()
	for want, passes := range map[string][2]Pass{
		"":                  {{"k", 1, over}, {"k", 2, running}},
		"lease was running": {{"k", 1, running}, {"k", 2, running}},
		"lost updates":      {{"k", 1, running}, {"k", 1, running}},
	} {
		// Both read, and then both write.
		var store Store
		first, _ := store.Read(passes[0])
		second, _ := store.Read(passes[1])
		store.Write(passes[0], first+1)
		store.Write(passes[1], second+1)
		if err := store.Check(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIncidentChecker(t *testing.T) {
	for want, history := range map[string][]*wire.Incident{
		"":                    {{ID: "1", Victim: "a"}, {ID: "2", Victim: "one that never heard"}},
		"lacks 1 incidents":   {{ID: "1", Victim: "b"}},
		"victim of incidents": {{ID: "1", Victim: "a"}, {ID: "2", Victim: "a"}},
	} {
		if err := CheckIncidents(map[string]string{"1": "a"}, history); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// leased is a session that has only an id and a lease.
type leased struct {
	session
	until time.Time
}

func (leased) ID() string            { return "a" }
func (s leased) Deadline() time.Time { return s.until }

func TestWorkerJudgesHowItsJobEnded(t *testing.T) {
	gone := wire.Problemf(wire.CodeSessionGone, "gone")
	victim := &wire.Problem{Code: wire.CodeDeadlock, Deadlock: &wire.Incident{Victim: "a"}}
	for name, test := range map[string]struct {
		err       error
		lease     time.Duration
		deadlocks bool
		allowed   bool
	}{
		"expired":        {gone, -time.Second, false, true},
		"lost":           {gone, time.Hour, false, false},
		"victim":         {victim, time.Hour, true, true},
		"phantom victim": {victim, time.Hour, false, false},
		"stale":          {wire.Problemf(wire.CodeStale, "stale"), time.Hour, false, false},
	} {
		load := &Load{victims: map[string]string{}}
		w := &worker{load: load, ctx: t.Context(), session: leased{until: time.Now().Add(test.lease)}, err: test.err}
		if w.judge(job{deadlocks: test.deadlocks}); (len(load.violations) == 0) != test.allowed {
			t.Errorf("%s: got %v", name, load.violations)
		}
	}
}
