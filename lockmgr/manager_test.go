package lockmgr

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func wantLimit(t *testing.T, answer wire.Answer, field string) {
	t.Helper()
	wantCode(t, answer, wire.CodeLimit)
	if answer.Problem.Field != field {
		t.Fatalf("got %+v, want the limit on %s", answer.Problem, field)
	}
}

func TestASuspendedManagerGrantsNothing(t *testing.T) {
	const alice, bob = 0, 1
	for name, wait := range map[string]wire.Duration{"a wait": wire.MaxWait, "a try": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(2, roomy)
			wantCode(t, r.lock(bob, "k"), "")
			home := r.nodes[alice]
			home.Suspend()
			r.call(alice, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wait, Locks: claims(wire.Exclusive, []string{"k"})})
			home.Move(idOf(alice), home.acquirer.lastID)
			home.SetCeiling(1 << 53)
			r.sync()
			r.wantWaiting(t, alice)

			r.unlock(bob, "k")
			home.Resume([]wire.NodeID{2}, wire.RolePreferred)
			r.deliver()
			wantCode(t, r.answers[alice], "")
		})
	}
}

func TestOnlyTheOwnerChangesASessionsSeq(t *testing.T) {
	key := claims(wire.Exclusive, []string{"k"})
	for name, call := range map[string]wire.Call{
		"an unrelated session's get":     {Op: wire.OpGet, Owner: "mallory"},
		"an unrelated session's release": {Op: wire.OpRelease, Owner: "mallory", Locks: claims(wire.None, []string{"k"})},
		"an operator's get":              {Op: wire.OpGet, Owner: "ops", Flags: wire.Operator},
		"an operator's abort":            {Op: wire.OpAbort, Owner: "ops", Flags: wire.Operator},
		"an operator's release":          {Op: wire.OpRelease, Owner: "ops", Flags: wire.Operator, Locks: claims(wire.None, []string{"other"})},
		"a get by her name":              {Op: wire.OpGet, Owner: "alice"},
		"an abort by her name":           {Op: wire.OpAbort, Owner: "alice"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(1, roomy)
			r.call(1, wire.Call{Op: wire.OpAcquire, Open: &spec, Owner: "alice", Seq: 1, Locks: key})
			call.Seq = 1 << 60
			r.call(1, call)
			answer := r.call(1, wire.Call{Op: wire.OpRelease, Owner: "alice", Seq: 2, Locks: claims(wire.None, []string{"k"})})
			wantCode(t, answer, "")
			if len(answer.Released) != 1 {
				t.Errorf("released %v", answer.Released)
			}
		})
	}
}

func TestAGetNeitherJournalsNorRenews(t *testing.T) {
	r := newRig(1, roomy)
	r.lock(1, "k")
	r.call(2, wire.Call{Op: wire.OpAcquire, Open: &spec, Seq: 1, Wait: wire.MaxWait, Locks: claims(wire.Exclusive, []string{"k"})})
	r.pass(9 * second)
	before := r.changes
	for _, session := range []uint64{1, 2} {
		wantCode(t, r.call(session, wire.Call{Op: wire.OpGet, Owner: "mallory", Seq: 7}), "")
	}
	if r.changes != before {
		t.Errorf("%d changes were journalled", r.changes-before)
	}
	r.pass(second)
	wantCode(t, r.call(1, wire.Call{Op: wire.OpGet}), wire.CodeSessionGone)
}

func TestACloseThatFindsNoSessionBarsOnlyItsOwnName(t *testing.T) {
	r := newRig(1, roomy)
	open := wire.Call{Op: wire.OpOpen, Open: &spec, Owner: "alice"}
	r.call(1, wire.Call{Op: wire.OpClose, Owner: "mallory"})
	wantCode(t, r.call(1, open), "")

	r.call(2, wire.Call{Op: wire.OpClose, Owner: "alice"}) // it overtook its open
	wantCode(t, r.call(2, open), wire.CodeSessionGone)

	r.call(1, wire.Call{Op: wire.OpClose, Owner: "alice"})
	for i := range uint64(3 * tombstonesPerGeneration) {
		r.call(100+i, wire.Call{Op: wire.OpClose, Owner: "mallory"})
	}
	wantCode(t, r.call(1, open), wire.CodeSessionGone)
}

func TestAPlaceIsKeptForTheSameClaimsInAnyOrder(t *testing.T) {
	const holder, alice, bob = 1, 2, 3
	for name, c := range map[string]struct {
		between func(*rig)
		again   []string
		first   uint64
	}{
		"the same keys":            {func(*rig) {}, []string{"b", "a"}, alice},
		"after another's release":  {func(r *rig) { r.unlock(alice, "c") }, []string{"a", "b"}, alice},
		"other keys":               {func(*rig) {}, []string{"a", "c"}, bob},
		"after releasing one":      {func(r *rig) { r.unlock(alice, "b") }, []string{"a", "b"}, bob},
		"after the place has gone": {func(r *rig) { r.pass(placeKeptFor + 1) }, []string{"a", "b"}, bob},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(1, roomy)
			r.lock(holder, "a")
			r.lock(alice, "a", "b")
			r.lock(bob, "a")
			r.nodes[0].Hangup(idOf(alice), Caller{ID: alice})
			c.between(r)
			r.lock(alice, c.again...)
			r.unlock(holder, "a")
			wantCode(t, r.answers[c.first], "")
			r.wantWaiting(t, alice+bob-c.first)
		})
	}
}

func TestAtALimitNewWorkIsRefusedAndOldWorkGoesOn(t *testing.T) {
	r := newRig(1, Limits{Sessions: 3, Holds: 4, Waiters: 1})
	wantCode(t, r.lock(1, "a", "b"), "")
	r.lock(2, "a")
	wantLimit(t, r.lock(3, "a"), "waiters")
	wantLimit(t, r.lock(3, "c", "d"), "holds") // the waiter counts as one
	wantLimit(t, r.lock(4, "e"), "sessions")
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
		if kept := m.table.keys.len(); kept > roomy.Tokens || kept != m.table.tokens.idleCount {
			t.Errorf("%s keeps %d keys, %d of them for their tokens", m.config.Name, kept, m.table.tokens.idleCount)
		}
		if closed := m.sessions.closed; len(closed.recent)+len(closed.older) > 2*tombstonesPerGeneration {
			t.Errorf("%s keeps too many tombstones", m.config.Name)
		}
		wantEmpty(t, m)
	}
}

func TestKeysThatAreUsedOnceDoNotPushOutTheTokensOfThoseThatReturn(t *testing.T) {
	r := newRig(3, roomy)
	hits := func(prefix string, keys int) uint64 {
		before := r.nodes[0].config.Stats.TokenHits
		for i := range keys {
			r.lock(0, fmt.Sprint(prefix, i))
			r.unlock(0, fmt.Sprint(prefix, i))
		}
		return r.nodes[0].config.Stats.TokenHits - before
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
	if stats := r.nodes[0].config.Stats; stats.Grants != 4 || stats.TokenHits != 2 {
		t.Fatalf("%d grants, %d without a round", stats.Grants, stats.TokenHits)
	}
}

func TestALateCopyOfAnOpenDoesNotReviveAClosedSession(t *testing.T) {
	r := newRig(1, roomy)
	r.lock(1, "k")
	r.call(1, wire.Call{Op: wire.OpClose})
	wantCode(t, r.lock(1, "k"), wire.CodeSessionGone)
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
		locks, rest := r.nodes[0].Locks(query)
		if rest != nil {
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
	r.nodes[0].sessions.index.catchUp(sessions)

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
