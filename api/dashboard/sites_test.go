package dashboard_test

import (
	"testing"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/daemon"
)

func TestPagesNameTheLinesAndLinkToTheTraces(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1, func(cfg *daemon.Config) { cfg.TraceURL = "https://traces.example/t/{trace_id}" })
	elder := c.holder("transfer", client.Exclusive("a"))
	younger, err := c.client.NewSession(t.Context(), longLease, client.WithLabels(map[string]string{"program": "<b>refunds", "trace_id": "4bf9/?"}))
	c.must(err)
	_, err = younger.AcquireAt(t.Context(), "refund.py:20 refund\nmain.py:3", 0, client.Exclusive("b"))
	c.must(err)
	c.ask(elder, client.Exclusive("b"))
	incident := c.lost(c.ask(younger, client.Exclusive("a")))

	b.load(c.url, "deadlocks/"+incident.ID)
	b.see(".code", "<b>refunds on", "refund.py:20 refund", "main.py:3", "api/dashboard/cluster_test.go:")
	b.seeCount(`.code a[href="https://traces.example/t/4bf9%2F%3F"]`, 1)
	b.photograph("sites")
	b.visit("locks?key=b")
	b.see("main", "<b>refunds on", "refund.py:20", "cluster_test.go:")
	b.visit("sessions/" + younger.ID())
	b.see("main", "refund.py:20")
	b.seeCount("a.trace[href]", 1)
}
