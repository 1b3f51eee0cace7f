package lockmgr

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

// wantEmpty checks that m keeps nothing but tokens, and counts nothing else.
func wantEmpty(t *testing.T, m *Manager) {
	t.Helper()
	bytes := m.Bytes()
	for k := range m.table.tokens.idle.all() {
		bytes -= k.bytes()
	}
	bytes -= int64(m.table.keys.slots-uncountedSlots) * mapSlotBytes
	waits, leases := &m.acquirer.waits, &m.sessions.leases
	things := m.sessions.byID.len() + leases.byTTL.len() + len(leases.timers) +
		m.protocol.local.len() + m.protocol.remote.len() + waits.byConn.len() + len(waits.byDeadline) + waits.claimCount +
		m.table.holdCount + m.table.holdings.laterHolds.len() + m.table.ghosts.short.len() + m.table.ghosts.durable.len() +
		m.table.kin.len() + m.awaits.byCall.len() + m.awaits.byID.len() + m.awaits.byCaller.len() + m.awaits.byConn.len() + len(m.awaits.byDeadline)
	if bytes != 0 || things != 0 {
		t.Errorf("%s keeps %d things, and counts %d bytes", m.config.Name, things, bytes)
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func longKeys(prefix any, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint(prefix, "/", i, "/", strings.Repeat("x", 900))
	}
	return keys
}

// fixedCaches is the most that Bytes leaves out in these tests.
const fixedCaches = 5 << 20

func TestBytesIsCloseToWhatClientsMakeTheManagersKeep(t *testing.T) {
	open := func(r *rig, session uint64, spec wire.SessionSpec) {
		r.call(session, wire.Call{Op: wire.OpOpen, Open: &spec, Flags: wire.Brief})
	}
	for name, c := range map[string]struct {
		nodes int
		times uint64
		do    func(r *rig, i uint64)
	}{
		"sessions": {1, 40_000, func(r *rig, i uint64) { open(r, i, spec) }},
		"ttls":     {1, 40_000, func(r *rig, i uint64) { open(r, i, wire.SessionSpec{TTL: second + wire.Duration(i)}) }},
		"labels": {1, 10_000, func(r *rig, i uint64) {
			labels := map[string]string{}
			for j := range i % wire.MaxLabels {
				labels[fmt.Sprint("label", j)] = fmt.Sprint("value", i)
			}
			open(r, i, wire.SessionSpec{TTL: second, Labels: labels})
		}},
		"holds":        {1, 60_000, func(r *rig, i uint64) { r.lock(0, fmt.Sprint("key/", i)) }},
		"long keys":    {1, 20, func(r *rig, i uint64) { r.lock(0, longKeys(i, 1000)...) }},
		"shared holds": {1, 40_000, func(r *rig, i uint64) { r.call(i, acquireCall(&spec, 0, wire.Claim{Key: "k", Mode: wire.Shared})) }},
		"waiters":      {2, 20_000, func(r *rig, i uint64) { r.lock(i, "k") }},
		"large waits":  {2, 10, func(r *rig, i uint64) { r.lock(i, append(longKeys(i, 1000), "k")...) }},
		"children": {1, 20_000, func(r *rig, i uint64) {
			open(r, 2*i, spec)
			r.open(2*i+1, 2*i)
			r.take(2*i+1, permits(1, wire.MaxPoolLimit))
		}},
		"awaits": {1, 20_000, func(r *rig, i uint64) {
			open(r, i/1000, spec)
			r.nodes[0].Call(Caller{ID: i}, awaitCall(i/1000, fmt.Sprint("call/", i), second), r.now)
		}},
		"tokens": {2, 2 * 16_000, func(r *rig, i uint64) {
			key := longKeys(i/2, 1)
			r.lock(0, key...)
			r.unlock(0, key...)
		}},
		"victims": {1, 1000, func(r *rig, i uint64) {
			open(r, i, spec)
			round := make([]wire.Incident, 10) // of which only one is this session's
			for j := range round {
				for _, key := range longKeys(i, 10) {
					round[j].Cycle = append(round[j].Cycle, wire.Step{Key: key})
				}
			}
			r.nodes[0].AbortVictim(idOf(i), 0, &round[0])
		}},
	} {
		t.Run(name, func(t *testing.T) {
			limits := roomy
			limits.Tokens = 16_384
			before := liveHeap()
			r := newRig(c.nodes, limits)
			for i := range c.times {
				c.do(r, i)
			}
			r.answers, r.durable = nil, nil
			real, estimate := liveHeap()-before, int64(0)
			for _, m := range r.nodes {
				sessions, holds, _ := m.Gauges()
				estimate += m.Bytes() - int64(sessions*journalSessionBytes+holds*journalHoldBytes)
			}
			t.Logf("%d bytes are estimated as %d", real, estimate)
			// The rig's nodes share key strings, which real ones cannot.
			if estimate < real*9/10 || estimate > real*int64(c.nodes+1)*3/4 {
				t.Fail()
			}
		})
	}
}

func TestAWaitThatHasEndedKeepsNoneOfItsKeys(t *testing.T) {
	before := liveHeap()
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lock(0, "k")
	for session := uint64(1); session <= 30; session++ {
		r.call(session, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: second, Locks: claims(wire.Exclusive, append(longKeys(session, 1000), "k"))})
	}
	r.pass(second)
	wantCode(t, r.answers[30], wire.CodeBusy)
	if kept := liveHeap() - before; kept > fixedCaches {
		t.Errorf("%d bytes are kept", kept)
	}
	withPlaces := m.Bytes()
	r.pass(placeKeptFor + 1)
	if freed := withPlaces - m.Bytes(); freed < 30*1000*4 {
		t.Errorf("the end of the places freed only %d bytes", freed)
	}
}

