package pgwatch

import (
	"strings"
	"testing"
)

func TestTags(t *testing.T) {
	const session = "1a-5f0c9e2b7d4a8c31"
	x := func(n int) string { return strings.Repeat("x", n) }
	for application, want := range map[string]identity{
		"lockd:" + session:               {tag: session},
		"lockd: " + session + ";host=a":  {tag: session},
		"billing LOCKD:tx-7 - 10.0.0.7":  {tag: "tx-7"},
		"caf?? (lockd:tx-7), and others": {tag: "tx-7"},
		"lockd:":                         {},
		"blockd:tx-7":                    {},
		"lockd watch-postgres":           {},
		"lockd:" + x(53):                 {tag: x(53)},
		"lockd:" + x(54):                 {doubt: doubtCut},
		x(36) + " lockd:" + session:      {tag: session},
		x(37) + " lockd:" + session:      {doubt: doubtCut},
		"lockd:caf??":                    {doubt: doubtMangled},
		`lockd:caf\xc3\xa9`:              {doubt: doubtMangled},
		"lockd:" + session + "?":         {doubt: doubtMangled},
		"lockd:o'brien":                  {doubt: doubtUnclear},
		"lockd:job[a,1]":                 {doubt: doubtUnclear},
		"lockd: - 10.0.0.7:5432":         {doubt: doubtUnclear}, // an unset variable, and a pooler's suffix
	} {
		if tag, doubt := parseTag(application); (identity{tag, doubt}) != want {
			t.Errorf("%q gives %q and %q, want %+v", application, tag, doubt, want)
		}
	}
}

func FuzzTag(f *testing.F) {
	f.Add("billing (lockd:tx-7)")
	f.Fuzz(func(t *testing.T, application string) {
		tag, doubt := parseTag(application)
		if tag != "" && (doubt != "" || strings.ContainsAny(tag, `?\ `) || !strings.Contains(application, tag)) {
			t.Errorf("%q gives %q and %q", application, tag, doubt)
		}
	})
}

func TestWhichTagsAreBelieved(t *testing.T) {
	const name = "lockd:a"
	var (
		busy     = connection{Application: name}
		idle     = connection{Application: name, Idle: true}
		unused   = connection{Application: name, Idle: true, Unused: true}
		untagged = connection{Idle: true}
	)
	type look = map[int32]connection
	for claim, test := range map[string]struct {
		looks   []look
		waits   []lockWait // in the last look
		trusted bool
		want    doubt // of connection 1
	}{
		"a transaction's tag":             {looks: []look{{1: busy}, {1: untagged}, {1: busy}}},
		"a tag that came with a login":    {looks: []look{{1: unused}, {1: idle}, {1: busy}}},
		"one that outlasts a transaction": {looks: []look{{1: idle}, {1: busy}, {1: busy}}, want: doubtLasting},
		"the same, on another connection": {looks: []look{{2: idle}, {1: busy}}, want: doubtLasting},
		"the same, once it has gone":      {looks: []look{{1: idle}, {1: untagged}, {1: busy}}},
		"the same, with no pooler":        {looks: []look{{1: idle}, {1: busy}}, trusted: true},
		"one that waits twice":            {looks: []look{{1: busy, 2: busy}}, waits: []lockWait{{PID: 1}, {PID: 2}}, want: doubtShared},
		"one that waits for itself":       {looks: []look{{1: busy, 2: busy}}, waits: []lockWait{{PID: 2, Blockers: []int32{1}}}, want: doubtShared},
		"a parallel query":                {looks: []look{{1: busy}}, waits: []lockWait{{PID: 1, Worker: 1}, {PID: 1, Worker: 2}}},
	} {
		history := tagHistory{trustConnections: test.trusted}
		var got identity
		for _, connections := range test.looks {
			got = history.identify(observation{connections, test.waits})[1]
		}
		if got.doubt != test.want || (got.tag == "a") != (test.want == "") {
			t.Errorf("%s: got %+v, want the doubt %q", claim, got, test.want)
		}
	}
}
