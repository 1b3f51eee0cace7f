package waitgraph

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestAReportCarriesEachTextOnce(t *testing.T) {
	crowded := func() (r Report) {
		for i := range 1000 {
			party, site := Party{Process: fmt.Sprint("bank\nweb-1\n", i%3)}, fmt.Sprint("ledger/pay.go:", 10+i%7)
			r.Waits = append(r.Waits, Wait{Party: party, Site: site})
			r.Holdings = append(r.Holdings, Holding{party, wire.Hold{Site: site}})
			r.Awaits, r.Parties = append(r.Awaits, Await{Site: site}), append(r.Parties, party)
		}
		return r
	}
	report := crowded()
	report.Abbreviate()
	sent, _ := report.MarshalMsg(nil)
	if sites, processes := strings.Count(string(sent), "pay.go"), strings.Count(string(sent), "web-1"); sites != 7 || processes != 3 {
		t.Errorf("it has %d sites and %d processes, want 7 and 3", sites, processes)
	}
	report.Expand()
	if !reflect.DeepEqual(report, crowded()) {
		t.Error("it does not expand to what it was")
	}
}
