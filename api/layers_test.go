package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func parent(s session) string   { return `"parent":"` + s.id + `"` }
func serves(call string) string { return `"serves":"` + call + `"` }

// await declares a wait for a call, and sends it again for as long as that succeeds.
func (s session) await(call string, fields ...string) pending {
	s.t.Helper()
	p := s.begin(func() *answer {
		for {
			a := s.post("/v1/await", s.body(append(fields, `"call":"`+call+`"`)))
			if a.status != 204 || a.err != nil {
				return a
			}
		}
	})
	testenv.Eventually(s.t, "the wait is declared", func() bool { return len(s.info().Awaits) > 0 })
	return p
}

func (n node) stuck() []wire.Stuck {
	n.t.Helper()
	return read[struct{ Stuck []wire.Stuck }](n.get("/v1/stuck").ok()).Stuck
}

// shape writes a cycle as what each step waits for.
func shape(cycle []wire.Step) string {
	var waits []string
	for _, step := range cycle {
		waits = append(waits, step.Key+string(step.Via))
	}
	return strings.Join(waits, " ")
}

func TestChildren(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	story(t, nodes, "a helper borrows its caller's key", func(t *testing.T, n1, n2, n3 node) {
		caller := n1.open()
		first := caller.acquire(key("till")).ok()
		equal(t, "already_held at first", first.Locks[0].AlreadyHeld, false)
		equal(t, "already_held in a repeat", caller.acquire(key("till")).ok().Locks[0].AlreadyHeld, true)

		borrowed := n2.post("/v1/acquire", `{"key":"till","wait":"0s",`+parent(caller)+`}`).ok()
		helper := session{n2, borrowed.Session}
		equal(t, "the helper's fence", borrowed.Fence, first.Fence)
		equal(t, "its parent", helper.info().Parent, caller.id)
		equal(t, "the caller's children", caller.info().Children, 1)
		children := read[wire.SessionPage](n3.get("/v1/sessions?parent=" + caller.id).ok()).Sessions
		if len(children) != 1 || children[0].ID != helper.id {
			t.Errorf("the listing of children is %+v", children)
		}
		holders := n3.lock("till").Holders
		if len(holders) != 2 || holders[0].Borrowed || !holders[1].Borrowed || holders[1].Session != helper.id {
			t.Errorf("the holders are %+v", holders)
		}
		n3.open(parent(caller)).acquire(key("till"), try).busy()

		caller.close().is(204)
		n3.open().acquire(key("till"), try).busy()
		n3.post("/v1/sessions", "{"+parent(caller)+"}").gone()
		n3.get("/v1/sessions?parent=nobody").fails(400, wire.CodeInvalid)
	})
	story(t, nodes, "helpers in opposite orders cost one caller", func(t *testing.T, n1, n2, n3 node) {
		elder, younger := n1.open().holding("a"), n2.open().holding("b")
		granted := n3.open(parent(elder)).queue(key("b"))
		incident := n3.open(parent(younger)).ask(key("a")).end().fails(409, wire.CodeDeadlock).Deadlock
		equal(t, "the victim", incident.Victim, younger.id)
		equal(t, "the cycle", shape(incident.Cycle), "child a child b")
		equal(t, "final", incident.Final, false)
		younger.close().is(204)
		granted.end().ok()
	})
}

func TestCallsBetweenServices(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3, secured)
	const call, charge = "0123-a-secret-call", `"what":"POST billing/charge"`
	story(t, nodes, "opposite orders with two tokens cost one holder", func(t *testing.T, n1, n2, n3 node) {
		shop, billing := n1.as("client-secret"), n2.as("rival-secret")
		refund, order := billing.open().holding("invoice"), shop.open().holding("order")
		billing.post("/v1/sessions", "{"+parent(order)+"}").fails(403, wire.CodeForbidden)
		calling := order.await(call, charge)
		handler := billing.open(serves(call))
		handler.queue(key("invoice"))

		viewer := n3.as("viewer-secret")
		contains(t, string(viewer.get("/v1/sessions").ok().body), `"serves":true`, "POST billing/charge")
		for _, path := range []string{"sessions", "locks", "graph", "overview", "snapshot", "stuck"} {
			if a := viewer.get("/v1/" + path).ok(); strings.Contains(string(a.body), call) {
				t.Errorf("%s shows the call's id", path)
			}
		}

		granted := refund.ask(key("order"))
		lost := calling.end().fails(409, wire.CodeDeadlock)
		equal(t, "the victim", lost.Deadlock.Victim, order.id)
		equal(t, "the cycle", shape(lost.Deadlock.Cycle), "call invoice order")
		equal(t, "whether the incident shows the call's id", strings.Contains(string(lost.body), call), false)
		order.close().is(204)
		granted.end().ok()
	})
	story(t, nodes, "a call that needs its caller's key is final", func(t *testing.T, n1, n2, _ node) {
		calling := n1.as("client-secret").open().holding("cart").await(call+"2", charge)
		n2.as("rival-secret").open(serves(call + "2")).ask(key("cart"))
		contains(t, string(calling.end().fails(409, wire.CodeDeadlock).body), `"final":true`)
	})
	story(t, nodes, "a wait of 0s ends the declared wait", func(t *testing.T, n1, _, _ node) {
		caller := n1.as("client-secret").open()
		poll := caller.begin(func() *answer { return caller.post("/v1/await", caller.body([]string{`"call":"x"`, patient})) })
		testenv.Eventually(t, "the wait is declared", func() bool { return len(caller.info().Awaits) > 0 })
		caller.post("/v1/await", caller.body([]string{`"call":"x"`, try})).is(204)
		poll.end()
		equal(t, "the declared waits", len(caller.info().Awaits), 0)
	})
}

func TestWhatIsStuckIsListedWhileItLasts(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3, func(c *daemon.Config) { c.Node.StuckAfter = 50 * time.Millisecond })
	listed := func(want string) {
		t.Helper()
		for _, n := range nodes {
			testenv.Eventually(t, "the list is "+want, func() bool {
				var got []string
				for _, s := range n.stuck() {
					got = append(got, fmt.Sprint(s.Kind, s.Keys))
				}
				return strings.Join(got, " ") == want
			})
		}
	}
	contains(t, string(nodes[0].get("/v1/stuck").ok().body), `{"stuck":[]}`)

	batch := nodes[0].open().holding("report")
	granted := nodes[1].open(serves("work")).queue(key("report"))
	listed("holder[report]")

	batch.await("work", `"uncertain":true`)
	listed("suspected[report]")
	contains(t, string(nodes[2].get("/v1/stuck").body), `"suspected":true`, "client.Await(ctx, group.Wait)")
	granted.stillWaits()

	batch.close().is(204)
	granted.end().ok()
	listed("")
	equal(t, "the deadlocks", len(nodes[0].deadlocks()), 0)
}

func TestAnAbortedHolderIsNotToBeAbortedAgain(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3, func(c *daemon.Config) { c.Node.StuckAfter = 50 * time.Millisecond })
	advises := func(advice string) {
		t.Helper()
		testenv.Eventually(t, "the advice is "+advice, func() bool {
			stuck := nodes[2].stuck()
			return len(stuck) == 1 && strings.HasSuffix(stuck[0].Summary, advice)
		})
	}
	holder := nodes[0].open().holding("slow")
	granted := nodes[1].open().queue(key("slow"))
	advises("If it has hung, abort it.")
	holder.abort("").ok()
	advises("A forced abort frees them now.")
	holder.abort(`{"force":true}`).ok()
	granted.end().ok()
}
