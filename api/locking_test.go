package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestSessions(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "a session keeps what it was opened with, on any node", func(t *testing.T, n1, n2, n3 node) {
		a := n2.post("/v1/sessions", `{"name":"billing","ttl":"90s","priority":-3,"labels":{"team":"pay"},
			"on_deadlock":"release","started_at":"2020-02-03T05:05:06+01:00"}`).is(201)
		s := session{n1, read[wire.Session](a).ID}
		equal(t, "Location", a.header.Get("Location"), "/v1/sessions/"+s.id)
		for _, a := range []*answer{a, s.renew().ok()} {
			contains(t, string(a.body), `"name":"billing"`, `"ttl":"1m30s"`, `"priority":-3`, `"labels":{"team":"pay"}`, `"on_deadlock":"release"`,
				`"started_at":"2020-02-03T04:05:06Z"`, `"node":"n2"`, `"state":"active"`, `"locks":[]`, `"waiting_for":[]`)
			equal(t, "whether the lease is whole", a.ValidForMS >= 90_000, true)
		}
		s.via(n3).close().is(204)
		s.close().gone()
		s.renew().gone()
		s.acquire(key("a")).gone()
		s.release(key("a")).gone()
	})

	story(t, nodes, "an id that was never given out is gone", func(t *testing.T, n1, _, _ node) {
		real := n1.open().id
		for _, id := range []string{"nonsense", "ffffff-0000000000000001", real[:len(real)-16] + "0000000000000001", "a%2Fb"} {
			s := session{n1, id}
			for _, a := range []*answer{s.renew(), s.close(), s.abort(""), s.acquire(key("a")), s.release(key("a")), n1.get("/v1/sessions/" + id)} {
				a.gone()
			}
		}
	})

	story(t, nodes, "an acquire without a session opens one, and closes it if it fails", func(t *testing.T, n1, n2, _ node) {
		a := n1.post("/v1/acquire", `{"key":"solo","name":"first","ttl":"1m"}`).ok()
		equal(t, "its name", session{n2, a.Session}.info().Name, "first")
		for _, wait := range []string{"0s", "20ms"} {
			refused := n2.post("/v1/acquire", `{"key":"solo","name":"second","wait":"`+wait+`"}`).busy()
			equal(t, "the lease of a closed session", refused.ValidForMS, 0)
			contains(t, string(n1.get("/v1/sessions?name=second").ok().body), `"sessions":[]`)
		}
		leaver, hangUp := n2.fragile()
		leaver.begin(func() *answer { return leaver.post("/v1/acquire", `{"key":"solo","name":"third"}`) })
		thirds := func() int { return len(read[wire.SessionPage](n1.get("/v1/sessions?name=third").ok()).Sessions) }
		testenv.Eventually(t, "it waits", func() bool { return thirds() == 1 })
		hangUp()
		testenv.Eventually(t, "its session is closed", func() bool { return thirds() == 0 })
	})

	story(t, nodes, "a dead client's lock is freed, but not before its lease ends", func(t *testing.T, n1, n2, _ node) {
		sent := time.Now()
		a := n1.post("/v1/acquire", `{"key":"dead","ttl":"1s"}`).ok()
		next := n2.open().acquire(key("dead"), patient).ok()
		if took := time.Since(sent); took.Milliseconds() < a.ValidForMS || next.Fence <= a.Fence {
			t.Errorf("granted after %v with fence %d; the holder had %d ms and fence %d", took, next.Fence, a.ValidForMS, a.Fence)
		}
		session{n1, a.Session}.renew().gone()
	})

	story(t, nodes, "the lease stands still during a wait, and a busy answer restarts it", func(t *testing.T, n1, n2, _ node) {
		n1.open().holding("long")
		s := n2.open(`"ttl":"2s"`)
		a := s.acquire(key("long"), `"wait":"2500ms"`).busy()
		if a.Waited.Std() < 2500*time.Millisecond || a.ValidForMS != (a.Waited+a.TTL).Std().Milliseconds() || a.TTL.Std() != 2*time.Second {
			t.Errorf("got %v, want valid_for_ms = waited + ttl", a)
		}
		s.renew().ok()
	})

	story(t, nodes, "an operator's abort ends the wait, keeps the holds, and is no incident", func(t *testing.T, n1, n2, n3 node) {
		n1.open().holding("wanted")
		s := n2.open().holding("kept").holding("undone")
		wait := s.queue(key("wanted"))
		equal(t, "its state", read[wire.Session](s.via(n3).abort(`{"reason":"stuck since noon"}`).ok()).State, wire.Aborted)
		for _, a := range []*answer{wait.end(), s.renew(), s.acquire(key("other"))} {
			contains(t, a.fails(409, wire.CodeAborted).Detail, "stuck since noon")
			equal(t, "the incident", a.Deadlock, nil)
		}
		equal(t, "the lease after an aborted session's release", s.release(key("undone")).ok().ValidForMS, 0)
		n1.open().acquire(key("kept"), try).busy()
		s.abort(`{"force":true}`).ok()
		n1.open().acquire(key("kept"), try).ok()
		equal(t, "the number of incidents", len(n1.deadlocks()), 0)
	})
}

