package dashboard_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestASessionIsAbortedOnlyOnceThatIsConfirmed(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	c.holder("export", client.Exclusive("report"))
	waiter := c.holder("reader")
	wait := c.ask(waiter, client.Shared("report"))

	b.load(p.url, "sessions/"+waiter.ID())
	b.see("main", "waiting", "report")
	b.activate("button.danger")
	b.see("dialog", "Abort reader?")
	held := func(key *input.DispatchKeyEventParams) { key.AutoRepeat = new(true) }
	b.press("\r")
	b.press("typed")
	run(b, chromedp.KeyEvent("\r\r", held))
	b.press(kb.Escape)
	b.seeCount("dialog", 0)
	if s, err := c.client.Session(t.Context(), waiter.ID()); err != nil || s.State != wire.Waiting || p.calls("abort") > 0 {
		t.Fatalf("after Enter twice, Enter held down and Escape, the session is %q (%v)", s.State, err)
	}

	b.activate("button.danger")
	b.see("dialog", "Abort reader?")
	b.press("runs too long\r")
	b.see("main", "Aborted.", "runs too long")
	if err := <-wait; !errors.Is(err, client.ErrAborted) {
		t.Fatalf("the wait ended with %v, want an abort", err)
	}
}

func TestAnAbortThatIsSlowOrUnansweredIsToldAsSuch(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	b.load(p.url, "sessions/"+c.holder("export", client.Exclusive("report")).ID())

	p.set("abort", refuse(http.StatusGatewayTimeout, "timeout"))
	b.activate("button.danger")
	b.activate("dialog [type=submit]")
	b.see("dialog", "may or may not have happened", "has not taken effect so far")

	// This time it reaches the node, late, and only the answer is lost.
	delayed := make(chan struct{})
	p.set("abort", func(w http.ResponseWriter, r *http.Request, node http.Handler) {
		select {
		case <-delayed:
			node.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		case <-t.Context().Done():
		}
	})
	b.seeCount(".outage", 0)
	b.activate("dialog [type=submit]")
	b.see("dialog", "cannot be called back")
	b.seeNo("dialog", "Cancel")
	b.activate("dialog [type=button]")
	b.seeCount("dialog", 0)
	b.see("main", "The abort has been sent")
	close(delayed)
	b.see("main", "Aborted.")
	b.seeCount(".notice.warn", 0)
}

func TestAHoldersWaitersAreShownAndThenWhoGotItsLocks(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 3)
	export := c.holder("export", client.Exclusive("report"), client.Exclusive("unwanted"), client.Permits("db", 1, 1))
	c.holder("bystander", client.Exclusive("archive"))
	c.ask(c.holder("restore"), client.Exclusive("archive"))
	b.load(c.url, "sessions/"+export.ID())
	b.see("main", "No session waits for its locks")

	elsewhere := *c
	elsewhere.connect(c.nodes[1], operatorToken)
	wait := elsewhere.ask(elsewhere.holder("first"), client.Exclusive("report"))
	elsewhere.ask(elsewhere.holder("query"), client.Permits("db", 1, 1))
	b.see("main", "Waited for by 2 sessions", "first", "query", "It holds up 2 waiters") // so both have reached every node
	c.ask(c.holder("second"), client.Exclusive("report"))
	b.see("main", "Waited for by 3 sessions", "It holds up 3 waiters")
	b.seeNo("main", "restore")

	b.activate("button.danger")
	b.see("dialog", "holds 3 locks, waited for by 3 sessions")
	b.press("it hangs\r")
	b.see(".notice", "Aborted.", "It still holds 3 locks", "Free its locks now")
	b.photograph("aborted")
	b.activate(".notice button")
	b.see("dialog", "Free the locks of export?", "may still be using them", "waited for by 3 sessions")
	b.photograph("free")
	b.press("its host is dead\r")
	c.must(<-wait)
	b.see(".notice", "it hangs", "An operator then freed its locks: its host is dead")
	b.see(".card", "Who got its locks", "db query", "report first")
	b.seeNo("main", "second")
	b.photograph("freed")
	told := eval[string](b, `fetch("v1/sessions/%s/renew", {method: "POST"}).then(answer => answer.text())`, export.ID())
	if !strings.Contains(told, "it hangs") || !strings.Contains(told, "its host is dead") {
		t.Errorf("its client is told %s", told)
	}
}

func TestAnAbortIsStillToldOfOnceItsSessionHasEnded(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.Node.StuckAfter = 100 * time.Millisecond })
	p := startProxy(c)
	export := c.holder("export", client.Exclusive("report"))
	c.ask(c.holder("reader"), client.Shared("report"))
	b.load(p.url, "sessions/"+export.ID())
	b.see("main", "Long wait.")
	b.activate("button.danger")
	b.see("dialog", "waited for by 1 session")
	b.press("it hangs\r")
	b.see("main", "Aborted.", "It holds up 1 waiter")
	b.seeNo("main", "Long wait.") // which advises an abort

	c.must(export.Close(t.Context()))
	b.see("main", "It was aborted.", "report reader", "This session has ended")

	// A call that fails later does not bring the session back.
	p.set("", refuse(http.StatusBadGateway, "down"))
	before := p.calls(export.ID())
	testenv.Eventually(t, "the page has had a failure and asks again", func() bool { return p.calls(export.ID()) > before+1 })
	b.see("main", "Disconnected.", "This session has ended")
	b.seeNo("main", "still holds")
}

func TestAnIdThatIsNotQuiteRightLeadsToItsSession(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	export := c.holder("export", client.Exclusive("report"))
	id := export.ID()
	slip := func(at int) string {
		return id[:at] + map[bool]string{true: "1", false: "0"}[id[at] == '0'] + id[at+1:]
	}
	b.load(c.url, "")
	for typed, verdict := range map[string]string{
		strings.ToUpper(id[len(id)-6:]): "This is not a whole session id",
		id[:10] + "…":                   "This is not a whole session id",
		id[:5] + id[6:]:                 "This is not a whole session id",
		slip(3):                         "No open session has this id",
		slip(len(id) - 1):               "No open session has this id",
	} {
		b.visit("sessions/" + typed)
		b.until("the page is that of "+typed, `document.querySelector(".below")?.innerText == %q`, typed)
		b.see("main", verdict, "export", "report")
		b.seeNo("main", "holds nothing")
	}
	b.activate("tbody a.session")
	b.see("main", "Holds 1 lock")
	c.must(export.Close(t.Context()))
	b.see("main", "This session has ended")
}
