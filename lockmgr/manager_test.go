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

// rig is some managers joined by instant channels, with a journal that is safe
// at once.
type rig struct {
	nodes    []*Manager
	inFlight []letter
	answers  map[uint64]wire.Answer // the latest for each session's nonce
	now      wire.Instant
}

type letter struct {
	from, to wire.NodeID
	message  Message
}

type rigEffects struct {
	*rig
	self wire.NodeID
}

func (e rigEffects) Send(to wire.NodeID, m Message) {
	e.inFlight = append(e.inFlight, letter{e.self, to, m})
}
func (e rigEffects) Answer(to Caller, answer wire.Answer, _ bool) { e.answers[to.ID] = answer }
func (rigEffects) Journal(Change, bool)                           {}
func (rigEffects) Suspect()                                       {}

var roomy = Limits{Sessions: 1 << 30, Holds: 1 << 30, Waiters: 1 << 30, Tokens: 1024}

func newRig(size int, limits Limits) *rig {
	r := &rig{answers: map[uint64]wire.Answer{}, now: 1}
	var ids []wire.NodeID
	for i := range size {
		ids = append(ids, wire.NodeID(i+1))
	}
	for i, id := range ids {
		m := New(Config{Self: id, Name: fmt.Sprint("n", id), Limits: limits, Effects: rigEffects{r, id}, Stats: new(wire.Stats)}, r.now)
		m.SetCeiling(1 << 52)
		m.Resume(slices.Delete(slices.Clone(ids), i, i+1))
		r.nodes = append(r.nodes, m)
	}
	return r
}

var spec = wire.SessionSpec{TTL: 10 * second}

// call makes a call for a session, which lives on node (session mod size).
func (r *rig) call(session uint64, call wire.Call) wire.Answer {
	call.Session = wire.SessionID{Origin: 1, Nonce: session}
	delete(r.answers, session)
	home := r.nodes[int(session)%len(r.nodes)]
	home.Call(Caller{ID: session}, &call, r.now)
	home.Acknowledged(home.Mark())
	for i := 0; i < len(r.inFlight); i++ {
		l := r.inFlight[i]
		r.nodes[l.to-1].Observe(r.nodes[l.from-1].Clock())
		r.nodes[l.to-1].Receive(l.from, &l.message)
	}
	r.inFlight = r.inFlight[:0]
	return r.answers[session]
}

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

func TestAtALimitNewWorkIsRefusedAndOldWorkGoesOn(t *testing.T) {
	r := newRig(1, Limits{Sessions: 3, Holds: 4, Waiters: 1})
	wantCode(t, r.lock(1, "a", "b"), "")
	r.lock(2, "a")
	wantCode(t, r.lock(3, "a"), wire.CodeLimit)      // waiters
	wantCode(t, r.lock(3, "c", "d"), wire.CodeLimit) // holds, of which the waiter has one in hand
	wantCode(t, r.lock(4, "e"), wire.CodeLimit)      // sessions
	wantCode(t, r.call(1, wire.Call{Op: wire.OpRenew}), "")
	wantCode(t, r.lock(1, "a"), "")
	wantCode(t, r.unlock(1, "a", "b"), "")
	wantCode(t, r.answers[2], "")
	wantCode(t, r.lock(3, "c", "d"), "")
}

func TestNothingIsKeptOfFinishedWorkButABoundedNumberOfTokens(t *testing.T) {
	r := newRig(3, roomy)
	for i := range uint64(3 * tombstonesPerGeneration * 3) {
		key := fmt.Sprint("k", i)
		r.lock(2*i, key, "hot")
		r.call(2*i+1, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: second, Locks: claims(wire.Shared, []string{"hot"})})
		r.call(2*i, wire.Call{Op: wire.OpClose})
		wantCode(t, r.answers[2*i+1], "")
		r.call(2*i+1, wire.Call{Op: wire.OpClose})
	}
	for _, m := range r.nodes {
		left := len(m.sessions) + len(m.local) + len(m.lines) + len(m.remote) + len(m.shares) + len(m.timers) + len(m.ttls) + m.holds + m.claims + len(m.ghosts.short.queue)
		if left != 0 || len(m.keys) > roomy.Tokens || m.idleCount != len(m.keys) || len(m.closed.recent)+len(m.closed.older) > 2*tombstonesPerGeneration {
			t.Errorf("%s keeps %d things and %d keys", m.Name, left, len(m.keys))
		}
	}
}

