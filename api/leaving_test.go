package api_test

import (
	"slices"
	"testing"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestShutdownSendsClientsElsewhereWithTheirLocks(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	leaver, stayer := nodes[0], nodes[1]
	holder, waiter := leaver.open().holding("a"), leaver.open()
	fence := holder.info().Locks[0].Fence
	wait, stream, events := waiter.queue(key("a")), leaver.stream(), leaver.follow()

	closed := make(chan websocket.StatusCode, 1)
	go func() {
		defer close(closed)
		for !slices.Contains(stream.notices, wire.Notice{Kind: wire.NoticeLeaving}) {
			stream.receive()
		}
		closed <- stream.closes()
	}()
	if err := leaver.daemon.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	refused := wait.end().fails(503, wire.CodeUnavailable)
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	contains(t, refused.Detail, "leaving")
	equal(t, "the stream's close code", <-closed, websocket.StatusGoingAway)
	events.ends()

	equal(t, "the hold's fence", holder.via(stayer).acquire(key("a"), try).ok().Fence, fence)
	wait = waiter.via(stayer).queue(key("a"))
	holder.via(nodes[2]).close().is(204)
	wait.end().ok()

	stayer.command("DELETE", "/v1/cluster/nodes/n1")
	testenv.Eventually(t, "the node is forgotten", func() bool { return len(read[wire.Cluster](stayer.get("/v1/cluster").ok()).Nodes) == 2 })
}

func TestWithoutAViewCallsFailAndTheHistoryAnswers(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	incident := deadlock(t, nodes, "k")
	n := nodes[0]
	s := n.open()
	for _, other := range nodes[1:] {
		if err := other.daemon.Close(); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the node is not ready", func() bool { return n.get("/readyz").status == 503 })
	calls := []pending{s.ask(key("a")), n.begin(s.renew), n.begin(func() *answer { return n.post("/v1/sessions", "") })}
	for _, path := range []string{"/v1/locks", "/v1/sessions", "/v1/graph", "/v1/overview"} {
		calls = append(calls, n.begin(func() *answer { return n.get(path) }))
	}

	n.get("/healthz").ok()
	n.get("/metrics").ok()
	equal(t, "whether the view is active", read[wire.Cluster](n.get("/v1/cluster").ok()).Active, false)
	equal(t, "the latest incident", n.deadlocks()[0].ID, incident.ID)
	for _, call := range calls {
		equal(t, "Retry-After", call.end().fails(503, wire.CodeUnavailable).header.Get("Retry-After"), "1")
	}
}
