package dashboard_test

import (
	"testing"

	"github.com/lockd/lockd/client"
)

func TestAnInversionShowsBothOrdersSideBySideUntilItIsDismissed(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "inversions")
	b.see("main", "No inversions")

	for _, run := range [][3]string{{"transfer", "account/1", "<b>ledger/1"}, {"refund", "<b>ledger/2", "account/2"}} {
		_, err := c.holder(run[0], client.Exclusive(run[1])).Lock(t.Context(), run[2])
		c.must(err)
	}
	b.see(".order:not(.departs)", "Keep this", "account/* then <b>ledger/*", "account/1", "inversions_test.go:", "transfer")
	b.see(".order.departs", "Change this", "<b>ledger/* then account/*", "account/2", "inversions_test.go:", "refund")
	b.see(".cure", "The order to adopt is account/* before <b>ledger/*")
	b.until("the orders are side by side", "new Set([...document.querySelectorAll('.order')].map((order) => order.offsetTop)).size === 1")
	b.photograph("inversion")

	b.activate(".aside a")
	b.see("h1", "Inversion i1")
	b.activate(".inversion .ask")
	b.activate(".inversion .danger")
	b.see("main", "No such inversion")
}
