package api_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
)

var tokens = []api.Token{
	{Name: "monitor", Role: api.Viewer, Secret: "viewer-secret"},
	{Name: "shop", Role: api.Client, Secret: "client-secret"},
	{Name: "admin", Role: api.Operator, Secret: "operator-secret"},
	{Name: "shop", Role: api.Client, Secret: "rotated-secret"},
	{Name: "rival", Role: api.Client, Secret: "rival-secret"},
}

func secured(c *daemon.Config) { c.Tokens = tokens }

// status makes a request, and does not wait for a body that has no end.
func (n node) status(method, path string) int {
	n.t.Helper()
	if path == wire.StreamPath {
		_, status := dial(n.t, n.daemon.URL(), n.header)
		return status
	}
	response, err := n.client.Do(n.request(method, path, nil))
	if err != nil {
		n.t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	const anyone, viewer, client, operator = 0, 1, 2, 3
	table := map[string]struct{ needs, status int }{
		"POST /v1/sessions": {client, 201}, "POST /v1/sessions/:id/renew": {client, 410}, "DELETE /v1/sessions/:id": {client, 410},
		"POST /v1/acquire": {client, 400}, "POST /v1/release": {client, 400}, "GET /v1/stream": {client, 101}, "PUT /v1/sources/:name": {client, 200},
		"POST /v1/await": {client, 400},

		"GET /v1/locks": {viewer, 200}, "GET /v1/sessions": {viewer, 200}, "GET /v1/sessions/:id": {viewer, 410},
		"GET /v1/deadlocks": {viewer, 200}, "GET /v1/deadlocks/:id": {viewer, 404}, "GET /v1/patterns": {viewer, 200}, "GET /v1/events": {viewer, 200},
		"GET /v1/graph": {viewer, 200}, "GET /v1/overview": {viewer, 200}, "GET /v1/snapshot": {viewer, 200}, "GET /v1/stuck": {viewer, 200},
		"GET /v1/sources": {viewer, 200},
		"GET /v1/cluster": {viewer, 200}, "GET /v1/stats": {viewer, 200}, "GET /v1/whoami": {viewer, 200}, "GET /metrics": {viewer, 200},

		"POST /v1/sessions/:id/abort": {operator, 410}, "DELETE /v1/cluster/nodes/:name": {operator, 404}, "POST /v1/cluster/end-grace": {operator, 204},

		"GET /v1/inversions": {viewer, 200}, "DELETE /v1/inversions/:id": {operator, 404},

		"GET /healthz": {anyone, 200}, "GET /readyz": {anyone, 200}, "GET /openapi.json": {anyone, 200}, "GET /": {anyone, 200}, "GET /assets/*file": {anyone, 200},
		"HEAD /healthz": {anyone, 200}, "HEAD /readyz": {anyone, 200}, "HEAD /openapi.json": {anyone, 200}, "HEAD /": {anyone, 200}, "HEAD /assets/*file": {anyone, 200},
	}
	if routes := slices.Sorted(slices.Values(api.Routes())); !slices.Equal(routes, slices.Sorted(maps.Keys(table))) {
		t.Fatalf("the table must list exactly these routes: %q", routes)
	}
	n := cluster(t, 1, secured)[0]
	for i, caller := range []struct {
		node
		rank int
	}{
		{n, anyone}, {n.as("wrong"), anyone}, {n.as(""), anyone}, {n.with("Authorization", "Basic operator-secret"), anyone},
		{n.as("viewer-secret"), viewer}, {n.with("Authorization", "bearer  client-secret"), client}, {n.as("operator-secret"), operator},
	} {
		for route, rule := range table {
			method, path, _ := strings.Cut(strings.NewReplacer(":id", someID, ":name", fmt.Sprint("name", i), "*file", "icon.svg").Replace(route), " ")
			want := rule.status
			if caller.rank == anyone && rule.needs > anyone {
				want = 401
			} else if caller.rank < rule.needs {
				want = 403
			}
			equal(t, fmt.Sprintf("%s with %q", route, caller.header.Get("Authorization")), caller.status(method, path), want)
		}
	}
	contains(t, n.get("/v1/whoami").fails(401, wire.CodeUnauthorized).header.Get("WWW-Authenticate"), "Bearer")
	contains(t, string(n.as("client-secret").get("/v1/whoami").ok().body), `{"name":"shop","role":"client","open":false}`)
}

func TestClientTouchesOnlyItsOwnSessions(t *testing.T) {
	t.Parallel()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { logFile.Close() })
	nodes := cluster(t, 3, secured, func(c *daemon.Config) { c.Node.Logger = slog.New(slog.NewTextHandler(logFile, nil)) })
	s := nodes[0].as("client-secret").open().holding("till")
	id, _ := wire.ParseSessionID(s.id)

	for _, n := range nodes[:2] {
		rival := s.via(n.as("rival-secret"))
		for _, a := range []*answer{rival.renew(), rival.acquire(key("a")), rival.release(key("till")), rival.close(), rival.abort("")} {
			a.fails(403, wire.CodeForbidden)
		}
		equal(t, "the owner", s.via(n.as("viewer-secret")).info().Owner, "shop")
		s.via(n.as("rotated-secret")).renew().ok()

		forged := wire.Call{Op: wire.OpClose, Session: id, Owner: "shop", Flags: wire.Operator}
		reopened := wire.Call{Op: wire.OpOpen, Session: id, Open: &wire.SessionSpec{TTL: wire.MinTTL}}
		equal(t, "the answers on a rival's stream", codes(rival.stream().do(forged, reopened, wire.Call{Op: wire.OpGet, Session: id})), "forbidden forbidden ok")
	}
	abort := wire.Call{Op: wire.OpAbort, Session: id, Reason: "by\nstream"}
	equal(t, "a client's abort of its own session", codes(s.stream().do(abort)), "forbidden")
	equal(t, "its holds", len(s.info().Locks), 1)

	s.call("PUT", "/v1/sources/db", "").ok()
	s.as("rival-secret").call("PUT", "/v1/sources/db", "").fails(403, wire.CodeForbidden)

	admin := s.via(nodes[2].as("operator-secret"))
	equal(t, "an operator's abort", codes(admin.stream().do(abort)), "ok")
	admin.abort(`{"force":true,"reason":"by REST"}`).ok()
	admin.close().is(204)
	admin.command("POST", "/v1/cluster/end-grace")
	log, _ := os.ReadFile(logFile.Name())
	contains(t, string(log), "action=abort token=admin", "session="+s.id, `force=true reason="by REST"`, "action=close token=admin", `action="end grace"`)
	equal(t, "the number of aborts logged", strings.Count(string(log), "action=abort"), 2)
	equal(t, "whether a secret is logged", strings.Contains(string(log), "-secret"), false)
}