func TestMemoryIsGivenBackAfterAPeak(t *testing.T) {
	const sessions = 100_000
	before := liveHeap()
	r := newRig(1, roomy)
	for session := range uint64(sessions) {
		r.lock(session, fmt.Sprint("key/", session/2))
	}
	for range 2 * sessions / maxExpiries {
		r.pass(spec.TTL)
	}
	r.answers, r.durable = nil, nil
	if kept := liveHeap() - before; kept > fixedCaches {
		t.Errorf("%d bytes are kept", kept)
	}
	wantEmpty(t, r.nodes[0])
}

func TestAtTheByteLimitNewWorkIsRefusedAndOldWorkGoesOn(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lock(1, "a", "b")
	m.SetByteLimit(m.Bytes())
	wantLimit(t, r.lock(2, "c"), "memory")
	wantLimit(t, r.lock(1, "c"), "memory")
	wantCode(t, r.lock(1, "a"), "")
	wantCode(t, r.call(1, wire.Call{Op: wire.OpRenew}), "")
	wantCode(t, r.unlock(1, "a"), "")
	wantCode(t, r.lock(1, "c"), "")
	wantCode(t, r.call(1, wire.Call{Op: wire.OpClose}), "")
	wantEmpty(t, m)
}

func TestTokensAreDroppedRatherThanNewWorkRefused(t *testing.T) {
	r := newRig(2, roomy)
	m := r.nodes[0]
	keys := longKeys("", 10)
	r.lock(0, keys...)
	r.unlock(0, keys...)
	m.SetByteLimit(m.Bytes() / 2)
	wantCode(t, r.lock(2, "k"), "")
}

func TestWhateverClientsDoTheCountEndsAtZero(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := newRig(3, roomy)
		for step := range uint64(300) {
			session := step/30 + rng.Uint64N(9)
			call := wire.Call{
				Op: wire.OpAcquire, Open: &wire.SessionSpec{TTL: spec.TTL, Durable: session%2 == 0},
				Wait: wire.Duration(rng.IntN(3)) * second,
			}
			for _, key := range rng.Perm(4)[:1+rng.IntN(2)] {
				claim := wire.Claim{Key: fmt.Sprint(key), Mode: modes[rng.IntN(len(modes))]}
				if claim.Mode == wire.Permit {
					claim.Limit, claim.Count = 3, 1+rng.Uint32N(3)
				}
				call.Locks = append(call.Locks, claim)
			}
			switch rng.IntN(30) {
			case 0:
				r.call(session, wire.Call{Op: wire.OpAbort, Flags: wire.Force})
			case 1:
				r.nodes[rng.IntN(3)].Disconnect(Conn{})
			case 2:
				call.Flags = wire.CloseOnFailure
				r.call(session, call)
			case 3, 4, 5:
				r.pass(second / 2)
			case 6, 7, 8, 9:
				r.sync()
			case 10, 11, 12, 13, 14, 15, 16, 17:
				r.unlock(session, "0", "1", "2", "3")
			default:
				r.call(session, call)
			}
		}
		for range 3 {
			r.sync()
			r.pass(spec.TTL)
		}
		r.sync()
		for _, m := range r.nodes {
			wantEmpty(t, m)
		}
	}
}
