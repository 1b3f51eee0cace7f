package lockmgr

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

// In a rig of two nodes, the families here have even numbers, and odd ones are
// unrelated sessions at the peer.

func childOf(parent uint64) *wire.SessionSpec {
	return &wire.SessionSpec{TTL: spec.TTL, Parent: idOf(parent)}
}

func (r *rig) open(child, parent uint64) wire.Answer {
	return r.call(child, wire.Call{Op: wire.OpOpen, Open: childOf(parent), Flags: wire.Brief})
}

func (r *rig) close(session uint64) { r.call(session, wire.Call{Op: wire.OpClose}) }

func (r *rig) take(session uint64, claims ...wire.Claim) wire.Answer {
	return r.call(session, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wire.MaxWait, Locks: claims})
}

func (r *rig) info(session uint64) *wire.Session {
	return r.call(session, wire.Call{Op: wire.OpGet}).Info
}

func (r *rig) wantGranted(t *testing.T, session uint64) wire.Fence {
	t.Helper()
	wantCode(t, r.answers[session], "")
	return r.answers[session].Fence
}

func shared(key string) wire.Claim { return wire.Claim{Key: key, Mode: wire.Shared} }

func permits(count, limit uint32) wire.Claim {
	return wire.Claim{Key: "pool", Mode: wire.Permit, Count: count, Limit: limit}
}

func TestAChildBorrowsAheadOfTheQueueWithNoMessage(t *testing.T) {
	r := newRig(2, roomy)
	fence := r.lock(2, "k").Fence
	r.lock(1, "k")
	r.lock(10, "k")
	r.open(4, 2)
	r.open(6, 4)
	before := r.messages
	got := r.lock(6, "k")
	if got.Fence != fence || !got.Holds[0].Borrowed || got.Holds[0].AlreadyHeld || r.messages != before {
		t.Fatalf("got %+v after %d messages, want a loan with fence %d", got, r.messages-before, fence)
	}
	r.close(2)
	r.close(4)
	r.wantWaiting(t, 1)
	if info := r.info(6); info.Parent != "" || info.Locks[0].Borrowed {
		t.Errorf("the orphan is %+v", info)
	}
	r.close(6)
	r.wantGranted(t, 1)
}

func TestSiblingsTakeTurnsAndADescendantBlocksItsAncestor(t *testing.T) {
	r := newRig(2, roomy)
	r.lock(2, "k")
	r.lock(10, "k")
	for _, child := range []uint64{4, 6, 8} {
		r.open(child, 2)
		r.lock(child, "k")
	}
	r.open(12, 4)
	wantCode(t, r.lock(12, "k"), "")
	r.close(4)
	r.wantWaiting(t, 6) // for the orphan
	r.close(12)
	r.wantGranted(t, 6)
	r.wantWaiting(t, 8)

	r.call(2, wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{shared("k")}})
	r.lock(2, "k")
	r.wantWaiting(t, 2)
}

func TestAWaitingChildFollowsItsParentsHold(t *testing.T) {
	t.Run("that ends", func(t *testing.T) {
		r := newRig(2, roomy)
		r.lock(2, "k")
		r.lock(3, "other")
		r.lock(1, "k")
		r.open(4, 2)
		r.lock(4, "k", "other")
		if got := r.nodes[0].Report().Waits[0].Borrows; !slices.Equal(got, []string{"k"}) {
			t.Errorf("it borrows %q", got)
		}
		r.unlock(2, "k")
		r.deliver()
		r.wantGranted(t, 1)
		r.close(3)
		r.wantWaiting(t, 4)
		r.close(1)
		r.wantGranted(t, 4)
	})
	t.Run("that begins", func(t *testing.T) {
		r := newRig(2, roomy)
		r.lock(1, "k")
		r.lock(2, "k")
		r.lock(3, "k")
		r.open(4, 2)
		r.lock(4, "k")
		r.close(1)
		if r.wantGranted(t, 4) != r.wantGranted(t, 2) {
			t.Error("the child has a fence of its own")
		}
	})
}

func TestAStrongerModeGoesRoundFromTheFrontAndRaisesTheLender(t *testing.T) {
	r := newRig(2, roomy)
	first := r.take(2, shared("k")).Fence
	r.take(1, shared("k"))
	r.lock(3, "k")
	r.open(4, 2)
	r.lock(4, "k")
	r.wantWaiting(t, 4)
	r.close(1)
	upgraded := r.wantGranted(t, 4)
	r.unlock(4, "k")
	if again := r.take(4, shared("k")).Fence; upgraded <= first || again != upgraded {
		t.Errorf("the fences are %d, %d and %d", first, upgraded, again)
	}
}

