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
	p := startProxy(c)
	b.load(p.url, "locks")
	b.see("body", "Healthy", "No locks are held")

	// A headless tab is always visible, so the test says otherwise in its place.
	setHidden := func(hidden bool) {
		eval[bool](b, `Object.defineProperty(document, "hidden", {value: %t, configurable: true});
			document.dispatchEvent(new Event("visibilitychange"))`, hidden)
	}
	togglePause := func(bool) { b.activate("button[aria-label$='live updates']") }
	for _, state := range []struct {
		name, unasked string
		set           func(bool)
	}{{"hidden", "", setHidden}, {"paused", "locks", togglePause}} {
		state.set(true)
		time.Sleep(time.Second) // for calls already on their way
		before := p.calls(state.unasked)
		c.holder("export", client.Exclusive(state.name))
		time.Sleep(2 * time.Second) // two polls' worth: there is no event to wait for when nothing happens
		if calls := p.calls(state.unasked) - before; calls > 0 || strings.Contains(b.text("tbody"), state.name) {
			t.Errorf("a %s page made %d calls", state.name, calls)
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

	p.set("locks", hang)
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
	b.see("h1", "Granting locks")
	b.seeCount(".loading", 0)
	p.set("", hang)
	frozen := time.Now()
	b.see(".status", "No answer")
	if took := time.Since(frozen); took > 10*time.Second { // a call is given up after 12
		t.Errorf("a frozen node looked healthy for %v", took)
	}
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
		node.ServeHTTP(w, r)
	})
	b.load(p.url, "locks")
	// The second call is the last that does not depend on how long the others took.
	b.until("two calls in a row are less than 2 s apart", `performance.getEntriesByType("resource")
		.filter(call => call.name.includes("v1/locks")).some((call, i, all) => i > 2 && call.startTime - all[i-1].startTime < 2000)`)
}

func TestAPausedPageKeepsItsStatusAndItsDialogLive(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	export := c.holder("export", client.Exclusive("a"))
	b.load(c.url, "sessions/"+export.ID())
	b.see("main", "Holds 1 lock")
	b.activate("button[aria-label^=Pause]")
	b.see(".age", "as of")
	_, err := export.Lock(t.Context(), "b")
	c.must(err)
	b.activate("button.danger")
	b.see("dialog", "holds 2 locks")
	b.see(".card", "Holds 1 lock")

	c.client.Close()
	c.must(c.nodes[0].Close())
	b.see(".status", "Disconnected")
}
