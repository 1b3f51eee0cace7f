package lockmgr

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

var durableSpec = wire.SessionSpec{TTL: 10 * second, Durable: true}

// On a rig of two nodes, Dora and Alice share a home, and Bob has the other.
const dora, bob, alice = 0, 1, 2

func acquireCall(spec *wire.SessionSpec, wait wire.Duration, claim wire.Claim) wire.Call {
	return wire.Call{Op: wire.OpAcquire, Open: spec, Wait: wait, Locks: []wire.Claim{claim}}
}

var exclusiveK = wire.Claim{Key: "k", Mode: wire.Exclusive}

func TestADurableSessionsKeyMovesOnOnlyOnceItsReleaseIsSynced(t *testing.T) {
	for name, c := range map[string]struct {
		next uint64
		wait wire.Duration
	}{
		"a local wait": {alice, wire.MaxWait}, "a peer's wait": {bob, wire.MaxWait},
		"a local try": {alice, 0}, "a peer's try": {bob, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(2, roomy)
			home := r.nodes[0]
			r.call(dora, acquireCall(&durableSpec, 0, exclusiveK))
			beforeRelease := home.Mark()
			r.unlock(dora, "k")
			r.call(c.next, acquireCall(&spec, c.wait, exclusiveK))
			home.Synced(beforeRelease)
			r.deliver()
			r.wantWaiting(t, c.next)
			if report := home.Report(); len(report.Holdings) > 0 || c.wait == 0 && len(report.Waits)+len(report.Deferred) > 0 {
				t.Errorf("the detector is told of a ghost or a try: %+v", report)
			}
			r.sync()
			wantCode(t, r.answers[c.next], "")
		})
	}
}

func TestATryDoesNotWaitForAGhostIfAHoldIsInItsWayToo(t *testing.T) {
	for _, next := range []uint64{alice, bob} {
		r := newRig(2, roomy)
		r.call(dora, acquireCall(&durableSpec, 0, exclusiveK))
		r.call(dora, wire.Call{Op: wire.OpRelease, Locks: claims(wire.Shared, []string{"k"})})
		wantCode(t, r.call(next, acquireCall(&spec, 0, exclusiveK)), wire.CodeBusy)
	}
}

func TestADurableSessionsPermitsCountUntilTheirReleaseIsSynced(t *testing.T) {
	permits := func(count uint32) wire.Claim { return wire.Claim{Key: "k", Mode: wire.Permit, Limit: 3, Count: count} }
	for name, c := range map[string]struct {
		nodes int
		next  uint64
	}{"alone": {1, alice}, "at home": {2, alice}, "at a peer": {2, bob}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(c.nodes, roomy)
			r.call(dora, acquireCall(&durableSpec, 0, permits(2)))
			r.unlock(dora, "k")
			wantCode(t, r.call(c.next, acquireCall(&spec, wire.MaxWait, permits(1))), "")
			r.call(c.next, acquireCall(&spec, wire.MaxWait, permits(2)))
			r.wantWaiting(t, c.next)
			r.sync()
			wantCode(t, r.answers[c.next], "")
		})
	}
}

func TestAShortSessionNeverWaitsForASync(t *testing.T) {
	r := newRig(2, roomy)
	r.call(dora, acquireCall(&durableSpec, 0, wire.Claim{Key: "other", Mode: wire.Exclusive}))
	r.unlock(dora, "other")
	before := r.durableChanges
	r.lock(alice, "k")
	r.call(alice, wire.Call{Op: wire.OpClose})
	wantCode(t, r.lock(bob, "k"), "")
	if r.durableChanges != before || r.durable[alice] || r.durable[bob] {
		t.Errorf("%d durable changes; durable answers: %v", r.durableChanges-before, r.durable)
	}
}

func TestAllThatADurableSessionDoesIsMarkedDurable(t *testing.T) {
	for _, spec := range []wire.SessionSpec{durableSpec, {TTL: wire.MaxShortTTL + 1}} {
		r := newRig(1, roomy)
		if !r.call(dora, wire.Call{Op: wire.OpOpen, Open: &spec}).Info.Durable {
			t.Error("it is not listed as durable")
		}
		for _, call := range []wire.Call{
			acquireCall(nil, 0, exclusiveK),
			{Op: wire.OpRenew},
			{Op: wire.OpGet},
			{Op: wire.OpRelease, Locks: claims(wire.None, []string{"k"})},
			{Op: wire.OpAbort},
			{Op: wire.OpClose},
		} {
			wantCode(t, r.call(dora, call), "")
			if !r.durable[dora] || r.durableChanges != r.changes {
				t.Errorf("op %d: the answer is durable: %t; so are %d of %d changes", call.Op, r.durable[dora], r.durableChanges, r.changes)
			}
		}
	}
}

func TestThatASessionIsGoneIsDurableNewsUntilItsEndIsSynced(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"closed":  func(r *rig) { r.call(dora, wire.Call{Op: wire.OpClose}) },
		"expired": func(r *rig) { r.pass(durableSpec.TTL) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(1, roomy)
			r.call(dora, wire.Call{Op: wire.OpOpen, Open: &durableSpec})
			end(r)
			for _, want := range []bool{true, false} {
				for _, call := range []wire.Call{{Op: wire.OpGet}, {Op: wire.OpClose, Flags: wire.Repeated}} {
					r.call(dora, call)
					if r.durable[dora] != want {
						t.Errorf("op %d: durable should be %t", call.Op, want)
					}
				}
				r.sync()
			}
		})
	}
}