func TestFencesNeverFall(t *testing.T) {
	r := newRig(1, roomy)
	first := r.lock(1, "bob").Fence
	both := r.lock(1, "bob", "carol")
	if !both.Holds[0].AlreadyHeld || both.Holds[1].AlreadyHeld || both.Holds[0].Fence != both.Fence {
		t.Errorf("got %+v", both)
	}
	if again := r.lock(1, "bob").Fence; again != both.Fence {
		t.Errorf("%d follows %d", again, both.Fence)
	}
	release := func(fence wire.Fence) []string {
		return r.call(1, wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{{Key: "bob"}}, Fence: fence}).Released
	}
	if release(both.Fence+1) != nil || release(first) == nil {
		t.Error("a release must take the hold's first fence, and none that it never had")
	}
}

func TestACopyOfAGrantedCallIsNotAlreadyHeld(t *testing.T) {
	r := newRig(1, roomy)
	call := acquireCall(&spec, 0, shared("k"))
	for i, seq := range []uint64{1, 1, 2} {
		call.Seq = seq
		if got := r.call(1, call).Holds[0].AlreadyHeld; got != (seq == 2) {
			t.Errorf("call %d says %v", i, got)
		}
	}
}

func TestAPermitIsLentToOneChildAtATime(t *testing.T) {
	r := newRig(2, roomy)
	r.take(2, permits(1, 2))
	for _, child := range []uint64{4, 6, 8} {
		r.open(child, 2)
	}
	wantCode(t, r.take(4, permits(1, 2)), "")
	wantCode(t, r.take(6, permits(1, 2)), "")
	r.take(1, permits(1, 2))
	r.close(6)
	r.wantGranted(t, 1)
	r.take(3, permits(1, 2))
	r.take(8, permits(1, 2))
	r.wantWaiting(t, 8)
	r.close(4)
	r.wantGranted(t, 8)
	r.wantWaiting(t, 3)

	r.open(10, 8)
	r.take(10, permits(1, 2))
	r.wantWaiting(t, 10) // the end of 8 would leave 2 and 10 with one permit
}

func TestBorrowingWaitsForASyncAndForTheEndOfAGracePeriod(t *testing.T) {
	r := newRig(1, roomy)
	r.lock(1, "k")
	durable := childOf(1)
	durable.Durable = true
	r.call(2, acquireCall(durable, 0, wire.Claim{Key: "k", Mode: wire.Exclusive}))
	r.close(2)
	r.open(3, 1)
	r.lock(3, "k")
	r.wantWaiting(t, 3)
	r.sync()
	r.wantGranted(t, 3)

	r.nodes[0].SetCeiling(0)
	r.open(4, 3)
	r.lock(4, "k")
	r.wantWaiting(t, 4)
	r.nodes[0].SetCeiling(1 << 52)
	r.wantGranted(t, 4)
}

func TestALoanFromADurableSessionIsAnsweredAfterTheSync(t *testing.T) {
	r := newRig(1, roomy)
	r.call(1, acquireCall(&wire.SessionSpec{TTL: spec.TTL, Durable: true}, 0, shared("k")))
	r.open(2, 1)
	r.lock(2, "k")
	if !r.durable[2] {
		t.Error("the lender's raised fence may be lost after the answer")
	}
}

func TestWhoMayOpenAChild(t *testing.T) {
	r := newRig(1, roomy)
	wantCode(t, r.open(2, 1), wire.CodeSessionGone)
	r.call(1, wire.Call{Op: wire.OpOpen, Open: &wire.SessionSpec{TTL: spec.TTL, Priority: 7, StartedAt: 99}})
	wantCode(t, r.call(2, wire.Call{Op: wire.OpOpen, Open: childOf(1), Owner: "eve"}), wire.CodeForbidden)
	info := r.call(2, wire.Call{Op: wire.OpOpen, Open: childOf(1), Owner: "root", Flags: wire.Operator}).Info
	if info.Priority != 7 || info.StartedAt != 99 || info.Parent != idOf(1).String() || r.info(1).Children != 1 {
		t.Errorf("the child is %+v", info)
	}
	deepest := uint64(1)
	for depth := range uint64(wire.MaxDepth) {
		wantCode(t, r.open(1000+depth, deepest), "")
		deepest = 1000 + depth
	}
	wantLimit(t, r.open(3, deepest), "depth")
	for child := range uint64(wire.MaxChildren - 2) {
		wantCode(t, r.open(2000+child, 1), "")
	}
	wantLimit(t, r.open(3, 1), "children")
	r.call(1, wire.Call{Op: wire.OpAbort})
	wantCode(t, r.open(3, 1), wire.CodeAborted)
}