func TestLocking(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "readers share, a writer excludes, and fences rise", func(t *testing.T, n1, n2, n3 node) {
		alice, bob, carol := n1.open(), n2.open(), n3.open()
		first, second := alice.acquire(key("rw"), shared).ok(), bob.acquire(key("rw"), `"mode":"Shared"`).ok()
		carol.acquire(key("rw"), try).busy()
		write := carol.queue(key("rw"))
		n1.open().acquire(key("rw"), shared, try).busy() // or writers would starve
		alice.release(key("rw")).ok()
		write.stillWaits()
		bob.close().is(204)
		a := write.end().ok()
		if a.Fence <= max(first.Fence, second.Fence) || a.Locks[0].Fence != a.Fence || a.Locks[0].Mode != wire.Exclusive || a.Session != carol.id {
			t.Errorf("got %v after fences %d and %d", a, first.Fence, second.Fence)
		}
		equal(t, "valid_for_ms", a.ValidForMS, (a.Waited + a.TTL).Std().Milliseconds())
	})

	story(t, nodes, "keys are compared byte for byte", func(t *testing.T, n1, n2, _ node) {
		for _, name := range []string{"p", "p/q", "P", "p ", "\u00e9", "e\u0301", "p\x00", "p\n<b>&+%2F", "🔒", strings.Repeat("k", 1024)} {
			s := n1.open()
			equal(t, "the key granted", s.acquire(key(name), try).ok().Locks[0].Key, name)
			equal(t, "its holder", n2.lock(name).Holders[0].Session, s.id)
		}
	})

	story(t, nodes, "several keys are granted all or none", func(t *testing.T, n1, n2, n3 node) {
		blocker, s := n1.open().holding("m2"), n2.open().holding("m3")
		const locks = `"locks":[{"key":"m1","mode":"shared"},{"key":"m2"},{"key":"m1"},{"key":"m3"}]`
		s.acquire(locks, try).busy()
		s.acquire(locks, `"wait":"20ms"`).busy()
		equal(t, "its holds after failing", len(s.info().Locks), 1)
		n3.open().holding("m1").close().is(204)
		blocker.close().is(204)
		a := s.acquire(locks).ok()
		if l := a.Locks; len(l) != 3 || l[0].Mode != wire.Exclusive || a.Fence != l[0].Fence || l[2].Fence != a.Fence || !l[2].AlreadyHeld {
			t.Errorf("got %v", a)
		}
		equal(t, "what was released", fmt.Sprint(s.release(`"keys":["m2","never","m1","m2"]`).ok().Released), "[m2 m1]")
		contains(t, string(s.release(key("m1")).ok().body), `"released":[]`)
	})

	story(t, nodes, "a repeat on any node returns the same hold, which is not counted", func(t *testing.T, n1, n2, n3 node) {
		s := n1.open()
		fence := s.acquire(key("again")).ok().Fence
		equal(t, "the repeat's fence", s.via(n2).acquire(key("again")).ok().Fence, fence)
		weaker := s.via(n3).acquire(key("again"), shared).ok()
		equal(t, "the weaker repeat's fence", weaker.Fence, fence)
		equal(t, "its mode", weaker.Locks[0].Mode, wire.Exclusive)
		s.via(n2).release(key("again")).ok()
		n3.open().acquire(key("again"), try).ok()
	})

	story(t, nodes, "seq and fence keep a late release from a newer hold", func(t *testing.T, n1, n2, _ node) {
		s := n1.open()
		old := s.acquire(key("late"), `"seq":1`).ok().Fence
		s.release(key("late"), `"seq":2`).ok()
		fence := s.acquire(key("late"), `"seq":3`).ok().Fence
		equal(t, "the fence of an equal seq", s.acquire(key("late"), `"seq":3`).ok().Fence, fence)
		s.via(n2).release(key("late"), `"seq":2`).fails(409, wire.CodeStale)
		s.acquire(key("early"), `"seq":1`).fails(409, wire.CodeStale)
		equal(t, "holds freed by the old fence", len(s.release(key("late"), fmt.Sprint(`"fence":`, old)).ok().Released), 0)
		equal(t, "holds freed by the new fence", len(s.release(key("late"), fmt.Sprint(`"fence":`, fence)).ok().Released), 1)
	})

	story(t, nodes, "an upgrade gets a new fence or keeps its hold; a downgrade keeps its fence", func(t *testing.T, n1, n2, n3 node) {
		s, other := n1.open(), n2.open().holding("up", shared)
		reading := s.acquire(key("up"), shared).ok().Fence
		s.acquire(key("up"), `"wait":"20ms"`).busy()
		equal(t, "the fence after a failed upgrade", s.info().Locks[0].Fence, reading)
		other.close().is(204)
		writing := s.acquire(key("up")).ok().Fence
		equal(t, "whether the fence rose", writing > reading, true)
		reader := n3.open().queue(key("up"), shared)
		s.release(key("up"), `"keep":"shared"`).ok()
		reader.end().ok()
		hold := s.info().Locks[0]
		equal(t, "the hold", fmt.Sprint(hold.Mode, hold.Fence), fmt.Sprint(wire.Shared, writing))
	})

	story(t, nodes, "a sole reader's upgrade passes a queued writer", func(t *testing.T, n1, n2, _ node) {
		reader := n1.open().holding("sole", shared)
		writer := n2.open().queue(key("sole"))
		reader.acquire(key("sole")).ok()
		writer.stillWaits()
		reader.close().is(204)
		writer.end().ok()
		equal(t, "the number of incidents", len(n1.deadlocks()), 0)
	})
}

