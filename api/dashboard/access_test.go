package dashboard_test

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestASessionIsAbortedOnlyOnceThatIsConfirmed(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 3)
	export := c.holder("export", client.Exclusive("report"))
	waiter := c.holder("reader")
	wait := c.ask(waiter, client.Shared("report"))

	b.load(c.url, "sessions/"+waiter.ID())
	b.see("main", "waiting", "report")
	b.activate("button.danger")
	b.see("dialog", "Abort reader?")
	b.press(kb.Escape)
	b.seeCount("dialog", 0)
	if s, err := c.client.Session(t.Context(), waiter.ID()); err != nil || s.State != wire.Waiting {
		t.Fatalf("after Escape the session is %q (%v), want it still waiting", s.State, err)
	}

	b.activate("button.danger")
	b.see("dialog", "Abort reader?")
	b.press("runs too long\r")
	b.see("main", "Aborted.", "runs too long")
	if err := <-wait; !errors.Is(err, client.ErrAborted) {
		t.Fatalf("the wait ended with %v, want an abort", err)
	}

	wait = c.ask(c.holder("next"), client.Exclusive("report"))
	b.visit("sessions/" + export.ID())
	b.see("main", "Holds 1 lock")
	b.activate("button.danger")
	b.focus("dialog [name=force]")
	b.press(" ")
	b.see("dialog", "may still be using them")
	b.activate("dialog [type=submit]")
	c.must(<-wait)
}

func TestSignInAndRoles(t *testing.T) {
	t.Parallel()
	operator := api.Token{Name: "on-call", Role: api.Operator, Secret: operatorToken}
	viewer := api.Token{Name: "wall", Role: api.Viewer, Secret: "viewer-0123456789abcdef0123456789"}
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.Tokens = []api.Token{operator, viewer} })
	signIn := func(token string) { b.fill("[name=token]", token+"\r") }

	b.load(c.url, "sessions/"+c.holder("export", client.Exclusive("report")).ID())
	signIn("not-a-token")
	b.see(".notice", "does not know that token")
	signIn(" Bearer " + viewer.Secret + " ")
	b.see("main", "export", "report") // the page that the link named

	run(b, chromedp.Reload())
	b.see("body", "wall viewer", "report")
	if b.count("button.danger") > 0 {
		t.Error("a viewer is offered an abort")
	}
	if kept := eval[string](b, `document.cookie + Object.values(localStorage).join()`); kept != "" {
		t.Errorf("%q outlasts the tab", kept)
	}
	testenv.Eventually(t, "the stream of events has taken the token too", func() bool {
		c.deadlock("transfer", "refund", rand.Text(), rand.Text())
		return b.count(".unseen") > 0
	})

	c.must(c.nodes[0].Reload([]api.Token{operator}))
	b.see(".notice", "no longer accepts your token")
	signIn(operator.Secret)
	b.activate("button.danger")
	b.activate("dialog [type=submit]")
	b.see("main", "Aborted.")

	b.activate(".account + button")
	b.see("h1", "Sign in")
	run(b, chromedp.Reload())
	b.see("h1", "Sign in")
}
