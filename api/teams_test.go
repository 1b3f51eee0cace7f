package api_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
	"github.com/lockd/lockd/waitgraph"
)

// Each token's secret is its name.
var teamTokens = []api.Token{
	{Name: "shop", Role: api.Client, Secret: "shop", Keys: []string{"shop/", "common/"}},
	{Name: "bank", Role: api.Client, Secret: "bank", Keys: []string{"bank/", "common/"}},
	{Name: "shop-board", Role: api.Viewer, Secret: "shop-board", Keys: []string{"shop/"}},
	{Name: "shop", Role: api.Operator, Secret: "shop-lead", Keys: []string{"shop/"}},
	{Name: "admin", Role: api.Operator, Secret: "admin"},
}

// The bank's secret is a plain word, so that no pattern masks it.
const secret, secretKey = "merger", "bank/merger"

// bothTeams has the teams do all that lockd can tell of, each by itself and with the other.
// It returns the sessions, and what the shop's own calls were answered.
func bothTeams(shop, bank node) (sessions []session, told []*answer) {
	open := func(n node, fields ...string) session {
		sessions = append(sessions, n.open(append(fields, longLease)...))
		return sessions[len(sessions)-1]
	}
	deadlock := func(winner, victim session, first, second string) *answer {
		winner.holding(first)
		victim.holding(second)
		wait := winner.queue(key(second))
		lost := victim.acquire(key(first), patient).fails(409, wire.CodeDeadlock)
		victim.release(key(second)).ok()
		wait.end().ok()
		winner.release(`"keys":["` + first + `","` + second + `"]`).ok()
		return lost
	}
	deadlock(open(bank), open(bank), secretKey+"/a", secretKey+"/b")
	told = append(told, deadlock(open(shop), open(shop), "shop/a", "shop/b"))

	// A ring that needs two of the bank's sessions, and a key that only they can use.
	first, second := open(bank).holding("common/x"), open(bank).holding(secretKey+"/ring")
	victim := open(shop, `"name":"checkout"`).holding("common/y")
	first.queue(key(secretKey + "/ring"))
	second.queue(key("common/y"))
	told = append(told, victim.acquire(key("common/x"), patient).fails(409, wire.CodeDeadlock), victim.renew())
	told = append(told, shop.post("/v1/sessions", `{"parent":"`+victim.id+`"}`).fails(409, wire.CodeAborted))

	// A holder of both kinds of key, which waits for a call, and keeps both teams waiting.
	slow := open(bank, `"at_least":"10m"`).holding("common/slow").holding(secretKey).holding(secretKey + "/left")
	slow.release(key(secretKey + "/left")).ok()
	slow.begin(func() *answer {
		return slow.post("/v1/await", slow.body([]string{`"call":"c","what":"GET /` + secretKey + `"`, patient}))
	})
	open(bank).queue(`"locks":[{"key":"common/slow"},{"key":"` + secretKey + `"}]`)
	open(shop).queue(key("common/slow"))
	told = append(told, open(shop).acquire(key("common/slow"), try).busy())

	// A deadlock that nobody can break, and a session that an operator has aborted.
	report := fmt.Sprintf(`{"cannot_see":["%[1]s"],"waits":[{"id":"1","waiter":"x","blocker":"y","resource":"%[1]s"},{"id":"2","waiter":"y","blocker":"x","resource":"%[1]s"}]}`, secretKey)
	testenv.Eventually(shop.t, "the bank's source is in a deadlock", func() bool {
		bank.call("PUT", "/v1/sources/"+secret, report).ok()
		return len(bank.deadlocks()) == 3
	})
	aborted := open(bank).holding("common/aborted")
	aborted.via(bank.as("admin")).abort(`{"reason":"it hogs ` + secretKey + `"}`).ok()
	return sessions, told
}

// events returns what the history has, as the node sends it.
func (n node) events() string {
	ctx, cancel := context.WithTimeout(n.ctx, 300*time.Millisecond)
	defer cancel()
	n.ctx = ctx
	response, err := n.client.Do(n.with("Last-Event-ID", "0").request("GET", "/v1/events", nil))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // It ends with the context.
	return string(text)
}