func TestWaiting(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	queueOf := func(n node, name string) (ids string) {
		for _, waiter := range n.lock(name).Waiters {
			ids += waiter.Session + " "
		}
		return ids
	}

	story(t, nodes, "waiters are listed and granted in order", func(t *testing.T, n1, n2, n3 node) {
		holder := n1.open().holding("fifo")
		var order string
		var sessions []session
		var waits []pending
		for _, n := range []node{n3, n1, n2, n3, n2, n1} {
			s := n.open()
			sessions, waits, order = append(sessions, s), append(waits, s.queue(key("fifo"))), order+s.id+" "
		}
		equal(t, "the queue", queueOf(n2, "fifo"), order)
		for i, wait := range waits {
			wait.stillWaits()
			holder.close().is(204)
			wait.end().ok()
			holder = sessions[i]
		}
	})

	story(t, nodes, "a repeat takes over a wait and its place; another wait is refused", func(t *testing.T, n1, n2, n3 node) {
		holder, s := n1.open().holding("over"), n2.open().holding("spare")
		older := s.queue(key("over"))
		behind := n3.open().queue(key("over"))
		newer := s.via(n3).ask(key("over"))
		older.end().fails(409, wire.CodeSuperseded)
		s.acquire(key("elsewhere")).fails(409, wire.CodeAlreadyWaiting)
		contains(t, string(s.renew().ok().body), `"state":"waiting"`, `"waiting_for":[{"key":"over","mode":"exclusive"}]`)
		s.release(key("spare")).ok()
		holder.close().is(204)
		newer.end().ok()
		behind.stillWaits()
	})

	story(t, nodes, "a wait that is cancelled or closed neither gets the key nor blocks it", func(t *testing.T, n1, n2, n3 node) {
		n1.open().holding("ended", shared)
		s := n2.open()
		wait := s.queue(key("ended"))
		reader := n3.open().queue(key("ended"), shared)
		s.via(n1).release(key("ended")).ok()
		wait.end().fails(409, wire.CodeSuperseded)
		reader.end().ok()

		wait = s.queue(key("ended"))
		reader = n3.open().queue(key("ended"), shared)
		s.via(n3).close().is(204)
		wait.end().gone()
		reader.end().ok()
		equal(t, "the number of holders", len(n2.lock("ended").Holders), 3)
	})

	story(t, nodes, "a waiter that disconnects leaves the queue, and can come back to its place", func(t *testing.T, n1, n2, n3 node) {
		n1.open().holding("place")
		first, second := n2.open(), n3.open()
		proxy, hangUp := n1.fragile()
		first.via(proxy).queue(key("place"))
		second.queue(key("place"))
		hangUp()
		testenv.Eventually(t, "it has left the queue", func() bool { return queueOf(n1, "place") == second.id+" " })
		first.acquire(key("place"), `"wait":"20ms"`).busy()
		first.queue(key("place"))
		equal(t, "the queue", queueOf(n3, "place"), first.id+" "+second.id+" ")
	})

	story(t, nodes, "a cancel that races a grant leaves no hold behind", func(t *testing.T, n1, n2, _ node) {
		holder := n1.open(longLease)
		for round := range 40 {
			holder.holding("race")
			s := n2.open()
			wait := s.ask(key("race"))
			testenv.Eventually(t, "it waits", func() bool { return queueOf(n2, "race") != "" })
			freed := holder.begin(func() *answer { return holder.release(key("race")) })
			time.Sleep(time.Duration(round) * 10 * time.Microsecond) // to vary who wins
			cancelled := s.release(key("race")).ok()
			freed.end().ok()
			if a := wait.end(); a.status != 200 {
				a.fails(409, wire.CodeSuperseded)
			} else if len(cancelled.Released) != 1 {
				t.Fatalf("round %d: granted, and the release that came later freed nothing", round)
			}
			equal(t, "its holds", len(s.info().Locks), 0)
		}
	})
}

