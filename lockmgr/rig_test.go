package lockmgr

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// The protocol between nodes is tested by the simulator and its scenarios. These
// tests are of what one manager does by itself.

const second = wire.Duration(time.Second)

// rig is some managers joined by instant channels, with a journal that is
// acknowledged at once, and synced when a test says so.
type rig struct {
	nodes                   []*Manager
	inFlight                []envelope
	answers                 map[uint64]wire.Answer // the latest for each session's nonce
	durable                 map[uint64]bool        // whether that answer was
	changes, durableChanges int
	messages, suspicions    int
	now                     wire.Instant
}

type envelope struct {
	from, to wire.NodeID
	message  Message
}

type rigEffects struct {
	*rig
	self wire.NodeID
}

func (e rigEffects) Send(to wire.NodeID, m Message) {
	e.messages++
	e.inFlight = append(e.inFlight, envelope{e.self, to, m})
}
func (e rigEffects) Answer(to Caller, answer wire.Answer, durable bool) {
	e.answers[to.ID], e.durable[to.ID] = answer, durable
}
func (e rigEffects) Journal(_ Change, durable bool) {
	e.changes++
	if durable {
		e.durableChanges++
	}
}
func (e rigEffects) Suspect() { e.suspicions++ }

var roomy = Limits{Sessions: 1 << 30, Holds: 1 << 30, Waiters: 1 << 30, Tokens: 1024}

func newRig(size int, limits Limits) *rig {
	r := &rig{answers: map[uint64]wire.Answer{}, durable: map[uint64]bool{}, now: 1}
	var ids []wire.NodeID
	for i := range size {
		ids = append(ids, wire.NodeID(i+1))
	}
	for i, id := range ids {
		m := New(Config{Self: id, Name: fmt.Sprint("n", id), Limits: limits, Effects: rigEffects{r, id}, Stats: new(wire.Stats)}, r.now)
		m.SetCeiling(1 << 52)
		role := wire.RoleMember
		if i == 0 {
			role = wire.RolePreferred
		}
		m.Resume(slices.Delete(slices.Clone(ids), i, i+1), role)
		r.nodes = append(r.nodes, m)
	}
	return r
}

var spec = wire.SessionSpec{TTL: 10 * second}

// call makes a call for a session, which lives on node (session mod size).
func (r *rig) call(session uint64, call wire.Call) wire.Answer {
	call.Session = idOf(session)
	delete(r.answers, session)
	home := r.nodes[int(session)%len(r.nodes)]
	home.Call(Caller{ID: session}, &call, r.now)
	r.deliver()
	return r.answers[session]
}

// deliver acknowledges every change, and passes every message on.
func (r *rig) deliver() {
	for _, m := range r.nodes {
		m.Acknowledged(m.Mark())
	}
	for i := 0; i < len(r.inFlight); i++ {
		l := r.inFlight[i]
		r.nodes[l.to-1].Observe(r.nodes[l.from-1].Clock())
		r.nodes[l.to-1].Receive(l.from, &l.message)
	}
	clear(r.inFlight)
	r.inFlight = r.inFlight[:0]
}

func (r *rig) sync() {
	r.deliver()
	for _, m := range r.nodes {
		m.Synced(m.Mark())
	}
	r.deliver()
}

func (r *rig) wantWaiting(t *testing.T, session uint64) {
	t.Helper()
	if answer, answered := r.answers[session]; answered {
		t.Fatalf("session %d got %+v (%v), and should still be waiting", session, answer, answer.Problem)
	}
}

func idOf(session uint64) wire.SessionID { return wire.SessionID{Origin: 1, Nonce: session} }

func claims(mode wire.Mode, keys []string) []wire.Claim {
	all := make([]wire.Claim, len(keys))
	for i, key := range keys {
		all[i] = wire.Claim{Key: key, Mode: mode}
	}
	return all
}

func (r *rig) lock(session uint64, keys ...string) wire.Answer {
	return r.call(session, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wire.MaxWait, Locks: claims(wire.Exclusive, keys)})
}

func (r *rig) unlock(session uint64, keys ...string) wire.Answer {
	return r.call(session, wire.Call{Op: wire.OpRelease, Locks: claims(wire.None, keys)})
}

func (r *rig) pass(d wire.Duration) {
	r.now = r.now.Add(d)
	for _, m := range r.nodes {
		m.Advance(r.now)
	}
	r.deliver()
}

func wantCode(t *testing.T, answer wire.Answer, want wire.Code) {
	t.Helper()
	var got wire.Code
	if answer.Problem != nil {
		got = answer.Problem.Code
	}
	if got != want || answer.Session.Origin == 0 {
		t.Fatalf("got %+v (%v), want code %q", answer, answer.Problem, want)
	}
}
