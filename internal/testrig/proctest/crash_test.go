//go:build unix

package proctest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestKillingAMinorityLosesNothing(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size/2, " of ", size), func(t *testing.T) {
			s := begin(t, size)
			incident := s.deadlock(s.Nodes[0], s.Nodes[1], func() {})
			for first := range size { // so the detector has its turn
				ring := append(s.Nodes[first:size:size], s.Nodes[:first]...)
				dead, survivor := ring[:size/2], ring[size/2]
				holds := s.holdEverywhere()
				s.must(proctest.Kill(dead...))
				s.survived(survivor, holds...)
				s.history(survivor, incident)
				s.must(proctest.Restart(dead...))
				s.settle(s.Nodes...)
			}
		})
	}
}

func TestKillingEveryNodeLosesNothing(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			s := begin(t, size)
			var incidents []*wire.Incident
			for _, end := range []func(...*node) error{proctest.Kill, proctest.Stop, proctest.Kill} {
				holds := s.holdEverywhere()
				incidents = append(incidents, s.deadlock(s.Nodes[0], s.Nodes[size-1], func() {}))
				s.must(end(s.Nodes...))
				s.must(proctest.Restart(s.Nodes...))
				s.survived(s.Nodes[0], holds...)
				s.history(s.Nodes[0], incidents...)
			}
		})
	}
}

func TestReplayedReleaseSparesANewerHold(t *testing.T) {
	s := begin(t, 3)
	home, other := s.Nodes[0], s.Nodes[1]
	h := s.hold(home, "key")
	release := body{"session": h.session, "key": h.key, "seq": 1}
	s.must(s.call(home, http.MethodPost, "/v1/release", release, nil))
	var grant struct{ Fence wire.Fence }
	s.must(s.call(home, http.MethodPost, "/v1/acquire", body{"session": h.session, "key": h.key, "seq": 2}, &grant))
	s.must(proctest.Kill(home))
	if err := s.call(other, http.MethodPost, "/v1/release", release, nil); proctest.Code(err) != wire.CodeStale {
		t.Errorf("the replay got %v, want stale", err)
	}
	s.survived(other, hold{h.session, h.key, grant.Fence})
}

func TestMinorityOnlyRefuses(t *testing.T) {
	for name, harm := range map[string]func(...*node) error{"killed": proctest.Kill, "frozen": proctest.Freeze} {
		t.Run("the rest "+name, func(t *testing.T) {
			s := begin(t, 3)
			alone := s.settle(s.Nodes...)
			h := s.hold(alone, "key")
			s.must(harm(s.Except(alone)...))
			var calls sync.WaitGroup
			for path, request := range map[string]body{
				"/v1/acquire":                          {"session": h.session, "key": "free"},
				"/v1/release":                          {"session": h.session, "key": "none"},
				"/v1/sessions":                         nil,
				"/v1/sessions/" + h.session + "/renew": nil,
			} {
				calls.Go(func() {
					began := time.Now()
					err := s.try(alone, http.MethodPost, path, request, nil)
					// The promise is 5 s. The rest is for a busy machine.
					if took := time.Since(began); proctest.Code(err) != wire.CodeUnavailable || took > 8*time.Second {
						t.Errorf("%s gave %v after %v, want unavailable", path, err, took)
					}
				})
			}
			calls.Wait()
			if s.try(alone, http.MethodGet, "/readyz", nil, nil) == nil {
				t.Error("it says that it is ready")
			}
			s.must(s.try(alone, http.MethodGet, "/v1/cluster", nil, nil))
		})
	}
}

func TestWokenLeaderExpiresNothing(t *testing.T) {
	const ttl = 3 * time.Second
	s := begin(t, 3)
	sleeper := s.settle(s.Nodes...)
	other := s.Except(sleeper)[0]
	h := hold{session: s.open(sleeper, ttl.String()), key: "key"}
	var err error
	h.fence, err = s.acquire(sleeper, h.session, h.key, "0s")
	s.must(err)
	renewFor := func(d time.Duration, n *node) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
			s.must(s.call(n, http.MethodPost, "/v1/sessions/"+h.session+"/renew", nil, nil))
		}
	}
	s.must(proctest.Freeze(sleeper))
	renewFor(ttl*5/4, other)
	// The woken leader may be slow to answer, and the lease must not run out meanwhile.
	s.meanwhile(func(ctx context.Context) {
		_ = other.Call(ctx, http.MethodPost, "/v1/sessions/"+h.session+"/renew", nil, nil) // survived finds a loss
	})
	s.must(proctest.Thaw(sleeper))
	if _, err := s.acquire(sleeper, s.open(other, "1m"), h.key, "0s"); proctest.Code(err) != wire.CodeBusy {
		t.Fatalf("the woken leader answered a rival with %v, want busy", err)
	}
	renewFor(ttl/2, sleeper)
	s.survived(sleeper, h)
}

func TestPauseOfTheWholeMachineEvictsNobody(t *testing.T) {
	s := begin(t, 3)
	holds := s.holdEverywhere()
	s.must(proctest.Freeze(s.Nodes...))
	earlier := len(s.Nodes[0].Log())
	time.Sleep(2 * time.Second)
	s.must(proctest.Thaw(s.Nodes...))
	s.survived(s.Nodes[0], holds...)
	s.settle(s.Nodes...)
	if strings.Contains(s.Nodes[0].Log()[earlier:], `level=WARN msg="view `) {
		t.Error("the view changed for a node's absence")
	}
}

func TestDeadHolderExpiresWhileLeadersComeAndGo(t *testing.T) {
	s := begin(t, 5)
	detector := s.settle(s.Nodes...)
	home := s.Except(detector)[0]
	session := s.open(home, "2s")
	_, err := s.acquire(home, session, "key", "0s")
	s.must(err)
	testenv.Eventually(t, "the lease runs out", func() bool {
		// The loss of the home itself would rightly give the session a new lease.
		if detector = s.settle(s.Nodes...); detector != home {
			s.must(proctest.Stop(detector))
			s.must(detector.Start())
		}
		return proctest.Code(s.call(home, http.MethodGet, "/v1/sessions/"+session, nil, nil)) == wire.CodeSessionGone
	})
}

func TestDetectorKilledMidRoundLeavesOneIncident(t *testing.T) {
	s := begin(t, 3)
	var incidents []*wire.Incident
	// The delays sweep the round: before the snapshot, around the commit, after the abort.
	for delay := 250 * time.Microsecond; delay < 10*time.Millisecond; delay *= 2 {
		detector := s.settle(s.Nodes...)
		rest := s.Except(detector)
		incidents = append(incidents, s.deadlock(rest[0], rest[1], func() {
			time.Sleep(delay)
			s.must(proctest.Kill(detector))
		}))
		s.must(detector.Start())
	}
	s.settle(s.Nodes...)
	for _, n := range s.Nodes {
		s.history(n, incidents...)
	}
}
