package dashboard_test

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestSourcesShowWhatTheyCannotSee(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	b.load(c.url, "sources")
	b.see("main", "No sources")
	_, err := c.client.Report(t.Context(), "<b>shop</b>", wire.SourceReport{
		System: "MariaDB 11.4", CanCancel: true, CannotSee: []string{"Tags in <i>@lockd</i>.", "Waits for metadata locks."},
	})
	c.must(err)
	b.see("tbody", "<b>shop</b>", "MariaDB 11.4 · cancels victims", "Tags in <i>@lockd</i>.", "Waits for metadata locks.")
	b.seeCount("tbody time", 1)
	b.photograph("sources")
}