// walk returns every route's answers, for each id that there is.
func (n node) walk(sessions []session) map[string]string {
	ids := []string{"1", "2", "3", "4"}
	queries := []string{"", "?format=dot", "?format=mermaid", "?owner=bank", "?contended", "?prefix=bank/", "?limit=1"}
	for _, s := range sessions {
		ids, queries = append(ids, s.id), append(queries, "?blocker="+s.id)
	}
	answers := map[string]string{}
	testenv.Eventually(n.t, "there are events", func() bool {
		answers["GET /v1/events"] = n.events()
		return answers["GET /v1/events"] != ""
	})
	for _, route := range api.Routes() {
		method, path, _ := strings.Cut(route, " ")
		if answers[route] != "" || path == wire.StreamPath || method != http.MethodGet && n.header.Get("Authorization") == "Bearer admin" {
			continue
		}
		for _, id := range ids {
			if method != http.MethodGet && n.as("admin").get("/v1/sessions/"+id).Owner != "bank" && strings.Contains(path, ":id") {
				continue // so that the shop's own sessions stay as they are
			}
			target := strings.NewReplacer(":id", id, ":name", "other", "*file", "icon.svg").Replace(path)
			for _, query := range queries {
				answers[route] += string(n.call(method, target+query, "").body)
				if target != path || method != http.MethodGet {
					break
				}
			}
			if !strings.Contains(path, ":id") {
				break
			}
		}
	}
	return answers
}

func TestNoRouteShowsAnotherTeamsKey(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2, func(c *daemon.Config) { c.Tokens, c.Node.StuckAfter = teamTokens, 20*time.Millisecond })
	shop, admin := nodes[0].as("shop"), nodes[1].as("admin")
	sessions, told := bothTeams(shop, nodes[1].as("bank"))
	testenv.Eventually(t, "a stuck holder is reported", func() bool { return strings.Contains(shop.events(), "event: stuck") })

	testenv.Eventually(t, "the inversions are found", func() bool {
		text := string(admin.get("/v1/inversions").ok().body)
		return strings.Contains(text, secretKey+"/a") && strings.Contains(text, "shop/a")
	})

	equal(t, "the shop's sessions", len(read[wire.SessionPage](admin.get("/v1/sessions?owner=shop").ok()).Sessions), 5) // before the walks open more

	// The search can fail: without prefixes, these routes all show the key.
	testenv.Eventually(t, "the events show the key", func() bool { return strings.Contains(admin.events(), secret) })
	whole := admin.walk(sessions)
	for _, path := range strings.Fields("locks sessions sessions/:id deadlocks deadlocks/:id patterns stuck graph overview snapshot sources inversions") {
		contains(t, whole["GET /v1/"+path], secret)
	}
	for _, token := range []string{"shop", "shop-board", "shop-lead"} {
		for route, text := range nodes[0].as(token).walk(sessions) {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s shows %s the bank's key: %s", route, token, text[max(0, at-300):at+len(secret)])
			}
		}
	}
	stream := shop.stream()
	for _, s := range sessions {
		id, _ := wire.ParseSessionID(s.id)
		for _, a := range stream.do(wire.Call{Op: wire.OpGet, Session: id}, wire.Call{Op: wire.OpRenew, Session: id}) {
			encoded, _ := a.MarshalMsg(nil)
			told = append(told, &answer{body: encoded})
		}
	}
	for _, a := range told {
		if strings.Contains(string(a.body), secret) {
			t.Errorf("the shop was told %q", a.body)
		}
	}

	// It does see its own part.
	own, crossing := told[0].Deadlock, told[1].Deadlock
	equal(t, "its own deadlock's cure", own.Cure, read[wire.Incident](admin.get("/v1/deadlocks/"+own.ID).ok()).Cure)
	var ring []string
	for _, step := range crossing.Cycle {
		ring = append(ring, step.Owner+" "+step.Key)
	}
	equal(t, "the ring", strings.Join(ring, ", "), "shop common/x, bank (hidden), bank common/y")
	contains(t, told[1].Detail, "checkout", "common/x", "common/y", "bank")
	equal(t, "its deadlocks", len(shop.deadlocks()), 2)
	for _, path := range strings.Fields("locks sessions stuck graph overview snapshot") {
		contains(t, string(shop.get("/v1/"+path).ok().body), "common/slow")
	}
	contains(t, string(shop.get("/v1/inversions").ok().body), "shop/a")
	for _, path := range []string{"/metrics", "/v1/stats"} {
		contains(t, string(admin.get(path).ok().body), `"shop"`, `"bank"`)
		if text := string(shop.get(path).ok().body); !strings.Contains(text, `"shop"`) || strings.Contains(text, `"bank"`) {
			t.Errorf("%s does not show the shop its own figures, and only those", path)
		}
	}

	// And anyone can select by owner.
	equal(t, "the shop's deadlocks", len(read[wire.IncidentPage](admin.get("/v1/deadlocks?owner=shop").ok()).Deadlocks), 2)
	equal(t, "the shop's keys", admin.keys("&owner=shop"), "common/slow common/y")
	equal(t, "the shop's contended keys", admin.keys("&owner=shop&contended"), "common/slow common/y")
	equal(t, "the holder of one", read[wire.LockPage](admin.get("/v1/locks?owner=shop").ok()).Locks[0].Holders[0].Owner, "bank")
	equal(t, "what is stuck of nobody's", string(admin.get("/v1/stuck?owner=nobody").ok().body), `{"stuck":[]}`+"\n")
}

