package api_test

import (
	"testing"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/teams"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestAShareIsForTheWholeCluster(t *testing.T) {
	t.Parallel()
	tokensWith := func(share teams.Share) []api.Token {
		return []api.Token{
			{Name: "shop", Role: api.Client, Secret: "old"}, {Name: "shop", Role: api.Client, Secret: "new", Share: share},
			{Name: "bank", Role: api.Client, Secret: "bank"},
		}
	}
	nodes := cluster(t, 3, func(c *daemon.Config) {
		c.Tokens = tokensWith(teams.Share{Sessions: 3, Holds: 4, TTL: 20 * wire.MinTTL})
	})
	shop := []node{nodes[0].as("old"), nodes[1].as("new"), nodes[2].as("new")}
	settle := func() { shop[0].get("/v1/snapshot").ok() } // Its markers travel behind what each node has said.
	full := func(a *answer, field string) {
		t.Helper()
		equal(t, "what is full", a.fails(429, wire.CodeLimit).Field, field)
	}

	a, b, c := shop[0].open().holding("a"), shop[1].open().holding("b"), shop[2].open().holding("c", shared)
	equal(t, "the default ttl", a.info().TTL, 20*wire.MinTTL)
	wait := b.queue(key("a"))
	for _, n := range shop {
		full(n.post("/v1/sessions", ""), "max-sessions")
	}
	full(shop[1].post("/v1/sessions", `{"parent":"`+a.id+`"}`), "max-sessions")
	full(a.acquire(key("d")), "max-holds")
	c.holding("c") // An upgrade adds no hold.
	stream := shop[2].stream()
	tooLong, fits := stream.opening(1, "s"), stream.opening(2, "s")
	tooLong.Open, fits.Open = &wire.SessionSpec{TTL: wire.MaxTTL}, &wire.SessionSpec{TTL: wire.MinTTL}
	equal(t, "the answers on a stream", codes(stream.do(tooLong, fits)), "forbidden limit")
	for _, field := range []string{"ttl", "at_least"} {
		equal(t, "the field", shop[0].post("/v1/sessions", `{"`+field+`":"24h"}`).fails(403, wire.CodeForbidden).Field, field)
	}
	nodes[0].as("bank").open(`"ttl":"24h"`).holding("e")
	contains(t, string(shop[0].get("/metrics").ok().body), `lockd_owner_holds{owner="shop"} 1`, `lockd_owner_refused_total{owner="shop"} 3`)

	a.close().is(204)
	wait.end().ok()
	settle()
	shop[2].open().holding("d")

	for _, n := range nodes {
		if err := n.daemon.Reload(tokensWith(teams.Share{Sessions: 4})); err != nil {
			t.Fatal(err)
		}
	}
	settle()
	fits.Session.Nonce++
	equal(t, "the answer on that stream after a reload", codes(stream.do(fits)), "ok")
	c.holding("f").holding("g")
}

func TestWithNoSettingOneNameCannotLockTheOthersOut(t *testing.T) {
	t.Parallel()
	// fill returns how often take works before it is refused.
	fill := func(t *testing.T, take func(node) int, n node) (taken int) {
		for status := take(n); status != 429; status = take(n) {
			if taken++; status >= 400 || taken > 2000 {
				t.Fatalf("got %d after %d", status, taken)
			}
		}
		return taken
	}
	open := func(n node) int { return n.post("/v1/sessions", "").status }
	wait := func(n node) int {
		s := n.open()
		p := s.ask(key("held"))
		testenv.Eventually(n.t, "it waits or is refused", func() bool { return len(p.done) > 0 || s.info().State == wire.Waiting })
		if len(p.done) > 0 {
			return p.end().status
		}
		return 200
	}
	lasting := func(path string) func(node) int {
		return func(n node) int {
			if path == wire.StreamPath {
				_, status := dial(n.t, n.daemon.URL(), n.header)
				return status
			}
			response, err := n.client.Do(n.request("GET", path, nil))
			if err != nil {
				n.t.Fatal(err)
			}
			n.t.Cleanup(func() { response.Body.Close() })
			return response.StatusCode
		}
	}
	for name, c := range map[string]struct {
		limit    func(*daemon.Config)
		take     func(node) int
		capacity int // for a name that is alone, besides the holder of one key; 0 if it is not exact
	}{
		"sessions": {func(c *daemon.Config) { c.Node.MaxSessions = 25 }, open, 24},
		"holds": {func(c *daemon.Config) { c.Node.MaxHolds = 25 }, func(n node) int {
			s := n.open()
			return s.acquire(key(s.id)).status
		}, 24},
		"memory":        {func(c *daemon.Config) { c.Node.MaxBytes = 64 << 10 }, open, 0},
		"waiters":       {func(c *daemon.Config) { c.Node.MaxWaiters = 6 }, wait, 6},
		"waiting calls": {func(c *daemon.Config) { c.Limits.Waits = 6 }, wait, 6},
		"streams":       {func(c *daemon.Config) { c.Limits.Streams = 6 }, lasting(wire.StreamPath), 6},
		"event readers": {func(c *daemon.Config) { c.Limits.EventReaders = 6 }, lasting("/v1/events"), 6},
		"connections":   {func(c *daemon.Config) { c.Limits = api.Limits{Connections: 24, EventReaders: 100} }, lasting("/v1/events"), 23},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := func(names ...string) node {
				n := cluster(t, 1, c.limit, func(c *daemon.Config) {
					c.Tokens = []api.Token{{Name: "admin", Role: api.Operator, Secret: "admin"}}
					for _, name := range names {
						c.Tokens = append(c.Tokens, api.Token{Name: name, Role: api.Client, Secret: name})
					}
				})[0]
				n.as("hog").open().holding("held")
				return n
			}
			n := start("hog", "meek")
			fill(t, c.take, n.as("hog"))
			for _, other := range []string{"meek", "admin"} {
				if status := c.take(n.as(other)); status >= 400 {
					t.Errorf("%s got %d", other, status)
				}
			}
			if c.capacity > 0 {
				n := start("hog")
				equal(t, "the capacity for one name", fill(t, c.take, n.as("hog")), c.capacity)
			}
		})
	}
}
