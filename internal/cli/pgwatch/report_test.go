package pgwatch

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestABadDSNIsRefusedWithoutItsPassword(t *testing.T) {
	for _, dsn := range []string{
		"postgres://app:123/secret@db/shop",
		"postgres://app:123#secret@db/shop",
		"postgres://app:secret%zz@db/shop",
		"postgres://app:secret@db/shop?sslmode=maybe",
		"host=db password='secret",
		"password = secret port=x",
		"secret",
	} {
		if _, err := ParseDSN(dsn); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", dsn, err)
		}
	}
}

func TestALocalServerGoesByTheMachinesName(t *testing.T) {
	for host, local := range map[string]bool{"db1": false, "localhost": true, "127.0.0.1": true, "/run/postgresql": true} {
		config, err := ParseDSN(" port=5433 host=" + host + "\n")
		if err != nil {
			t.Fatal(err)
		}
		if name, err := DefaultName(config); err != nil || !strings.HasSuffix(name, ":5433") || !local && name != "postgres-db1:5433" || strings.ContainsAny(name, "/") {
			t.Errorf("%s is called %q: %v", host, name, err)
		}
	}
}

func TestReportableWaits(t *testing.T) {
	wait := func(pid int32, object string, blockers ...int32) lockWait {
		return lockWait{PID: pid, Object: object, InRowQueue: object == "tuple", Blockers: blockers}
	}
	for _, test := range []struct {
		claim string
		waits []lockWait
		want  string
	}{
		{"a chain is kept", []lockWait{wait(1, "a", 2), wait(2, "b", 3)}, "1>[2] 2>[3] "},
		{"a cycle is the server's", []lockWait{wait(1, "a", 2), wait(2, "b", 1), wait(3, "b", 1), wait(4, "c", 5)}, "4>[5] "},
		{"a row's queue waits for its holder", []lockWait{wait(3, "tuple", 1, 2), wait(2, "tuple", 1), wait(1, "xid", 9)}, "3>[9] 2>[9] 1>[9] "},
		{"a table's queue waits for its holder", []lockWait{wait(1, "table", 9), wait(2, "table", 9, 1)}, "1>[9] 2>[9] "},
		{"a reader waits for the writer ahead", []lockWait{wait(1, "table", 9), wait(2, "table", 1)}, "1>[9] 2>[1] "},
		{"a parallel query is one wait", []lockWait{wait(1, "a", 2, 2), wait(1, "a", 2)}, "1>[2] "},
	} {
		got := ""
		for _, w := range reportableWaits(test.waits) {
			got += fmt.Sprintf("%d>%v ", w.PID, w.Blockers)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.claim, got, test.want)
		}
	}
}

func TestAReportFitsInARequest(t *testing.T) {
	var o observation
	for pid := range int32(20_000) {
		o.waits = append(o.waits, lockWait{PID: pid + 2, Worker: pid + 2, Resource: `table "Accounts"`, Blockers: []int32{1}})
	}
	r := o.reports("db", false, nil)
	if text, err := json.Marshal(r.ordinary); err != nil || len(text) > 1<<20 || !r.overflow || len(r.ordinary.Waits) < 3000 {
		t.Errorf("%d waits take %d bytes: %v", len(r.ordinary.Waits), len(text), err)
	}
}