func (n node) oldStream() *stream {
	options := &websocket.DialOptions{HTTPHeader: n.header, Subprotocols: []string{"lockd.v1"}}
	conn, _, err := websocket.Dial(n.ctx, n.daemon.URL()+wire.StreamPath, options) //nolint:bodyclose // Dial closes it.
	testenv.Check(n.t, err)
	n.t.Cleanup(func() { _ = conn.CloseNow() })
	return &stream{t: n.t, conn: conn, ctx: n.ctx}
}

// keys pages through the locks, one at a time.
func (n node) keys(filters string) string {
	var keys []string
	for page := (wire.LockPage{}); len(keys) == 0 || page.Next != ""; {
		page = read[wire.LockPage](n.get("/v1/locks?limit=1&cursor=" + page.Next + filters).ok())
		if len(page.Locks) == 0 {
			break
		}
		keys = append(keys, page.Locks[0].Key)
	}
	return strings.Join(keys, " ")
}

func TestAKeyOutsideThePrefixesIsForbidden(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) { c.Tokens = teamTokens })[0]
	shop, lead := n.as("shop"), n.as("shop-lead")
	theirs := n.as("bank").open().holding("bank/pool", `"limit":1`).holding("common/1")
	n.as("admin").open().holding("a").holding("shop").holding("shop0").holding("z")
	s := shop.open().holding("shop/1").holding("shop/2")
	for _, a := range []*answer{
		s.acquire(key("bank/pool"), `"limit":100`), s.acquire(key("shop")), s.acquire(`"locks":[{"key":"shop/3"},{"key":"bank/3"}]`),
		s.release(key("bank/pool")), shop.post("/v1/acquire", `{"key":"bank/1"}`), shop.get("/v1/locks?key=bank/pool"),
		shop.post("/v1/sessions", `{"parent":"`+theirs.id+`"}`), lead.post("/v1/sessions", `{"parent":"`+theirs.id+`"}`),
		theirs.via(lead).abort(""), theirs.via(lead).close(), theirs.via(lead).get("/v1/sessions/" + theirs.id), lead.post("/v1/cluster/end-grace", ""),
		shop.open(`"parent":"`+s.id+`"`, `"serves":"call"`).acquire(key("bank/1")),
	} {
		a.fails(403, wire.CodeForbidden)
	}
	equal(t, "the keys that the shop sees", shop.keys(""), "common/1 shop/1 shop/2")
	equal(t, "those with a short prefix", shop.keys("&prefix=s"), "shop/1 shop/2")
	equal(t, "those with a long one", shop.keys("&prefix=shop/2"), "shop/2")
	contains(t, string(shop.get("/v1/whoami").ok().body), `"keys":["common/","shop/"]`)
	stream := shop.stream()
	equal(t, "the answers on a stream", codes(stream.do(stream.opening(1, "bank/1"), stream.opening(2, "shop/4"))), "forbidden ok")
	equal(t, "the answers on a stream of lockd.v1", codes(shop.oldStream().do(stream.opening(3, "bank/1"), stream.opening(4, "shop/5"))), "forbidden ok")
	s.via(lead).abort("").ok()

	waiter := shop.open()
	wait := waiter.queue(key("common/1"))
	if err := n.daemon.Reload([]api.Token{{Name: "shop", Role: api.Client, Secret: "shop", Keys: []string{"bank/"}}}); err != nil {
		t.Fatal(err)
	}
	contains(t, wait.end().fails(503, wire.CodeUnavailable).Detail, "token")
	waiter.acquire(key("common/1")).fails(403, wire.CodeForbidden)
	equal(t, "the stream's close code", stream.closes(), websocket.StatusPolicyViolation)
	equal(t, "the keys after a reload", shop.keys(""), "bank/pool")
	equal(t, "the keys of its old session", len(s.info().Locks), 0)
}

