package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/waitgraph"
)

// contend has each session ask for what it wants and then close, all at once,
// and returns which of them were victims. All others must be granted.
func contend(t *testing.T, sessions []session, wants func(i int) string) (victims []int) {
	t.Helper()
	var waits []pending
	for i, s := range sessions {
		waits = append(waits, s.begin(func() *answer {
			defer s.close()
			return s.acquire(wants(i), patient)
		}))
	}
	for i, wait := range waits {
		a := wait.end()
		if a.status == 200 && a.err == nil {
			continue
		}
		equal(t, "the incident's victim", a.fails(409, wire.CodeDeadlock).Deadlock.Victim, sessions[i].id)
		victims = append(victims, i)
	}
	return victims
}

// holders opens sessions, oldest first, that each hold the key with their number.
func holders(nodes []node, prefix string, count int) (sessions []session) {
	for i := range count {
		age := fmt.Sprintf(`"started_at":"2020-01-01T00:00:00.%06dZ"`, i)
		sessions = append(sessions, nodes[i%len(nodes)].open(longLease, `"name":"worker"`, age).holding(fmt.Sprint(prefix, i)))
	}
	return sessions
}

// deadlock makes two sessions deadlock, and returns the incident.
func deadlock(t *testing.T, nodes []node, prefix string) *wire.Incident {
	t.Helper()
	contend(t, holders(nodes, prefix, 2), func(i int) string { return key(fmt.Sprint(prefix, 1-i)) })
	return nodes[0].deadlocks()[0]
}

func TestRingLosesOnlyItsYoungest(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	for round, size := range []int{2, 8, 200} {
		sessions := holders(nodes, "ring/", size)
		victims := contend(t, sessions, func(i int) string { return key(fmt.Sprint("ring/", (i+1)%size)) })
		equal(t, "the victims", fmt.Sprint(victims), fmt.Sprint([]int{size - 1}))
		for _, n := range nodes {
			incidents := n.deadlocks()
			equal(t, "the number of incidents", len(incidents), round+1)
			cycle := incidents[0].Cycle
			equal(t, "the cycle's length", len(cycle), size)
			for i, step := range cycle {
				at := (size - 1 + i) % size
				want := wire.Step{Session: sessions[at].id, Name: "worker", Node: fmt.Sprint("n", at%3+1), Key: fmt.Sprint("ring/", (at+1)%size),
					Mode: "exclusive", Blocker: cycle[(i+1)%size].Session, Waited: step.Waited, HeldMode: "exclusive", HeldFor: step.HeldFor}
				equal(t, "a step", fmt.Sprintf("%+v", step), fmt.Sprintf("%+v", want))
			}
		}
	}
}

func TestHundredCyclesLoseOneEach(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	victims := contend(t, holders(nodes, "pair/", 200), func(i int) string { return key(fmt.Sprint("pair/", i^1)) })
	if len(victims) != 100 || slices.ContainsFunc(victims, func(i int) bool { return i%2 == 0 }) {
		t.Errorf("the victims are %v, want the younger of each pair", victims)
	}

	patterns := read[struct{ Patterns []wire.Pattern }](nodes[1].get("/v1/patterns").ok()).Patterns
	if len(patterns) != 1 || patterns[0].Count != 100 {
		t.Fatalf("the patterns are %+v, want one, seen 100 times", patterns)
	}
	seen := map[string]bool{}
	for page, cursor := 0, ""; page == 0 || cursor != ""; page++ {
		list := read[wire.IncidentPage](nodes[page%3].get("/v1/deadlocks?limit=30&pattern=" + escape(patterns[0].Pattern) + "&cursor=" + cursor).ok())
		for _, incident := range list.Deadlocks {
			seen[incident.Victim] = true
		}
		cursor = list.Next
	}
	equal(t, "the number of victims in the history", len(seen), 100)
	contains(t, string(nodes[2].get("/v1/deadlocks?pattern=other").ok().body), `"deadlocks":[]`)
}

