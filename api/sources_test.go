package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func (n node) sources() []wire.Source {
	n.t.Helper()
	return read[struct{ Sources []wire.Source }](n.get("/v1/sources").ok()).Sources
}

func TestSourcesAreListedAndCountEachReportOnce(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	n := nodes[0]
	contains(t, string(n.get("/v1/sources").ok().body), `{"sources":[]}`)
	put := func(body string) uint64 {
		return read[wire.SourceOrders](n.call("PUT", "/v1/sources/db", body).ok()).Serial
	}
	first := put(`{}`)
	waiting := fmt.Sprintf(`{"after":%d,"system":"Ledger 2","cannot_see":["table locks"],"waits":[
		{"id":"w","waiter":"a","blocker":"b"},{"id":"w","waiter":"a","blocker":"c"}]}`, first)
	second := put(waiting)
	for _, other := range nodes {
		s := other.sources()[0]
		equal(t, "the source", fmt.Sprint(s.Name, s.System, s.Waits, s.CannotSee, s.Silent), fmt.Sprint("db", "Ledger 2", 1, []string{"table locks"}, false))
	}

	put(fmt.Sprintf(`{"after":%d}`, second))
	latest := put(waiting)
	equal(t, "the waits after a late copy", n.sources()[0].Waits, 0)
	put(fmt.Sprintf(`{"after":%d,"waits":[{"id":"x","waiter":"a","blocker":"b"}]}`, latest))
	equal(t, "the waits after the next report", n.sources()[0].Waits, 1)

	for _, body := range []string{
		`{"cannot_see":[""` + strings.Repeat(`,""`, wire.MaxBlindSpots) + `]}`,
		`{"cannot_see":["` + strings.Repeat("x", wire.MaxBlindSpotBytes+1) + `"]}`,
		`{"system":"` + strings.Repeat("x", wire.MaxNameBytes+1) + `"}`,
		`{"after":-1}`,
		`{"aliases":[{"alias":"a"}]}`,
		`{"aliases":[{"alias":"1a-5f0c9e2b7d4a8c31","name":"b"}]}`,
	} {
		n.call("PUT", "/v1/sources/db", body).fails(400, wire.CodeInvalid)
	}
}
