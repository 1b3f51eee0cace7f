package dashboard_test

import (
	"errors"
	"testing"
	"time"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
)

func TestOwnersAreShownAndFilteredByAndATeamSeesItsOwn(t *testing.T) {
	t.Parallel()
	operator := api.Token{Name: "on-call", Role: api.Operator, Secret: operatorToken}
	shop := api.Token{Name: "shop", Role: api.Client, Secret: "shop-0123456789abcdef0123456789ab", Keys: []string{"shop/"}}
	shop.Sessions = 10
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.Tokens = []api.Token{operator, shop} })
	team := *c
	team.connect(c.nodes[0], shop.Secret)
	// The operator's two sessions close a cycle with the team's, through a key that it may not see.
	cart := team.holder("cart", client.Exclusive("shop/1"))
	audit, repair := c.holder("audit", client.Exclusive("shop/2")), c.holder("repair", client.Exclusive("payroll"))
	team.ask(cart, client.Exclusive("shop/2"))
	c.ask(audit, client.Exclusive("payroll"))
	incident := c.lost(c.ask(repair, client.Exclusive("shop/1")))

	b.load(c.url, "")
	b.fill("[name=token]", operator.Secret+"\r")
	b.see(".card", "Owners", "shop 1 of 10")
	b.photograph("owners")
	b.visit("sessions")
	b.see("h1", "Sessions")
	b.activate("tbody .owner[href$=shop]")
	b.seeNo("tbody", "audit")
	b.see("tbody", "cart")
	b.visit("locks")
	b.see("main", "payroll", "Any owner")
	b.see("select", "shop")
	b.focus("select")
	b.press("s")
	b.seeNo("tbody", "payroll")
	b.see("tbody", "shop/1")
	b.photograph("owners-locks")
	b.visit("deadlocks?owner=nobody")
	b.see("main", "No session of this owner")

	b.activate(".account + button")
	b.fill("[name=token]", shop.Secret+"\r")
	b.visit("deadlocks/" + incident.ID)
	b.see("main", "keys that start with shop/", "shop/1", "(hidden) another team's")
	b.seeCount("a[href*=hidden]", 0)
	b.photograph("team")
	b.visit("")
	b.see("main", "Latest deadlock", "shop/2")
	b.seeNo("main", "payroll")
	b.seeNo("main", "Not available")
	b.photograph("team-overview")
}

func TestKeysThatLingerSayUntilWhenAndCanBeFreed(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	nightly, err := c.client.NewSession(t.Context(), client.WithName("nightly"), client.WithAtLeast(time.Hour))
	c.must(err)
	_, err = nightly.Lock(t.Context(), "backup")
	c.must(errors.Join(err, nightly.Close(t.Context())))

	b.load(c.url, "locks")
	b.see("tbody", "backup", "lingers until")
	b.activate("tbody a.session")
	b.see(".notice", "Lingering.")
	b.photograph("lingering")
	b.activate(".notice button")
	b.activate("dialog [type=submit]")
	b.see("main", "Its locks were freed.", "This session has ended")
}
