package dashboard_test

import (
	"crypto/rand"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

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
