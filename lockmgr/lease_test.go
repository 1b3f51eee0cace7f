package lockmgr

import (
	"math/rand/v2"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestALeaseKeepsWhatWasLeftOfItAcrossAViewChange(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lock(1, "k")
	r.pass(7 * second)
	m.Suspend()
	r.pass(60 * second)
	m.Resume(nil, wire.RolePreferred)
	if left := r.call(1, wire.Call{Op: wire.OpGet}).Info.ValidForMS; left != 3000 {
		t.Fatalf("%d ms left", left)
	}
	r.pass(3 * second)
	wantCode(t, r.call(1, wire.Call{Op: wire.OpGet}), wire.CodeSessionGone)
}

// The model counts each lease down by itself.
func TestEachLeaseEndsExactlyWhenItsTimeInViewsIsUp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	r := newRig(1, roomy)
	m := r.nodes[0]
	ttlOf := func(session uint64) wire.Duration { return wire.Duration(1+session%37) * second }
	left := map[uint64]wire.Duration{}
	for next := uint64(0); next < 3000; {
		session := next - rng.Uint64N(min(next, 60)+1)
		_, open := left[session]
		switch step := rng.IntN(20); {
		case session == next || step < 4:
			r.call(next, wire.Call{Op: wire.OpOpen, Open: &wire.SessionSpec{TTL: ttlOf(next)}})
			left[next] = ttlOf(next)
			next++
		case step < 12 && open:
			wantCode(t, r.call(session, wire.Call{Op: wire.OpRenew}), "")
			left[session] = ttlOf(session)
		case step == 12:
			r.call(session, wire.Call{Op: wire.OpClose})
			delete(left, session)
		case step == 13:
			m.Suspend()
			r.pass(wire.Duration(rng.IntN(50)) * second)
			m.Resume(nil, wire.RolePreferred)
		default:
			passed := wire.Duration(rng.IntN(4)) * second / 2
			r.pass(passed)
			for session := range left {
				left[session] -= passed
				if left[session] <= 0 {
					delete(left, session)
				}
			}
		}
		for session, remaining := range left {
			if m.sessions.byID.get(idOf(session)) == nil || m.Deadline() > r.now.Add(remaining) {
				t.Fatalf("session %d has %v left, but is gone or would be ended late", session, remaining)
			}
		}
		if sessions, _, _ := m.Gauges(); sessions != len(left) || m.Deadline() <= r.now {
			t.Fatalf("%d sessions, want %d; the deadline is in %v", sessions, len(left), m.Deadline().Sub(r.now))
		}
	}
}

func TestManyLeasesThatEndTogetherAreEndedInParts(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	for session := range uint64(maxExpiries + 10) {
		r.call(session, wire.Call{Op: wire.OpOpen, Open: &spec, Flags: wire.Brief})
	}
	r.pass(spec.TTL)
	if sessions, _, _ := m.Gauges(); sessions != 10 || m.Deadline() > r.now {
		t.Fatalf("%d sessions are left, and the deadline is in %v", sessions, m.Deadline().Sub(r.now))
	}
	r.pass(0)
	wantEmpty(t, m)
}

func TestLongestTTLLeavesOutLongLeases(t *testing.T) {
	r := newRig(1, roomy)
	for session, ttl := range []wire.Duration{second, wire.MaxShortTTL, wire.MaxShortTTL + 1} {
		r.call(uint64(session), wire.Call{Op: wire.OpOpen, Open: &wire.SessionSpec{TTL: ttl}})
	}
	if got := r.nodes[0].LongestTTL(); got != wire.MaxShortTTL {
		t.Errorf("got %v", got)
	}
}

func BenchmarkRenew(b *testing.B) {
	const sessions = 500_000
	m := restored(journalOf(sessions))
	m.Resume(nil, wire.RolePreferred)
	call := wire.Call{Op: wire.OpRenew, Flags: wire.Brief}
	b.ReportAllocs()
	for i := uint64(0); b.Loop(); i++ {
		call.Session = scatteredID(i * 7919 % sessions)
		m.Advance(wire.Instant(i))
		m.Call(Caller{}, &call, wire.Instant(i))
	}
}
