package api_test

import (
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
)

func TestAtLeastAndAtMostOverREST(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, secured, func(c *daemon.Config) { c.Node.StuckAfter = time.Nanosecond })[0]
	shop, admin := n.as("client-secret"), n.as("operator-secret")
	for body, field := range map[string]string{
		`{"at_least":"25h"}`: "at_least", `{"at_least":"-1s"}`: "at_least", `{"at_least":60}`: "at_least",
		`{"at_most":"1ms"}`: "at_most", `{"at_least":"1h","at_most":"1m"}`: "at_most",
	} {
		equal(t, "the bad field of "+body, shop.post("/v1/sessions", body).fails(400, wire.CodeInvalid).Field, field)
	}

	s := shop.open(`"ttl":"3h"`, `"at_least":"1h"`, `"at_most":"2h"`).holding("a").holding("b")
	if info := read[wire.Session](s.renew().ok()); info.ValidForMS > 2*3600_000 || info.AtMost.String() != "2h0m0s" {
		t.Errorf("a renewal gave %+v", info)
	}
	s.release(key("a")).ok()
	equal(t, "the session's own keys", s.info().LockCount, 1)
	s.close().is(204)
	s.renew().gone()

	page := read[wire.SessionPage](shop.get("/v1/sessions?state=lingering").ok())
	if len(page.Sessions) != 1 || page.Sessions[0].LeftBy != s.id || page.Sessions[0].LockCount != 2 {
		t.Fatalf("the lingering sessions are %+v", page.Sessions)
	}
	left := session{shop, page.Sessions[0].ID}
	for _, a := range []*answer{left.close(), left.renew(), left.release(key("a")), left.acquire(key("c"))} {
		a.fails(403, wire.CodeForbidden)
	}
	next := shop.open()
	contains(t, next.acquire(key("a"), try).busy().Detail, "at_least")
	wait := next.queue(key("a"))
	equal(t, "what is stuck", string(shop.get("/v1/stuck").ok().body), `{"stuck":[]}`+"\n")
	s.via(admin).abort(`{"force":true}`).ok()
	wait.end().ok()
	next.holding("b", try)
}