func TestReloadEndsOnlyWhatWasRevoked(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, secured)[0]
	old, kept := n.as("client-secret"), n.as("rotated-secret")
	s := old.open()
	revoked, demoted, surviving, events := old.stream(), n.as("operator-secret").stream(), kept.stream(), old.follow()

	for _, bad := range [][]api.Token{
		nil,
		{{Name: "a", Role: "root", Secret: "hunter2"}},
		{{Name: "a", Role: api.Client}},
		{{Name: "a", Role: api.Client, Secret: "hunter2"}, {Name: "b", Role: api.Client, Secret: "hunter2"}},
	} {
		if err := n.daemon.Reload(bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("reloading %v gave %v", bad, err)
		}
	}
	s.renew().ok()

	if err := n.daemon.Reload([]api.Token{tokens[3], {Name: "admin", Role: api.Viewer, Secret: "operator-secret"}}); err != nil {
		t.Fatal(err)
	}
	s.renew().fails(401, wire.CodeUnauthorized)
	s.via(kept).renew().ok()
	equal(t, "the revoked stream's close code", revoked.closes(), websocket.StatusPolicyViolation)
	equal(t, "the demoted stream's close code", demoted.closes(), websocket.StatusPolicyViolation)
	events.ends()
	equal(t, "the answer on the other stream", codes(surviving.do(surviving.opening(1, "a"))), "ok")
}

func TestBrowserGuards(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	for _, c := range []struct {
		header, value string
		read, write   bool
	}{
		{"Origin", n.daemon.URL(), true, true},
		{"Sec-Fetch-Site", "same-origin", true, true},
		{"Origin", "https://elsewhere.example", true, false},
		{"Origin", "http://127.0.0.1:1", true, false},
		{"Origin", "null", true, false},
		{"Sec-Fetch-Site", "cross-site", true, false},
		{"Sec-Fetch-Site", "same-site", true, false},
		{"Host", "LocalHost:7400", true, true},
		{"Host", "[::1]:7400", true, true},
		{"Host", "192.0.2.1", true, true},
		{"Host", "rebound.example:7400", false, false},
		{"Host", "localhost.example", false, false},
		{"Host", "127.0.0.1.example", false, false},
	} {
		page, what := n.with(c.header, c.value), c.header+": "+c.value
		equal(t, "a read's refusal with "+what, page.status("GET", "/v1/locks") == 403, !c.read)
		equal(t, "a write's refusal with "+what, page.status("POST", "/v1/sessions") == 403, !c.write)
		equal(t, "a stream's refusal with "+what, page.status("GET", wire.StreamPath) == 403, !c.write)
	}
	for _, a := range []*answer{n.get("/"), n.get("/v1/locks"), n.post("/<script>", "")} {
		policy := a.header.Get("Content-Security-Policy")
		contains(t, policy, "default-src 'none'", "frame-ancestors 'none'")
		equal(t, "whether the policy is lax", strings.Contains(policy, "unsafe"), false)
		equal(t, "sniffing", a.header.Get("X-Content-Type-Options"), "nosniff")
		equal(t, "CORS", a.header.Get("Access-Control-Allow-Origin"), "")
	}

	// Tokens lift the Host guard, but not the other, and end what was let in without one.
	unnamed := n.stream()
	if err := n.daemon.Reload(tokens); err != nil {
		t.Fatal(err)
	}
	equal(t, "the close code", unnamed.closes(), websocket.StatusPolicyViolation)
	named := n.as("client-secret").with("Host", "locks.example")
	named.post("/v1/sessions", "").is(http.StatusCreated)
	named.with("Origin", "https://elsewhere.example").post("/v1/sessions", "").fails(403, wire.CodeForbidden)
}