func TestVictims(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "a victim keeps its holds until it lets go, and bystanders are spared", func(t *testing.T, n1, n2, n3 node) {
		const lowly = `"priority":-9`
		victim, winner := n1.open().holding("a"), n2.open(`"priority":1`).holding("b", shared)
		outsider := n3.open(lowly).holding("b", shared)
		onlooker := n3.open(lowly).holding("c")
		won := winner.queue(key("a"))
		looked := onlooker.queue(key("a"))

		incident := victim.acquire(key("b")).fails(409, wire.CodeDeadlock).Deadlock
		contains(t, incident.Reason, "priority")
		equal(t, "the stored incident's victim", read[wire.Incident](n3.get("/v1/deadlocks/"+incident.ID).ok()).Victim, victim.id)
		for _, a := range []*answer{victim.via(n2).renew(), victim.acquire(key("a"))} {
			equal(t, "the incident of a later call", a.fails(409, wire.CodeAborted).Deadlock.ID, incident.ID)
		}
		won.stillWaits()
		victim.release(key("a")).ok()
		won.end().ok()
		winner.close().is(204)
		looked.end().ok()
		outsider.renew().ok()
	})

	story(t, nodes, "on_deadlock release frees a victim's holds at once", func(t *testing.T, n1, n2, _ node) {
		winner, victim := n1.open().holding("d"), n2.open(`"on_deadlock":"release"`).holding("e")
		lost := victim.queue(key("d"))
		winner.acquire(key("e")).ok()
		lost.end().fails(409, wire.CodeDeadlock)
	})

	story(t, nodes, "a retry that keeps its age beats a newer session", func(t *testing.T, n1, n2, _ node) {
		firstTry := n1.open().info().StartedAt
		text, _ := firstTry.MarshalText()
		newer, retry := n1.open().holding("f0"), n1.open(`"started_at":"`+string(text)+`"`).holding("f1").via(n2)
		equal(t, "the victims", fmt.Sprint(contend(t, []session{newer, retry}, func(i int) string { return key(fmt.Sprint("f", 1-i)) })), "[0]")
	})

	story(t, nodes, "two readers that both upgrade lose one", func(t *testing.T, n1, n2, _ node) {
		readers := []session{n1.open().holding("g", shared), n2.open().holding("g", shared)}
		equal(t, "the victims", fmt.Sprint(contend(t, readers, func(int) string { return key("g") })), "[1]")
	})

	story(t, nodes, "a cycle that a hand-over completes is broken", func(t *testing.T, n1, n2, n3 node) {
		// The pool's last free holder hands its permit to the head of the queue,
		// which wants two, and after that nobody can finish.
		const two = `"limit":2`
		leaver, other := n1.open().holding("h", two), n2.open().holding("h", two)
		needy := n3.open().holding("i")
		lost := needy.queue(key("h"), two, `"count":2`)
		leaver.close().is(204)
		won := other.ask(key("i"))
		lost.end().fails(409, wire.CodeDeadlock)
		needy.close().is(204)
		won.end().ok()
	})
}

func TestWhatIsNoDeadlock(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "a long chain", func(t *testing.T, n1, n2, n3 node) {
		sessions := holders([]node{n1, n2, n3}, "chain/", 100)
		done := make(chan []int)
		go func() {
			defer close(done)
			done <- contend(t, sessions[1:], func(i int) string { return key(fmt.Sprint("chain/", i)) })
		}()
		testenv.Eventually(t, "all wait", func() bool { return len(read[waitgraph.Graph](n2.get("/v1/graph").ok()).Edges) == 99 })
		sessions[0].close().is(204)
		equal(t, "the number of victims", len(<-done), 0)
	})

	story(t, nodes, "a loop of tries against a wait", func(t *testing.T, n1, n2, _ node) {
		trier, waiter := n1.open().holding("x"), n2.open().holding("y")
		wait := waiter.queue(key("x"))
		for range 100 {
			trier.acquire(key("y"), try).busy()
		}
		trier.close().is(204)
		wait.end().ok()
	})

	story(t, nodes, "a cycle through a queue, which reordering dissolves", func(t *testing.T, n1, n2, n3 node) {
		reader, writer, late := n1.open().holding("q", shared), n2.open(), n3.open().holding("r")
		write := writer.queue(key("q"))
		behindWriter := late.queue(key("q"), shared)
		closing := reader.ask(key("r"))
		behindWriter.end().ok()
		late.close().is(204)
		closing.end().ok()
		reader.close().is(204)
		write.end().ok()
	})

	equal(t, "the number of incidents", len(nodes[0].deadlocks()), 0)
}

