package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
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
	b.see("main.stale", "Disconnected.", "Other nodes: n2 n3", "export")
	b.load(eval[string](b, `document.querySelector(".notice a").origin`), "")
	b.see("main", "Granting locks on 2 of 3 nodes")

	c.client.Close()
	c.must(c.nodes[2].Close())
	b.see("body", "Not granting", "No view is active.")
}

// proxy serves a node below the path /locks/, and counts the calls through it.
type proxy struct {
	*httptest.Server
	down  atomic.Bool
	calls atomic.Int64
}

func startProxy(c *cluster) *proxy {
	target, err := url.Parse(c.url)
	c.must(err)
	node := httputil.NewSingleHostReverseProxy(target)
	node.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := &proxy{}
	p.Server = httptest.NewServer(http.StripPrefix("/locks", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.calls.Add(1)
		if p.down.Load() {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
			return
		}
		node.ServeHTTP(w, r)
	})))
	c.t.Cleanup(func() {
		p.Config.Close() // which, unlike Close, does not wait for the stream of events
		p.Close()
	})
	return p
}

func TestThePageCatchesUpAfterAnOutageBehindAProxy(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	b.load(p.URL+"/locks", "")
	c.deadlock("transfer", "refund", "account/7", "ledger/7")
	b.see(".cycle", "account/7")

	p.down.Store(true)
	p.CloseClientConnections()
	b.see("main", "Disconnected.", "status 502")
	c.deadlock("transfer", "refund", "account/8", "ledger/8")
	p.down.Store(false)
	b.see("main:not(.stale)", "account/8", "2 times")
}

func TestAHiddenOrPausedPageAsksForNothing(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	b.load(p.URL+"/locks", "locks")
	b.see("body", "Healthy", "No locks are held")

	// A headless tab is always visible, so the test says otherwise in its place.
	setHidden := func(hidden bool) {
		eval[bool](b, `Object.defineProperty(document, "hidden", {value: %t, configurable: true});
			document.dispatchEvent(new Event("visibilitychange"))`, hidden)
	}
	togglePause := func(bool) { b.activate("button[aria-label$='live updates']") }
	for state, set := range map[string]func(bool){"hidden": setHidden, "paused": togglePause} {
		set(true)
		time.Sleep(time.Second) // for calls already on their way
		before := p.calls.Load()
		c.holder("export", client.Exclusive(state))
		time.Sleep(2 * time.Second) // two polls' worth: there is no event to wait for when nothing happens
		if calls := p.calls.Load() - before; calls > 0 || strings.Contains(b.text("tbody"), state) {
			t.Errorf("a %s page made %d calls", state, calls)
		}
		set(false)
		b.see("tbody", state)
	}
}
