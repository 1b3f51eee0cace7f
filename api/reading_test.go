package api_test

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/waitgraph"
)

var escape = url.QueryEscape

func TestListings(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	n := nodes[0]
	contains(t, string(n.get("/v1/locks").ok().body), `"locks":[]`)
	var ids, keys []string
	for i := range 25 {
		s := nodes[i%3].open(fmt.Sprintf(`"name":"Job %d","labels":{"parity":"%d"}`, i, i%2))
		ids, keys = append(ids, s.id), append(keys, fmt.Sprintf("job/%02d &+é", i))
		s.holding(keys[i]).holding("all", shared)
	}
	waiter := nodes[1].open(`"name":"writer"`)
	waiter.queue(key("all"))

	lockPages := func(query string) (found []string) {
		for page, cursor := 0, ""; page == 0 || cursor != ""; page++ {
			list := read[wire.LockPage](nodes[page%3].get("/v1/locks?" + query + "&cursor=" + cursor).ok())
			for _, lock := range list.Locks {
				found = append(found, lock.Key)
			}
			cursor = list.Next
		}
		return found
	}
	equal(t, "the keys, by pages", fmt.Sprint(lockPages("prefix=job/&limit=4")), fmt.Sprint(keys))
	equal(t, "the contended keys", fmt.Sprint(lockPages("contended"), lockPages("contended=TRUE&limit=1")), "[all] [all]")
	equal(t, "the number of keys", len(lockPages("contended=false")), 26)
	all := n.lock("all")
	equal(t, "the number of holders", len(all.Holders), 25)
	equal(t, "the waiter", all.Waiters[0].Name, "writer")

	sessionPages := func(query string) (found []string) {
		for page, cursor := 0, ""; page == 0 || cursor != ""; page++ {
			list := read[wire.SessionPage](nodes[page%3].get("/v1/sessions?limit=4&" + query + "&cursor=" + cursor).ok())
			for _, s := range list.Sessions {
				found = append(found, s.ID)
			}
			cursor = list.Next
		}
		return slices.Sorted(slices.Values(found))
	}
	equal(t, "the active sessions, by pages", fmt.Sprint(sessionPages("state=active")), fmt.Sprint(slices.Sorted(slices.Values(ids))))
	for query, want := range map[string]int{
		"": 26, "state=Waiting": 1, "state=aborted": 0, "name=Job+1": 1, "search=job+1": 11, "search=" + waiter.id: 1,
		"label=parity": 25, "label=parity%3D1": 12, "label=parity=1&label=parity=0": 0,
	} {
		equal(t, "the number of sessions with "+query, len(sessionPages(query)), want)
	}
}

