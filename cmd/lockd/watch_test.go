package main

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestAWatchersArgumentsAreCheckedWithoutShowingAPassword(t *testing.T) {
	for want, args := range map[string][]string{
		"in quotes":                        {"watch-postgres", "host=127.0.0.1", "password=secret"},
		"a DSN for each server":            {"watch-mysql"},
		"DSN 2: it is not valid":           {"watch-mysql", "mysql://app@127.0.0.1", "app@db:secret"},
		"once for each of the 2 servers":   {"watch-mysql", "--source=a", "app:secret@tcp(127.0.0.1:1)/", "app:secret@tcp(127.0.0.1:2)/"},
		`two servers are called "mysql-.*`: {"watch-mysql", "app:secret@tcp(127.0.0.1:1)/a", "mysql://app:secret@127.0.0.1:1/b"},
	} {
		printed := invoke(t, exitUsage, args...)
		wantMatch(t, printed, want)
		if strings.Contains(printed, "secret") {
			t.Errorf("it shows the password: %s", printed)
		}
	}
}

func TestSourcesAreListed(t *testing.T) {
	url := daemontest.Start(t, 1)[0].URL()
	wantMatch(t, invoke(t, 0, "sources", "--addr", url), "No source")
	_, err := clientOf(t, url).Report(t.Context(), "shop", wire.SourceReport{System: "MySQL 8.4", CanCancel: true, CannotSee: []string{"Tags\x1b[2J"}})
	testenv.Check(t, err)
	wantMatch(t, invoke(t, 0, "sources", "--addr", url), `(?s)shop +MySQL 8.4 +reporting .* ago +0 +yes.*shop cannot see:\n  - "?Tags\\`)
	wantMatch(t, invoke(t, 0, "sources", "--addr", url, "--json"), `"last_report": "20`)
}
