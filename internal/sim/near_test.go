package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/protocol"
	"github.com/lockd/lockd/lockmgr"
)

// trips counts the requests of three nodes, and the batches of the first.
type trips struct {
	*Cluster
	t                 *testing.T
	batches, requests int
	lastKey           int
}

func newTrips(t *testing.T, hop time.Duration) *trips {
	r := &trips{t: t}
	r.Cluster = NewCluster(Setup{Nodes: 3, Options: core.DefaultOptions(), Hop: hop, Silence: time.Second, Tap: r.tap})
	r.Settle()
	r.do(r.at(0), wire.Call{Op: wire.OpOpen}) // so that the home has timed a trip
	r.Run(10 * hop)
	r.batches = 0
	return r
}

func (r *trips) tap(from, _ int, m *protocol.Message) {
	if from == 0 && m.Kind == protocol.KindAppend {
		r.batches++
	}
	for _, message := range m.Locks {
		if message.Kind == lockmgr.Request {
			r.requests++
		}
	}
}

func (r *trips) at(node int) *Session {
	return r.NewSession(node, wire.SessionSpec{TTL: wire.DefaultTTL})
}

func (r *trips) do(s *Session, call wire.Call) {
	done := false
	s.Do(call, func(a *wire.Answer) { done = a.Problem == nil })
	r.Until(time.Second, func() bool { return done })
	if !done {
		r.t.Fatalf("%v failed, or got no answer", call.Op)
	}
}

func (r *trips) freshKey() wire.Call {
	r.lastKey++
	return wire.Call{Op: wire.OpAcquire, Wait: wire.MaxWait, Locks: []wire.Claim{{Key: strconv.Itoa(r.lastKey), Mode: wire.Exclusive}}}
}

const nearHop = 50 * time.Microsecond

func TestOnlyTheOldestMemberGrantsFreshKeysWithoutAsking(t *testing.T) {
	r := newTrips(t, nearHop)
	wantRequests := func(when string, byNode ...int) {
		t.Helper()
		for node, want := range byNode {
			r.requests = 0
			r.do(r.at(node), r.freshKey())
			if r.requests != want {
				t.Errorf("%s, node %d sent %d requests, want %d", when, node, r.requests, want)
			}
		}
	}
	wantRequests("at first", 0, 2, 2)
	r.Crash(0)
	r.Run(2 * time.Second)
	r.start(r.machines[0])
	r.Run(5 * time.Second)
	wantRequests("after the first has restarted", 2, 0, 2)
}

func TestAnEarlyCloseLingersOnlyWhileNobodyWaits(t *testing.T) {
	linger := core.DefaultOptions().Timing.Linger.Std()
	for name, then := range map[string]func(r *trips, held wire.Call){
		"alone":                 func(r *trips, _ wire.Call) { r.Run(linger) },
		"with the next grant":   func(r *trips, _ wire.Call) { r.do(r.at(0), r.freshKey()) },
		"for a peer that waits": func(r *trips, held wire.Call) { r.do(r.at(2), held) },
	} {
		r := newTrips(t, nearHop)
		s, held, closed := r.at(0), r.freshKey(), false
		r.do(s, held)
		r.batches = 0
		s.Do(wire.Call{Op: wire.OpClose, Flags: wire.Early}, func(*wire.Answer) { closed = true })
		r.Run(10 * nearHop)
		if s.closedEarly == 0 || r.batches > 0 {
			t.Fatalf("%s: the close was answered early at %v, and %d batches were sent", name, s.closedEarly, r.batches)
		}
		began := r.Now()
		then(r, held)
		if took := r.Now() - began; !closed || r.batches != 1 || name != "alone" && took > linger/2 {
			t.Errorf("%s: after %v and %d batches, it is %v that the close has its real answer", name, took, r.batches, closed)
		}
	}
}