func TestGraphSnapshotAndCluster(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	n := nodes[2]
	contains(t, string(n.get("/v1/graph").ok().body), `"sessions":[]`, `"edges":[]`)
	holder, waiter := nodes[0].open(`"name":"exporter"`).holding("report"), nodes[1].open()
	waiter.queue(key("report"))

	edges := read[waitgraph.Graph](n.get("/v1/graph?format=json").ok()).Edges
	if len(edges) != 1 || edges[0].Waiter != waiter.id || edges[0].Blocker != holder.id || edges[0].Key != "report" {
		t.Errorf("the edges are %+v", edges)
	}
	contains(t, string(n.get("/v1/graph?format=DOT").ok().body), "digraph", "exporter", "report")
	contains(t, string(n.get("/v1/graph?format=mermaid").ok().body), "flowchart", "exporter", "report")

	first, second := read[waitgraph.Cut](n.get("/v1/snapshot").ok()), read[waitgraph.Cut](n.get("/v1/snapshot").ok())
	if len(first.Reports) != 3 || first.ID == second.ID || len(waitgraph.Merge(&first).Edges) != 1 {
		t.Errorf("got the cut %+v, and then %s", first, second.ID)
	}

	overview := func() waitgraph.Overview { return read[waitgraph.Overview](n.get("/v1/overview").ok()) }
	equal(t, "the top blocker", overview().Blockers[0].Session, holder.id)
	testenv.Eventually(t, "two callers share a cut", func() bool { one := overview(); return overview().Snapshot == one.Snapshot })
	holder.close().is(204)
	testenv.Eventually(t, "the overview follows", func() bool { return overview().Waiting == 0 })

	var view wire.Cluster
	testenv.Eventually(t, "a node is the detector", func() bool { // none is during an election
		view = read[wire.Cluster](n.get("/v1/cluster").ok())
		return slices.ContainsFunc(view.Nodes, func(n wire.Node) bool { return n.Name == view.Detector })
	})
	equal(t, "the number of nodes", len(view.Nodes), 3)
	for _, member := range view.Nodes {
		equal(t, "a node", member.State+" "+member.URL, "active "+nodes[member.Name[1]-'1'].daemon.URL())
	}
	equal(t, "the number of nodes with figures", len(read[struct{ Nodes []wire.Stats }](n.get("/v1/stats").ok()).Nodes), 3)
	contains(t, string(n.get("/metrics").ok().body), "lockd_")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	for path, field := range map[string]string{
		"/v1/locks?prefx=a": "prefx", "/v1/locks?key=a&key=b": "key", "/v1/locks?key=a&prefix=b": "key", "/v1/locks?key=": "key",
		"/v1/locks?key=%ff": "key", "/v1/locks?key=%zz": "query", "/v1/locks?key=a;b": "query", "/v1/locks?contended=maybe": "contended",
		"/v1/locks?limit=0": "limit", "/v1/locks?limit=10001": "limit", "/v1/locks?cursor=garbage": "cursor",
		"/v1/sessions?limit=ten": "limit", "/v1/sessions?state=dead": "state", "/v1/sessions?cursor=x": "cursor", "/v1/sessions?label=": "label",
		"/v1/deadlocks?limit=-1": "limit", "/v1/deadlocks?cursor=x": "cursor", "/v1/graph?format=svg": "format", "/v1/cluster?verbose": "verbose",
	} {
		equal(t, "the field at fault in "+path, n.get(path).fails(400, wire.CodeInvalid).Field, field)
	}
	n.post("/v1/acquire?wait=0s", `{"key":"a"}`).fails(400, wire.CodeInvalid)
	n.post("/v1/acquire", `{"key":"a","tll":"1s"}`).fails(400, wire.CodeInvalid)
	n.post("/v1/sessions/"+someID+"/renew", `{"ttl":"1m"}`).fails(400, wire.CodeInvalid)
	n.call("PUT", "/v1/sources/%ff", "").fails(400, wire.CodeInvalid)
	n.get("/v1/deadlocks/7").fails(404, wire.CodeNotFound)
	n.get("/v1/lock").fails(404, wire.CodeNotFound)
	n.call("DELETE", "/v1/cluster/nodes/nobody", "").fails(404, wire.CodeNotFound)
	equal(t, "Allow", n.get("/v1/acquire").fails(405, wire.CodeMethodNotAllowed).header.Get("Allow"), "POST")

	padded := func(size int) string { return `{"key":"big"` + strings.Repeat(" ", size-13) + "}" }
	unsized := func(body string) *answer {
		return n.send(n.request("POST", "/v1/acquire", struct{ io.Reader }{strings.NewReader(body)}))
	}
	n.post("/v1/acquire", padded(1<<20+1)).fails(413, wire.CodeTooLarge)
	unsized(padded(1<<20+1)).fails(413, wire.CodeTooLarge)
	n.with("Cookie", strings.Repeat("a", 64<<10)).get("/nowhere").is(431)
	contains(t, string(n.get("/v1/sessions").ok().body), `"sessions":[]`)

	unsized(padded(1 << 20)).ok()
	n.with("Content-Type", "application/x-www-form-urlencoded").post("//v1/acquire", `{"key":"curl"}`).ok()
}

const someID = "1-00000000000000aa"
