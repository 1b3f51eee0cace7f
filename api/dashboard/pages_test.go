package dashboard_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestADeadlockAppearsWithoutAReloadAndExplainsItself(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 3)
	p := startProxy(c)
	b.load(p.url, "")
	testenv.Eventually(t, "the page follows the events", p.streaming.Load)
	b.see("main", "Granting locks on 3 nodes", "is the detector", "No deadlocks found so far", "No contention")
	b.see(".tile", "Deadlock victims 0 in the last")

	incident := c.deadlock("transfer", "refund", "account/7", "ledger/7")
	b.see(".figure.victim", "refund")
	b.see(".unseen", "1")
	b.see(".story", "Only this once", "account/*", "ledger/*", "one order")
	b.see(".tile", "Deadlock victims 1 in the last")

	b.activate(".aside a[href^='#/deadlocks/']")
	b.see("h1", "Deadlock "+incident.ID)
	b.see(".cycle", "waits for exclusive account/7 key held by exclusive transfer", "ledger/7")
	b.see(".story", "youngest")
	b.see("td.wide", "took account/7 exclusive took ledger/7 exclusive asked for", "was aborted")

	c.deadlock("transfer", "refund", "account/8", "ledger/8")
	b.see(".story", "2 times")
	b.activate(".story a[href^='#/patterns/']")
	b.see("h1", incident.Pattern)
	b.see("tbody", "account/7", "account/8")

	// The link is permanent, and good on every node.
	b.load(c.nodes[1].URL(), "deadlocks/"+incident.ID)
	b.see(".cycle", "account/7")
	b.activate(".figure.victim")
	b.see("main", "Aborted.", "See the deadlock that it lost")
}

func TestACrowdIsFoldedAndItsBlockerNamed(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.Node.StuckAfter = time.Second })
	b.load(c.url, "")
	b.see("main", "No blockers")
	export := c.holder("export", client.Exclusive("report"))
	for i := range 60 {
		c.ask(c.holder(fmt.Sprint("reader-", i)), client.Shared("report"))
	}
	b.see(".columns", "report 1 holder 60", "export")
	b.see(".notice", "Long wait.", "export")
	b.load(c.url, "")
	b.see(".notice", "Long wait.", "export")

	b.visit("graph")
	b.see(".tangle", "60 × reader-*", "report", "export", "shared")
	b.see(".notice", "Long wait.", "export") // an alert leads here
	// A notice of the second wait may move the whole drawing.
	const where = `{
		const figure = document.querySelector(".figure.running").getBoundingClientRect();
		const drawing = document.querySelector(".tangle").parentElement.getBoundingClientRect();
		JSON.stringify([figure.x - drawing.x, figure.y - drawing.y]);
	}`
	before := eval[string](b, where)
	c.holder("backup", client.Exclusive("archive"))
	c.ask(c.holder("restore"), client.Exclusive("archive"))
	b.seeCount(".tangle", 2)
	if after := eval[string](b, where); after != before {
		t.Errorf("an unrelated wait moved the blocker from %s to %s", before, after)
	}

	b.activate(".figure.thing")
	b.see("main", "1 holder", "60 waiters", "1 to 50 of 60")
	b.activate(".pager button:last-child")
	b.see(".pager", "51 to 60 of 60")

	// The next long wait for the same holder is told with its own key and count.
	b.visit("")
	c.must(export.Unlock(t.Context(), "report"))
	b.seeNo(".notice", "export")
	_, err := export.Lock(t.Context(), "summary")
	c.must(err)
	c.ask(c.holder("late"), client.Shared("summary"))
	b.see(".notice", "holds summary and has kept 1 other waiting")
	b.seeNo(".notice", "60 others")
}

func TestPoolsAndOutsideResourcesAreShownLikeKeys(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	one, two := client.Permits("connections", 2, 1), client.Permits("connections", 2, 2)
	elder, younger := c.holder("import", one), c.holder("sync", one)
	c.ask(elder, two)
	b.load(c.url, "graph")
	b.see(".tangle", "connections 2 of 2 permits held 2 holders", "1 permit")
	b.visit("deadlocks/" + c.lost(c.ask(younger, two)).ID)
	b.see(".cycle", "2 permits connections 2 of 2 permits held 2 holders held by 1 permit")

	billing, audit := c.holder("billing", client.Exclusive("invoice")), c.holder("audit")
	report := func() {
		_, err := c.client.Report(t.Context(), "orders-db", wire.SourceReport{Waits: []wire.SourceWait{
			{ID: "1", Waiter: billing.ID(), Blocker: "backend 41", Resource: "row in orders"},
			{ID: "2", Waiter: "backend 41", Blocker: audit.ID(), Resource: "table customers"},
		}})
		c.must(err)
	}
	b.visit("graph")
	testenv.Eventually(t, "the outside waits are drawn", func() bool {
		report()
		return strings.Contains(b.text(".figure.outside"), "row in orders outside · orders-db")
	})
	wait := c.ask(audit, client.Exclusive("invoice"))
	testenv.Eventually(t, "the deadlock is broken", func() bool { report(); return len(wait) > 0 })
	b.visit("deadlocks/" + c.lost(wait).ID)
	b.see(".cycle", "invoice key", "row in orders outside · orders-db", "backend 41 outside lockd")
	if n := b.count(".figure.outside[href]"); n > 0 {
		t.Errorf("%d figures outside lockd link to a page that cannot exist", n)
	}
}

