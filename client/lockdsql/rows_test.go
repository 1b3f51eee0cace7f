package lockdsql

import "testing"

func TestWhichQueriesMayLockRows(t *testing.T) {
	for query, want := range map[string]bool{
		"SELECT * FROM jobs FOR UPDATE":             true,
		"select * from jobs for\n\tno key update":   true,
		"SELECT * FROM jobs LOCK IN SHARE MODE":     true,
		"SELECT format, shares FROM forms ORDER BY": false,
		"for": false,
	} {
		if got := mayLockRows(query); got != want {
			t.Errorf("%q gives %v", query, got)
		}
	}
}
