package dashboard_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
)

// inView is JavaScript for whether an element lies wholly within the window.
const inView = `(e => (box => box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth)(e.getBoundingClientRect()))`

func (b *tab) resize(width, height int64) { run(b, chromedp.EmulateViewport(width, height)) }

func TestTheRootOfALargeTangleIsInView(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	key := func(i int) client.Claim { return client.Exclusive(fmt.Sprint("key/", i)) }
	b.load(c.url, "graph")
	for _, shape := range []struct {
		name    string
		waiters int
		held    int // by the root
		wanted  func(waiter int) int
	}{
		{"chain", 80, 1, func(waiter int) int { return waiter - 1 }},
		{"fan", 30, 30, func(waiter int) int { return waiter - 30 }},
	} {
		var claims []client.Claim
		for i := range shape.held {
			claims = append(claims, key(i))
		}
		sessions := []*client.Session{c.holder("root", claims...)}
		for i := shape.held; i < shape.held+shape.waiters; i++ {
			sessions = append(sessions, c.holder(fmt.Sprint(shape.name, "-", i), key(i)))
			c.ask(sessions[len(sessions)-1], key(shape.wanted(i)))
		}
		b.seeCount(".figure", 2*shape.waiters+1)
		for _, width := range []int64{390, 1280} {
			b.resize(width, 800)
			b.until("the root is in view", `[...document.querySelectorAll(".figure.running")].filter(%s).length == 1`, inView)
			b.until("nothing sticks out", `[...document.querySelectorAll(".figure")].every(e => e.getBoundingClientRect().right <= innerWidth)`)
			b.photograph(fmt.Sprint(shape.name, "-", width))
		}
		for _, s := range sessions {
			c.must(s.Close(t.Context()))
		}
	}
}

func TestLongWaitsLeaveARootInViewOnAPhone(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.Node.StuckAfter = 100 * time.Millisecond })
	for _, key := range []string{"a", "b", "c"} {
		c.holder("export", client.Exclusive(key))
		c.ask(c.holder("reader"), client.Exclusive(key))
	}
	b.resize(390, 844)
	b.load(c.url, "graph")
	b.until("three notices and a root are in view", `document.querySelectorAll(".notice summary").length == 3 &&
		[...document.querySelectorAll(".figure.running")].some(%s)`, inView)
	b.photograph("long-waits")
	b.activate(".notice summary")
	b.see(".notice", "If it has hung")
}

func TestBoxesWithLongNamesDoNotCoverEachOther(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	// Each key parts from the others in four places, all of which its box must show.
	var claims []client.Claim
	for i := range 16 {
		claims = append(claims, client.Exclusive(fmt.Sprintf("tenants/%d/regions/%d/warehouses/%d/shelves/%d/counter", i&1, i&2, i&4, i&8)))
	}
	c.holder("export", claims...)
	for _, claim := range claims {
		c.ask(c.holder("reader"), claim)
	}
	b.load(c.url, "graph")
	b.seeCount(".figure", 2*len(claims)+1)
	for _, width := range []int64{390, 1280} {
		b.resize(width, 800)
		b.until("the boxes are clear of each other", `[...document.querySelectorAll(".figure")].map(e => e.getBoundingClientRect())
			.every((a, i, all) => all.slice(0, i).every(b => a.right < b.left || b.right < a.left || a.bottom + 12 < b.top || b.bottom + 12 < a.top))`)
		b.photograph(fmt.Sprint("long-names-", width))
	}
}

func TestACrowdLeadsToItsOwnMembers(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	c.holder("export", client.Exclusive("nightly"), client.Exclusive("hourly"))
	for i := range 39 {
		c.ask(c.holder(fmt.Sprint(i, "-cron")), client.Exclusive([]string{"nightly", "hourly"}[min(i/4, 1)]))
	}
	b.load(c.url, "graph")
	b.see(".tangle", "4 × *-cron", "35 × *-cron")
	b.activate(".figure.crowd[title^='4 ']")
	b.see("main", "Each waits for nightly", "4 sessions", "3-cron")
	b.seeCount("tbody tr", 4)
}