func TestPools(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "permits are counted in all, across nodes", func(t *testing.T, n1, n2, n3 node) {
		const three = `"limit":3`
		alice, bob := n1.open(), n2.open().holding("pool", three)
		for range 2 {
			hold := alice.acquire(key("pool"), three, `"count":2`).ok().Locks[0]
			equal(t, "the hold", fmt.Sprint(hold.Mode, hold.Count), "permit 2")
		}
		for _, other := range []string{three, shared, `"mode":"exclusive"`} {
			n3.open().acquire(key("pool"), other, try).busy()
		}
		wait := n3.open().queue(key("pool"), three)
		alice.release(key("pool"), `"count":1`).ok()
		wait.end().ok()
		equal(t, "what alice keeps", alice.info().Locks[0].Count, 1)

		n1.open().acquire(key("pool"), `"limit":4`, try).ok()
		bob.release(key("pool"), `"count":0`).ok()
		n2.open().acquire(key("pool"), three, try).busy()
		equal(t, "the number of holders", len(n2.lock("pool").Holders), 3)
	})

	fill := func(name string) (workers []session) {
		for i := range 10 {
			workers = append(workers, nodes[i%3].open().holding(name, `"limit":10`))
		}
		return workers
	}

	t.Run("nobody is aborted while a holder can finish", func(t *testing.T) {
		workers := fill("slack")
		var waits []pending
		for _, s := range workers[1:] {
			waits = append(waits, s.queue(key("slack"), `"limit":10`, `"count":2`))
		}
		for i, wait := range waits {
			workers[i].close().is(204)
			wait.end().ok()
		}
		equal(t, "the number of incidents", len(nodes[0].deadlocks()), 0)
	})

	t.Run("ten holders of ten permits that ask for a second lose exactly one", func(t *testing.T) {
		workers := fill("tight")
		victims := contend(t, workers, func(int) string { return key("tight") + `,"limit":10,"count":2` })
		equal(t, "the victims", fmt.Sprint(victims), "[9]")
		equal(t, "the number of incidents", len(nodes[1].deadlocks()), 1)
	})
}
