package runner

import (
	"maps"
	"testing"
)

func TestARunNamesItsScriptAndTraceAndNoOtherArgument(t *testing.T) {
	for want, command := range map[string][]string{
		"lockd run ./backup":      {"./backup"},
		"lockd run cat labels.go": {"cat", "labels.go", "secret"},
		"lockd run mysql":         {"mysql", "-psecret"},
	} {
		if got := siteOf(command); got != want {
			t.Errorf("the site of %q is %q", command, got)
		}
	}
	t.Setenv("TRACEPARENT", "00-4BF92F3577B34DA6A3CE929D0E0E4736-00f067aa0ba902b7-01\r\n")
	if got := Labels([]string{"/bin/backup"}); !maps.Equal(got, map[string]string{"program": "backup", "trace_id": "4bf92f3577b34da6a3ce929d0e0e4736"}) {
		t.Errorf("the labels are %v", got)
	}
}