func TestADeadlockThatCannotBeBrokenIsSaidToLastOnlyWhileItDoes(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	report := func(source string, waits ...wire.SourceWait) {
		_, err := c.client.Report(t.Context(), source, wire.SourceReport{Waits: waits})
		c.must(err)
	}
	seeWhileItLasts := func(selector, text string) {
		t.Helper()
		testenv.Eventually(t, "the page shows "+text, func() bool {
			report("east", wire.SourceWait{ID: "1", Waiter: "a", Blocker: "b", Resource: "orders"})
			report("west", wire.SourceWait{ID: "1", Waiter: "b", Blocker: "a", Resource: "stock"})
			return strings.Contains(b.text(selector), text)
		})
	}
	b.load(c.url, "")
	seeWhileItLasts(".notice", "Deadlock without a victim")
	seeWhileItLasts(".tile", "Waiting now 2 2 of them outside lockd")
	seeWhileItLasts(".aside", "Open deadlock")
	b.activate(".aside a[href^='#/deadlocks/']")
	b.see("main", "could not break this deadlock", "no victim")
	seeWhileItLasts(".notice", "It is still going on")

	report("east")
	b.see(".notice", "It has ended since")
	b.seeNo("main", "lasts")
}

func TestLocksAndSessionsAreSearchedAndPaged(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "locks")
	b.see("main", "No locks are held")
	for i := range 70 {
		c.holder(fmt.Sprintf("Worker-%02d", i), client.Exclusive(fmt.Sprintf("job/%02d", i)))
	}
	b.seeCount("tbody tr", 50)
	b.activate(".pager button:last-child")
	b.seeCount("tbody tr", 20)

	b.press("/")
	b.seeCount(".search input:focus", 1)
	b.fill(".search input", " job/1 ")
	b.seeCount("tbody tr", 10)
	b.see("tbody", "job/10", "job/19")
	b.activate(".choice button:last-child")
	b.see("main", "No matching locks")
	c.ask(c.holder("late"), client.Exclusive("job/12"))
	b.seeCount("tbody tr", 1)

	b.visit("sessions")
	b.see("h1", "Sessions")
	b.fill(".search input", "worker-42")
	b.seeCount("tbody tr", 1)
	run(b, chromedp.Reload())
	b.see("tbody", "Worker-42", "job/42")
	if got := eval[string](b, `document.querySelector(".search input").value`); got != "worker-42" {
		t.Errorf("after a reload the search box has %q", got)
	}
}

func TestLinksToWhatIsGoneSaySo(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "")
	for page, text := range map[string]string{
		"deadlocks/999":               "No such deadlock",
		"patterns/%E0%A4%A":           "No such pattern",
		"sessions/1-0123456789abcdef": "No open session has this id",
		"sessions?state=asleep":       "This link asks for a state that no session can have",
		"locks?key=unheld":            "Nobody holds this key",
		"nowhere":                     "No such page",
	} {
		b.visit(page)
		b.see("main", text)
	}
}

func TestNamesStayTextAndFitAPhone(t *testing.T) {
	t.Parallel()
	const width = 360
	b, c := openTab(t), startCluster(t, 1)
	run(b, chromedp.EmulateViewport(width, 740))
	name := "<marquee>\u202e</marquee>" + strings.Repeat("w", 200)
	key := `"><marquee>&amp;#?%2F/..` + strings.Repeat("k", 900)
	incident := c.deadlock(name, name, "a"+key, "b"+key)

	b.load(c.url, "")
	const shownName, shownKey = `<marquee>\u202e</marquee>`, `"><marquee>&amp;#?%2F/..`
	for _, page := range []struct{ path, heading string }{
		{"", "Granting"},
		{"graph", "Wait-for graph"},
		{"deadlocks", "Deadlocks"},
		{"deadlocks/" + incident.ID, "Deadlock " + incident.ID},
		{"patterns", "Patterns"},
		{"patterns/" + incident.Pattern, incident.Pattern},
		{"inversions", "Inversions"},
		{"locks", "Locks"},
		{"locks?key=" + url.QueryEscape("b"+key), shownKey},
		{"sessions", "Sessions"},
		{"sessions/" + incident.Victim, shownName},
	} {
		b.visit(page.path)
		b.see("h1", page.heading)
		b.see("main", "<marquee>")
		if b.count("marquee") > 0 || strings.Contains(b.text("body"), "\u202e") {
			t.Errorf("%.30s: a name became markup, or turned the text round", page.path)
		}
		if got := eval[int](b, "document.documentElement.scrollWidth"); got > width {
			t.Errorf("%.30s is %d pixels wide on a screen of %d", page.path, got, width)
		}
	}
	b.see("tbody", shownKey)
	b.activate("tbody .resource")
	b.see("main", "1 holder", "1 waiter")
}

// This also shows that a tab would fail its test on such a complaint.
func TestTheBrowserRefusesMarkupAndInlineStyle(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "")
	eval[bool](b, `try { document.body.innerHTML = "<marquee>" } catch {}; document.body.setAttribute("style", "color: red"); true`)
	var heard string
	testenv.Eventually(t, "the browser reports both", func() bool {
		heard += strings.Join(b.takeComplaints(), "\n")
		return strings.Contains(heard, "TrustedHTML") && strings.Contains(heard, "style-src")
	})
}

func TestTheThemeCanBeSwitchedAndIsRemembered(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "")
	background := func() string { return eval[string](b, "getComputedStyle(document.body).backgroundColor") }
	before := background()
	b.activate("button[aria-label^=Switch]")
	run(b, chromedp.Reload())
	if after := background(); after == before {
		t.Errorf("the background is still %s", after)
	}
}