func TestSources(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	wait := func(id, waiter, blocker string) string {
		return fmt.Sprintf(`{"id":%q,"waiter":%q,"blocker":%q,"resource":"row 7"}`, id, waiter, blocker)
	}
	report := func(n node, source string, canCancel bool, waits ...string) []string {
		n.t.Helper()
		return n.call("PUT", "/v1/sources/"+source, fmt.Sprintf(`{"can_cancel":%v,"waits":[%s]}`, canCancel, strings.Join(waits, ","))).ok().Cancel
	}

	story(t, nodes, "a wait that is reported once, and then gone, aborts nobody", func(t *testing.T, n1, n2, n3 node) {
		holder, s := n1.open().holding("once"), n2.open()
		asked := s.queue(key("once"))
		report(n3, "a%2Fb+c", true, wait("w", holder.id, s.id))
		contains(t, string(n1.get("/v1/graph").ok().body), `"source":"a/b+c"`, `"key":"row 7"`)
		contains(t, string(n3.call("PUT", "/v1/sources/a%2Fb+c", "").ok().body), `"cancel":[]`)
		equal(t, "the number of edges", len(read[waitgraph.Graph](n1.get("/v1/graph").ok()).Edges), 1)
		holder.close().is(204)
		asked.end().ok()
		equal(t, "the number of incidents", len(n1.deadlocks()), 0)
	})

	story(t, nodes, "a source that cannot cancel leaves the lockd wait to be the victim's", func(t *testing.T, n1, n2, n3 node) {
		s, holder := n2.open(`"priority":9`), n1.open().holding("k1")
		asked := s.queue(key("k1"))
		testenv.Eventually(t, "the waiter is aborted", func() bool {
			equal(t, "the number of orders", len(report(n3, "db1", false, wait("w1", holder.id, s.id))), 0)
			return len(asked.done) > 0
		})
		equal(t, "the cycle's length", len(asked.end().fails(409, wire.CodeDeadlock).Deadlock.Cycle), 2)
		report(n3, "db1", false)
	})

	story(t, nodes, "a victim's outside wait is cancelled, and its session aborted", func(t *testing.T, n1, n2, n3 node) {
		s, holder := n2.open(`"priority":9`), n1.open().holding("k2")
		asked := s.queue(key("k2"))
		orders := func() string { return fmt.Sprint(report(n3, "db2", true, wait("w2", holder.id, s.id))) }
		testenv.Eventually(t, "the source is told to cancel", func() bool { return orders() == "[w2]" })
		equal(t, "the orders while the wait lasts", orders(), "[w2]")
		equal(t, "the number of orders once it is gone", len(report(n3, "db2", true)), 0)
		testenv.Eventually(t, "the holder is aborted", func() bool { return holder.info().State == wire.Aborted })
		equal(t, "the victim", n2.deadlocks()[0].Victim, holder.id)
		holder.close().is(204)
		asked.end().ok()
	})

	story(t, nodes, "a cycle across sources that cannot cancel is one incident, with no victim", func(t *testing.T, n1, n2, n3 node) {
		before := len(n3.deadlocks())
		both := func() bool {
			report(n1, "east", false, wait("e", "tx1", "tx2"))
			report(n2, "west", false, wait("w", "tx2", "tx1"))
			return len(n3.deadlocks()) > before
		}
		testenv.Eventually(t, "there is an incident", both)
		for range 20 {
			both()
		}
		incidents := n3.deadlocks()
		equal(t, "the number of incidents", len(incidents), before+1)
		equal(t, "the victim", incidents[0].Victim, "")
	})
}