func TestASourceCostsOnlySessionsThatItIsEntitledTo(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) {
		c.Tokens = append([]api.Token{{Name: "watcher", Role: api.Client, Secret: "watcher", Victims: []string{"bank"}}}, teamTokens...)
	})[0]
	// The holder of a key is said to wait for a row of the session that waits for the key.
	judge := func(reporter, name string, holder, waiter session) *wire.Incident {
		holder.holding("common/" + name)
		waiter.queue(key("common/" + name))
		before := len(n.as("admin").deadlocks())
		testenv.Eventually(t, "the cycle is judged", func() bool {
			n.as(reporter).call("PUT", "/v1/sources/"+name, `{"can_cancel":true,"waits":[{"id":"1","waiter":"`+holder.id+`","blocker":"`+waiter.id+`"}]}`).ok()
			return len(n.as("admin").deadlocks()) > before
		})
		return n.as("admin").deadlocks()[0]
	}
	bank := n.as("bank")
	holder, waiter := bank.open(), bank.open()
	incident := judge("shop", "forged", holder, waiter)
	equal(t, "the victim of another name's source", incident.Victim, "")
	contains(t, incident.Reason, "victims=bank")
	holder.renew().ok()
	waiter.renew().ok()

	own := n.as("shop").open(`"priority":9`)
	equal(t, "the victim of a cycle through both teams", judge("shop", "mixed", own, bank.open()).Victim, own.id)
	for _, reporter := range []string{"bank", "watcher", "admin"} {
		holder, younger := bank.open(), bank.open()
		equal(t, "the victim of a source of "+reporter, judge(reporter, reporter, holder, younger).Victim, younger.id)
	}
}

func TestASourceCannotHaveAnotherNamesSourceCancelAWait(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) { c.Tokens = teamTokens })[0]
	// Each wait is two letters, for its waiter and its blocker. That is also its id.
	report := func(owner string, canCancel bool, waits ...string) []string {
		var listed []string
		for _, w := range waits {
			listed = append(listed, fmt.Sprintf(`{"id":%q,"waiter":%q,"blocker":%q}`, w, w[:1], w[1:]))
		}
		body := fmt.Sprintf(`{"can_cancel":%t,"waits":[%s]}`, canCancel, strings.Join(listed, ","))
		return read[wire.SourceOrders](n.as(owner).call("PUT", "/v1/sources/"+owner, body).ok()).Cancel
	}
	testenv.Eventually(t, "the cycle is judged", func() bool {
		report("shop", false, "ba")
		equal(t, "the bank's cancelled waits", len(report("bank", true, "ab")), 0)
		return len(n.as("admin").deadlocks()) > 0
	})
	incident := n.as("admin").deadlocks()[0]
	equal(t, "the victim", incident.Victim, "")
	contains(t, incident.Reason, "victims=bank")

	// Nor does one team's word on the same parties keep the other's own deadlock from being broken.
	for _, c := range [][4]string{{"bank", "shop", "xy", "yx"}, {"shop", "bank", "pq", "qp"}} {
		own, other, waits := c[0], c[1], c[2:]
		testenv.Eventually(t, "the "+own+" is told to cancel a wait", func() bool {
			report(other, true, waits...) // It never cancels what it is told to.
			return len(report(own, true, waits...)) > 0
		})
	}
}

func TestATeamSeesAllThatIsItsOwn(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) { c.Tokens, c.Node.StuckAfter = teamTokens, time.Nanosecond })[0]
	shop, bank, admin := n.as("shop"), n.as("bank"), n.as("admin")

	// A viewer has another name than the sessions, whose helpers are still no secret.
	outer, victim := shop.open().holding("shop/a"), shop.open().holding("shop/b")
	wait := shop.open(`"parent":"` + outer.id + `"`).queue(key("shop/b"))
	lost := victim.acquire(key("shop/a"), patient).fails(409, wire.CodeDeadlock)
	testenv.Eventually(t, "the deadlock is listed", func() bool { return len(admin.deadlocks()) > 0 })
	equal(t, "the cure that its viewer sees", n.as("shop-board").deadlocks()[0].Cure, lost.Deadlock.Cure)
	victim.via(admin).abort(`{"force":true,"reason":"it hangs"}`).ok()
	wait.end().ok()
	equal(t, "why its locks were freed", victim.info().FreedBecause, "it hangs")

	// The bank has more stuck holders than a listing has room for, and had them first.
	var waits []string
	for i := range waitgraph.MaxStuck {
		waits = append(waits, fmt.Sprintf(`{"id":"%[1]d","waiter":"w%[1]d","blocker":"h%[1]d","resource":"row %[1]d"}`, i))
	}
	stuck := func(n node, query string) []wire.Stuck {
		bank.call("PUT", "/v1/sources/db", `{"waits":[`+strings.Join(waits, ",")+`]}`).ok()
		return read[struct {
			Stuck []wire.Stuck `json:"stuck"`
		}](n.get("/v1/stuck" + query).ok()).Stuck
	}
	testenv.Eventually(t, "the bank sees what its source reports", func() bool { return len(stuck(bank, "")) == waitgraph.MaxStuck })
	contains(t, stuck(bank, "")[0].Key, "row ")
	shop.open().holding("shop/slow")
	shop.open().queue(key("shop/slow"))
	testenv.Eventually(t, "the shop sees its stuck holder", func() bool { return len(stuck(shop, "")) == 1 })
	equal(t, "the stuck holders of one owner", len(stuck(admin, "?owner=shop")), 1)
}