func TestARingOfTwelveIsSeenWhole(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	const size = 12
	fork := func(i int) client.Claim { return client.Exclusive(fmt.Sprint("fork/", i%size)) }
	var ring []*client.Session
	for i := range size {
		ring = append(ring, c.holder(fmt.Sprint("philosopher-", i), fork(i)))
	}
	var youngest <-chan error
	for i, s := range ring {
		youngest = c.ask(s, fork(i+1))
	}
	incident := c.lost(youngest)

	b.resize(1280, 1000)
	b.load(c.url, "deadlocks/"+incident.ID)
	const whole = `[...document.querySelectorAll(".figure:not(.gap)")].filter(%s).length == %d`
	b.until("the whole cycle is in view", whole, inView, 2*size)
	b.photograph("ring")
	b.visit("graph")
	b.until("the chain that is left is in view", whole, inView, 2*size-1)
	b.photograph("ring-graph")
	b.visit("")
	b.activate(".loop button")
	b.seeCount(".figure:not(.gap)", 2*size)
}

func TestAFullPoolLooksFull(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	var workers []*client.Session
	for i := range 10 {
		workers = append(workers, c.holder(fmt.Sprint("worker-", i), client.Permits("db", 20, 2)))
	}
	for _, s := range workers[:9] {
		c.ask(s, client.Permits("db", 20, 3))
	}
	b.load(c.url, "graph")
	b.see(".tangle", "20 of 20 permits held 10 holders", "9 × worker-*", "worker-9", "2 each", "3 each", "2 permits")
	b.photograph("pool-graph")
	b.visit("deadlocks/" + c.lost(c.ask(workers[9], client.Permits("db", 20, 3))).ID)
	b.see(".loop", "20 of 20 permits held 10 holders", "held by 2 permits", "8 more holders of db, with 16 permits")
	b.photograph("pool")
}

func TestDifferentThingsLookDifferent(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	long := func(middle string) string {
		return "tenants/" + strings.Repeat("acme/", 10) + middle + strings.Repeat("/orders", 10)
	}
	incident := c.deadlock("worker", "worker", long("eu-west"), long("us-east"))
	holder := c.holder("worker", client.Exclusive("account/31415926"), client.Exclusive("account/31415927"), client.Exclusive("a  b")).ID()
	// Text that is cut off by its box, or hidden, is still in innerText.
	const clipped = `[...document.querySelectorAll("main :is(bdi, .id):not(.minor *)")].some(e => {
		const text = document.createRange();
		text.selectNodeContents(e);
		return !e.checkVisibility() || text.getBoundingClientRect().right > e.closest("td, .figure, .card, main").getBoundingClientRect().right })`
	b.load(c.url, "")
	eval[string](b, `document.documentElement.dataset.theme = "dark"`)
	for _, width := range []int64{1280, 390} {
		b.resize(width, 800)
		for _, page := range [][]string{
			{"locks", "tbody", "account/31415926", "account/31415927", "eu-w", "us-e", holder[len(holder)-6:]},
			{"deadlocks/" + incident.ID, ".cycle", "eu-w", "us-e"},
			{"deadlocks", ".cycle-line", "eu-w", "us-e", incident.Victim[len(incident.Victim)-6:]},
		} {
			b.visit(page[0])
			b.see(page[1], page[2:]...)
			b.until("no name is cut off", "!"+clipped)
			b.photograph(fmt.Sprint(strings.ReplaceAll(page[0], "/", "-"), "-", width))
		}
	}
	b.visit("locks?key=a%20%20b")
	b.until("the heading keeps both spaces", `document.querySelector("h1").innerText == "a  b"`)
}

// declare repeats a declared wait, as a client must, until it fails.
func (c *cluster) declare(s *client.Session, fields string) {
	body := fmt.Sprintf(`{"session": %q, "call": %q, %s}`, s.ID(), rand.Text(), fields)
	go func() {
		for status := http.StatusNoContent; status == http.StatusNoContent; {
			answer, err := http.Post(c.url+"/v1/await", "application/json", strings.NewReader(body))
			if err != nil {
				return
			}
			status = answer.StatusCode
			answer.Body.Close()
		}
	}()
}

func TestAProgramsPoolIsDrawnWithItsConnectionsAndLeadsToNoKey(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	query, export := c.holder("query"), c.holder("export", client.Exclusive("report"))
	c.declare(query, `"kind": "checkout", "pool": "p"`)
	c.declare(export, `"kind": "pool", "pool": "p", "limit": 1, "what": "db/orders"`)
	b.load(c.url, "graph")
	b.see(".tangle", "db/orders 1 of 1 connection held", "query", "export")
	b.seeCount(".figure.thing[href]", 0)
	b.photograph("connections-graph")

	c.ask(query, client.Exclusive("report"))
	b.visit("deadlocks")
	b.activate(".cycle-line")
	b.see(".cycle", "db/orders 1 of 1 connection held")
	b.seeCount(".figure.thing[href]", 1)
	b.photograph("connections")
}