func TestKeysThatAreUsedOnceDoNotPushOutTheTokensOfThoseThatReturn(t *testing.T) {
	r := newRig(3, roomy)
	hits := func(prefix string, keys int) uint64 {
		before := r.nodes[0].Stats.TokenHits
		for i := range keys {
			r.lock(0, fmt.Sprint(prefix, i))
			r.unlock(0, fmt.Sprint(prefix, i))
		}
		return r.nodes[0].Stats.TokenHits - before
	}
	const regulars = 500
	for range 20 {
		hits("regular/", regulars)
	}
	hits("once/", 10*roomy.Tokens)
	if got := hits("regular/", regulars); got != regulars {
		t.Errorf("%d of %d grants had a token", got, regulars)
	}
}

func TestATokenGrantsAgainWithoutARoundUntilAPeerAsks(t *testing.T) {
	r := newRig(3, roomy)
	for _, session := range []uint64{0, 3, 0, 1, 0} {
		wantCode(t, r.lock(session, "k"), "")
		r.unlock(session, "k")
	}
	if stats := r.nodes[0].Stats; stats.Grants != 4 || stats.TokenHits != 2 {
		t.Fatalf("%d grants, %d without a round", stats.Grants, stats.TokenHits)
	}
}

func TestALateCopyOfAnOpenDoesNotReviveAClosedSession(t *testing.T) {
	r := newRig(1, roomy)
	r.lock(1, "k")
	r.call(1, wire.Call{Op: wire.OpClose})
	wantCode(t, r.lock(1, "k"), wire.CodeSessionGone)
}

func TestALeaseKeepsWhatWasLeftOfItAcrossAViewChange(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lock(1, "k")
	r.pass(7 * second)
	m.Suspend()
	r.pass(60 * second)
	m.Resume(nil)
	if left := r.call(1, wire.Call{Op: wire.OpGet}).Info.ValidForMS; left != 3000 {
		t.Fatalf("%d ms left", left)
	}
	r.pass(3 * second)
	wantCode(t, r.call(1, wire.Call{Op: wire.OpGet}), wire.CodeSessionGone)
}

func TestListingsPageInOrderWhileHoldsComeAndGo(t *testing.T) {
	r := newRig(1, roomy)
	var want []string
	for i := range 3 * indexBudget {
		key := fmt.Sprintf("%c/%05d", 'a'+i%3, i*7919%100_000)
		if r.lock(1, key); key[0] == 'b' {
			want = append(want, key)
		}
	}
	slices.Sort(want)
	var got []string
	query := wire.LockQuery{Prefix: "b/", Limit: 500}
	for pauses := 0; ; {
		locks, ready := r.nodes[0].Locks(query)
		if !ready {
			pauses++
			continue
		}
		if len(locks) == 0 {
			if pauses != 2 || !slices.Equal(got, want) {
				t.Fatalf("%d pauses, %d keys of %d", pauses, len(got), len(want))
			}
			return
		}
		for _, lock := range locks {
			got = append(got, lock.Key)
		}
		query.After = got[len(got)-1]
		r.unlock(1, query.After)
	}
}

func TestAListingOfSessionsLooksAtABoundedNumberAtATime(t *testing.T) {
	const sessions = 3 * scanBudget
	r := newRig(1, roomy)
	for i := range uint64(sessions) {
		r.call(i, wire.Call{Op: wire.OpOpen, Open: &spec, Flags: wire.Brief})
	}
	r.lock(0, "key")
	waiters := []uint64{1, scanBudget - 1, scanBudget, 2 * scanBudget, sessions - 2, sessions - 1}
	var want []string
	for _, waiter := range waiters {
		r.lock(waiter, "key")
		want = append(want, wire.SessionID{Origin: 1, Nonce: waiter}.String())
	}
	r.nodes[0].sessionIndex.catchUp(sessions)

	var got []string
	parts := 0
	for query := (&wire.SessionQuery{State: wire.Waiting, Limit: 5}); query != nil; parts++ {
		var part []wire.Session
		part, query = r.nodes[0].Sessions(*query)
		for _, s := range part {
			got = append(got, s.ID)
		}
	}
	if !slices.Equal(got, want[:5]) || parts < sessions/scanBudget {
		t.Errorf("got %v in %d parts, want %v", got, parts, want[:5])
	}
}

func BenchmarkFreshKey(b *testing.B) {
	r := newRig(3, roomy)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		key := fmt.Sprint(i)
		r.lock(uint64(i%64), key)
		r.unlock(uint64(i%64), key)
	}
}

// The time of one handoff should not depend on the length of the queue.
func BenchmarkHandoff(b *testing.B) {
	for _, waiters := range []uint64{10, 1000, 100_000} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			r := newRig(3, roomy)
			for session := range waiters {
				r.lock(session, "k")
			}
			for i := uint64(0); b.Loop(); i++ {
				if r.unlock(i%waiters, "k").Released == nil {
					b.Fatal("the key was not handed over in order")
				}
				r.lock(i%waiters, "k")
			}
		})
	}
}