func TestAVictimIsAbortedWithItsDescendantsWhileTheyStillWait(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	r.lock(9, "other")
	r.lock(1, "k")
	r.open(2, 1)
	r.open(3, 2)
	r.call(3, wire.Call{Op: wire.OpAcquire, Wait: second, Locks: []wire.Claim{shared("other")}, Flags: wire.CloseOnFailure})
	report := m.Report()
	if len(report.Parties) != 2 || report.Parties[0].Parent != idOf(1) {
		t.Errorf("the relatives are %+v", report.Parties)
	}
	wait := waitgraph.WaitRef{Session: idOf(3), Wait: report.Waits[0].ID}
	incident := &wire.Incident{Victim: idOf(1).String(), Summary: "the story"}
	if m.AbortVictim(idOf(9), 0, incident, wait) || m.AbortVictim(idOf(1), 0, incident, wait, waitgraph.WaitRef{Session: idOf(2), Wait: 77}) {
		t.Fatal("aborted for an unrelated session's wait, or for one that is over")
	}
	m.AbortVictim(idOf(1), 0, incident, wait)
	wantCode(t, r.answers[3], wire.CodeDeadlock)
	if got := r.lock(2, "x").Problem; got == nil || got.Deadlock.Summary != incident.Summary {
		t.Errorf("the child is told %+v", got)
	}
	r.close(1)
	if got := r.lock(2, "x").Problem.Deadlock; got.Victim != incident.Victim || got.Summary != "" {
		t.Errorf("the child keeps %+v", got)
	}
}

func TestRestoreLinksFamiliesInAnyOrder(t *testing.T) {
	r := newRig(1, roomy)
	m := r.nodes[0]
	m.Suspend()
	for _, s := range [][2]uint64{{2, 1}, {1, 7}} {
		m.Restore(Change{Kind: Opened, Session: idOf(s[0]), Profile: &Profile{Terms: Terms{TTL: spec.TTL}, Parent: idOf(s[1])}})
	}
	for _, session := range []uint64{2, 1} {
		m.Restore(Change{Kind: Held, Session: idOf(session), Hold: Hold{Key: "pool", Mode: wire.Permit, Count: 1, Fence: 1}})
	}
	m.Restore(Change{Kind: Held, Session: idOf(1), Hold: Hold{Key: "a", Mode: wire.Exclusive, Fence: 1}})
	m.Resume(nil, wire.RolePreferred)
	wantCode(t, r.lock(2, "a"), "")
	wantCode(t, r.take(9, permits(1, 2)), "")
}

func TestAWaitOfAChildThatHoldsNothingTriggersARound(t *testing.T) {
	r := newRig(1, roomy)
	r.lock(1, "a")
	r.lock(2, "b")
	r.open(3, 1)
	r.lock(3, "b")
	if r.suspicions == 0 {
		t.Error("no round was asked for")
	}
}

