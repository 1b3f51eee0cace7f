package dbwatch

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestReportableWaits(t *testing.T) {
	wait := func(id connID, object string, blockers ...connID) lockWait {
		return lockWait{waiter: id, object: object, inRowQueue: object == "tuple", blockers: blockers, detector: postgresDetector}
	}
	for _, test := range []struct {
		claim string
		waits []lockWait
		want  string
	}{
		{"a chain is kept", []lockWait{wait(1, "a", 2), wait(2, "b", 3)}, "1>[2] 2>[3] "},
		{"a cycle is the server's", []lockWait{wait(1, "a", 2), wait(2, "b", 1), wait(3, "b", 1), wait(4, "c", 5)}, "4>[5] "},
		{"unless it cannot see all of it", []lockWait{wait(1, "a", 2), {waiter: 2, blockers: []connID{1}}}, "1>[2] 2>[1] "},
		{"a row's queue waits for its holder", []lockWait{wait(3, "tuple", 1, 2), wait(2, "tuple", 1), wait(1, "xid", 9)}, "3>[9] 2>[9] 1>[9] "},
		{"a table's queue waits for its holder", []lockWait{wait(1, "table", 9), wait(2, "table", 9, 1)}, "1>[9] 2>[9] "},
		{"a reader waits for the writer ahead", []lockWait{wait(1, "table", 9), wait(2, "table", 1)}, "1>[9] 2>[1] "},
		{"a parallel query is one wait", []lockWait{wait(1, "a", 2, 2), wait(1, "a", 2)}, "1>[2] "},
	} {
		got := ""
		for _, w := range reportableWaits(test.waits) {
			got += fmt.Sprintf("%d>%v ", w.waiter, w.blockers)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.claim, got, test.want)
		}
	}
}

func TestAReportFitsInARequest(t *testing.T) {
	var o observation
	for pid := range connID(20_000) {
		o.waits = append(o.waits, lockWait{waiter: pid + 2, resource: `table "Accounts"`, blockers: []connID{1}})
	}
	r := o.reports("db", false, nil)
	if text, err := json.Marshal(r.ordinary); err != nil || len(text) > 1<<20 || !r.overflow || len(r.ordinary.Waits) < 2500 {
		t.Errorf("%d waits take %d bytes: %v", len(r.ordinary.Waits), len(text), err)
	}
}
