package dashboard_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/client"
)

func TestALostNodeIsToldOfAndOthersAreOffered(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 3)
	b.load(c.url, "sessions")
	c.holder("export")
	b.see("body", "Healthy", "export")

	c.must(c.nodes[0].Close())
	b.see(".outage", "Disconnected.", "Other nodes: n2 n3")
	b.see(".dated.failed", "export", "as of")
	b.load(eval[string](b, `document.querySelector(".notice a").origin`), "")
	b.see("main", "Granting locks on 2 of 3 nodes")

	c.client.Close()
	c.must(c.nodes[2].Close())
	b.see("body", "Not granting", "No view is active.")
}

func TestThePageCatchesUpAfterAnOutageBehindAProxy(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	b.load(p.url, "")
	c.deadlock("transfer", "refund", "account/7", "ledger/7")
	b.see(".cycle", "account/7")

	p.set("", refuse(http.StatusBadGateway, "<h1>Bad Gateway</h1>"))
	p.CloseClientConnections()
	b.see("main", "Disconnected.", "status 502")
	c.deadlock("transfer", "refund", "account/8", "ledger/8")
	p.mend()
	b.see("main:not(:has(.outage))", "account/8", "2 times")
}

func TestAHiddenPageAsksForNothingAndAPausedOneOnlyForHealth(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "locks")
	b.see("body", "Healthy", "No locks are held")
	// Calls are noted as they begin. One may reach the node any time later.
	eval[any](b, `{ const send = fetch; window.begun = []; window.fetch = (...call) => (begun.push(call[0]), send(...call)); 0 }`)

	// A headless tab is always visible, so the test says otherwise in its place.
	setHidden := func(hidden bool) {
		eval[bool](b, `Object.defineProperty(document, "hidden", {value: %t, configurable: true});
			document.dispatchEvent(new Event("visibilitychange"))`, hidden)
	}
	togglePause := func(bool) { b.activate("button[aria-label$='live updates']") }
	for _, state := range []struct {
		name, unasked string
		set           func(bool)
	}{{"hidden", "v1/", setHidden}, {"paused", "v1/locks", togglePause}} {
		state.set(true)
		eval[int](b, "begun.length = 0")
		c.holder("export", client.Exclusive(state.name))
		time.Sleep(2 * time.Second) // two polls' worth: there is no event to wait for when nothing happens
		if calls := eval[string](b, "begun.join(' ')"); strings.Contains(calls, state.unasked) {
			t.Errorf("a %s page called %s", state.name, calls)
		}
		state.set(false)
		b.see("tbody", state.name)
	}
}

func TestOldDataShowsItsAgeAndItsClocksStop(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	export := c.holder("export", client.Exclusive("report"))
	b.load(p.url, "locks")
	b.see("body", "Healthy", "export")

	p.freeze(c, "locks")
	b.see(".status", "Out of date")
	heldFor := b.text("tbody time")
	c.must(export.Close(t.Context()))
	b.see(".dated.failed .age", "as of", "s ago")
	age := b.text(".age")
	b.until("the age counts on", `document.querySelector(".age").innerText != %q`, age)
	if now := b.text("tbody time"); now != heldFor {
		t.Errorf("the time of a former holder went on from %s to %s", heldFor, now)
	}
	b.photograph("old")

	p.set("locks", refuse(http.StatusServiceUnavailable, `{"detail": "repeat the call after Retry-After"}`))
	b.see(".outage", "Out of date.", "out of touch with its cluster")
	b.seeNo("body", "Retry-After")
	p.mend()
	b.see("body", "Healthy", "No locks are held")

	b.visit("")
	b.see("main", "Granting locks", "No deadlocks found so far", "of 0 sessions", "No blockers") // each poll has an answer
	p.freeze(c, "")
	// Once a call has been given up, the status is "Disconnected".
	b.until("the status tells of the first call that hangs", `(status => (window.gaveUp ||= status.includes("Disconnected"),
		status.includes("No answer") && !gaveUp))(document.querySelector(".status").innerText)`)
	b.until("every card shows its age", `[...document.querySelectorAll(".card")].every(card =>
		card.querySelector(".age") || card.closest(".dated")?.querySelector(":scope > .age"))`)
	b.seeNo("main", "Waiting now")
	b.photograph("frozen")
}

func TestASlowNetworkDoesNotSlowTheRefresh(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	p.set("", func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		time.Sleep(250 * time.Millisecond)
		if strings.HasSuffix(r.URL.Path, "cluster") {
			time.Sleep(time.Second) // for which any other poll would rest 10 s
		}
		node.ServeHTTP(w, r)
	})
	b.load(p.url, "locks")
	// The second call is the last that does not depend on how long the others took.
	for path, within := range map[string]int{"v1/locks": 2000, "v1/cluster": 5000} {
		b.until("two calls in a row to "+path+" are close together", `performance.getEntriesByType("resource")
			.filter(call => call.name.includes(%q)).some((call, i, all) => i > 2 && call.startTime - all[i-1].startTime < %d)`, path, within)
	}
}

func TestAPausedPageKeepsItsStatusAndItsDialogLive(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	export := c.holder("export", client.Exclusive("a"))
	b.load(c.url, "sessions/"+export.ID())
	b.see("main", "Holds 1 lock")
	b.activate("button[aria-label^=Pause]")
	b.see(".dated:has(> .card > .facts) > .age", "as of")
	_, err := export.Lock(t.Context(), "b")
	c.must(err)
	b.activate("button.danger")
	b.see("dialog", "holds 2 locks")
	b.see(".card", "Holds 1 lock")

	c.client.Close()
	c.must(c.nodes[0].Close())
	b.see(".status", "Disconnected")
}