// TestFamiliesAtRandom checks what the simulator cannot see: that no sleeper is left
// when nothing blocks it, and that the running sums are right.
func TestFamiliesAtRandom(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := newRig(2, roomy)
		for step := range uint64(300) {
			session := step/15 + rng.Uint64N(12)
			open := &wire.SessionSpec{TTL: spec.TTL, Durable: rng.IntN(4) == 0}
			if back := 2 * rng.Uint64N(4); back > 0 && back <= session {
				open.Parent = idOf(session - back)
			}
			claim := func(key int) wire.Claim {
				if key == 0 && rng.IntN(8) > 0 {
					return permits(1+rng.Uint32N(2), 3)
				}
				return wire.Claim{Key: []string{"pool", "a", "b"}[key], Mode: modes[rng.IntN(2)]}
			}
			call := wire.Call{Op: wire.OpAcquire, Open: open, Wait: wire.Duration(rng.IntN(4)) * second}
			for _, key := range rng.Perm(3)[:1+rng.IntN(2)] {
				call.Locks = append(call.Locks, claim(key))
			}
			switch n := rng.IntN(60); {
			case n == 0:
				r.call(session, wire.Call{Op: wire.OpAbort})
			case n < 3:
				r.close(session)
			case n < 6:
				r.pass(second / 2)
			case n < 12:
				r.sync()
			case n < 16:
				r.call(session, wire.Call{Op: wire.OpRelease, Locks: []wire.Claim{shared("a")}})
			case n < 30:
				r.unlock(session, call.Locks[0].Key)
			case n < 33:
				r.nodes[session%2].Call(Caller{ID: 1000 + step}, awaitCall(session, "x", call.Wait), r.now)
			default:
				r.call(session, call)
			}
			if problem := r.inconsistency(); problem != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, problem)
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

func (r *rig) inconsistency() string {
	inUse := int64(0)
	for i, m := range r.nodes {
		for request := range m.acquirer.waits.all() {
			if request.asleep() && !request.try && !m.table.stillBlocked(request) {
				return fmt.Sprint(request.session.id, " sleeps for nothing")
			}
		}
		for name, k := range m.table.keys.entries {
			other := r.nodes[1-i].table.keys.get(name)
			for h := range k.holders.all() {
				if other != nil && other.holdersAgainst(h.mode) > 0 {
					return name + " is held at both nodes"
				}
			}
			sum := int64(0)
			for _, s := range m.sessions.byID.entries {
				if s.parent() == nil {
					sum += mostInUse(m.table, s, k, true)
				}
			}
			if sum != int64(k.permits) {
				return fmt.Sprint(k.permits, " permits are counted, of ", sum)
			}
			inUse += sum
		}
	}
	if inUse > 3 {
		return fmt.Sprint(inUse, " permits are in use")
	}
	return ""
}

// mostInUse tries every choice of sessions in which no parent is with its child.
func mostInUse(t *table, s *session, k *key, mayCount bool) int64 {
	with, without := int64(t.holdings.ownPermits(s, k)), int64(0)
	for child := range s.withDescendants() {
		if child.parent() == s {
			with, without = with+mostInUse(t, child, k, false), without+mostInUse(t, child, k, true)
		}
	}
	if mayCount {
		return max(with, without)
	}
	return without
}

// BenchmarkDeepFamily nests sessions that each take their parent's key and one of
// their own, takes a cut, and closes them.
func BenchmarkDeepFamily(b *testing.B) {
	for _, depth := range []uint64{10, 100, wire.MaxDepth} {
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			r, root := newRig(2, roomy), uint64(0)
			for b.Loop() {
				root += 2 * (depth + 1)
				r.lock(root, "k")
				r.lock(root+1, "k")
				for s := root + 2; s <= root+2*depth; s += 2 {
					r.open(s, s-2)
					r.lock(s, "k")
					r.lock(s, fmt.Sprint(s-root))
				}
				r.nodes[0].Report()
				for s := root + 2*depth; s >= root; s -= 2 {
					r.close(s)
				}
				r.close(root + 1)
				clear(r.answers)
				clear(r.durable)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(depth), "ns/session")
		})
	}
}

// BenchmarkWideFamily has siblings queue for what their parent holds, takes a cut,
// and lets each have its turn.
func BenchmarkWideFamily(b *testing.B) {
	for _, claim := range []wire.Claim{{Key: "k", Mode: wire.Exclusive}, permits(1, 1)} {
		for _, width := range []uint64{100, 10_000} {
			b.Run(fmt.Sprint(claim.Mode, "/", width), func(b *testing.B) {
				r, root := newRig(2, roomy), uint64(0)
				for b.Loop() {
					root += 2 * (width + 1)
					r.take(root, claim)
					r.take(root+1, claim)
					for s := root + 2; s <= root+2*width; s += 2 {
						r.open(s, root)
						r.take(s, claim)
					}
					if waits := len(r.nodes[0].Report().Waits); waits != int(width)-1 {
						b.Fatalf("%d siblings wait", waits)
					}
					for s := root + 2; s <= root+2*width; s += 2 {
						if r.answers[s].Fence == 0 {
							b.Fatalf("sibling %d has not had its turn", s-root)
						}
						r.close(s)
					}
					r.close(root)
					r.close(root + 1)
					clear(r.answers)
					clear(r.durable)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(width), "ns/session")
			})
		}
	}
}

func TestALoanThatASiblingTookMeanwhileIsNotMadeAgain(t *testing.T) {
	r := newRig(1, roomy)
	r.take(1, permits(1, 1))
	r.lock(9, "other")
	r.open(2, 1)
	r.open(3, 1)
	r.take(2, permits(1, 1), shared("other"))
	wantCode(t, r.take(3, permits(1, 1)), "")
	r.close(9)
	r.wantWaiting(t, 2)
	r.close(3)
	r.wantGranted(t, 2)
}

func TestTheJournalHasRaisedFencesAndDissolvedLinks(t *testing.T) {
	r := newRig(1, roomy)
	var journal recordedJournal
	r.nodes[0].sessions.effects = &journal
	r.lock(1, "bob")
	r.open(2, 1)
	r.lock(2, "bob", "carol")
	r.close(1)
	var got []string
	for _, c := range journal.changes {
		if c.Kind == Orphaned || c.Kind == Held && c.Session == idOf(1) {
			got = append(got, fmt.Sprint(c.Kind, c.Session.Nonce, c.Hold.Granted, c.Hold.Fence))
		}
	}
	if want := []string{"2 1 0 1", "2 1 1 2", "8 2 0 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

type recordedJournal struct {
	noEffects
	changes []Change
}

func (j *recordedJournal) Journal(change Change, _ bool) { j.changes = append(j.changes, change) }
