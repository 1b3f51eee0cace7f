package dbwatch

import (
	"strings"
	"testing"
	"time"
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
		if got := parseTag(application, maxApplicationName); got != want {
			t.Errorf("%q gives %+v, want %+v", application, got, want)
		}
	}
}

func FuzzTag(f *testing.F) {
	f.Add("billing (lockd:tx-7)")
	f.Fuzz(func(t *testing.T, application string) {
		id := parseTag(application, maxApplicationName)
		if tag, doubt := id.tag, id.doubt; tag != "" && (doubt != "" || strings.ContainsAny(tag, `?\ `) || !strings.Contains(application, tag)) {
			t.Errorf("%q gives %q and %q", application, tag, doubt)
		}
	})
}

func TestTagsInAVariable(t *testing.T) {
	for value, want := range map[string]identity{
		"tx-7":                   {tag: "tx-7"},
		" lockd:tx-7\n":          {tag: "tx-7"},
		"注文":                     {tag: "注文"},
		"lockd:":                 {},
		" ":                      {},
		"job 1":                  {doubt: doubtUnclear},
		"\xff":                   {doubt: doubtMangled},
		strings.Repeat("x", 300): {doubt: doubtCut},
	} {
		if got := parseVariable(value); got != want {
			t.Errorf("%q gives %+v, want %+v", value, got, want)
		}
	}
}

func TestWhichTagsAreBelieved(t *testing.T) {
	const name, id = "a", "1a-5f0c9e2b7d4a8c31"
	type look = map[connID]connection
	var (
		busy      = connection{statement: 5}
		running   = connection{statement: 5, running: true}
		elsewhere = connection{statement: 4, database: "other"}
		later     = connection{statement: 6, database: "other"}
		idle      = connection{idle: true}
		unused    = connection{idle: true, unused: true}
		untagged  = connection{idle: true, label: "none"}
		twice     = look{1: busy, 2: busy}
		forItself = []lockWait{{waiter: 2, blockers: []connID{1}}}

		believed, unsettled = identity{tag: "its tag"}, identity{}
		lasting, shared     = identity{doubt: doubtLasting}, identity{doubt: doubtShared}
	)
	for claim, test := range map[string]struct {
		tag     string
		looks   []look     // 600 ms apart
		waits   []lockWait // in each
		trusted bool
		want    identity // of connection 1
	}{
		"a transaction's tag":             {name, []look{{1: busy}, {1: untagged}, {1: busy}}, nil, false, believed},
		"a tag that came with a login":    {name, []look{{1: unused}, {1: idle}, {1: busy}}, nil, false, believed},
		"one that outlasts a transaction": {name, []look{{1: idle}, {1: busy}, {1: busy}}, nil, false, lasting},
		"the same, on another connection": {name, []look{{2: idle}, {1: busy}}, nil, false, lasting},
		"the same, once it has gone":      {name, []look{{1: idle}, {1: untagged}, {1: busy}}, nil, false, believed},
		"the same, with no pooler":        {name, []look{{1: idle}, {1: busy}}, nil, true, believed},
		"one that waits twice":            {id, []look{twice}, []lockWait{{waiter: 1}, {waiter: 2}}, false, shared},
		"a parallel query":                {name, []look{{1: busy}}, []lockWait{{waiter: 1}, {waiter: 1}}, false, believed},
		"one query after another":         {name, []look{{1: running, 2: elsewhere}, {1: running, 2: elsewhere}}, nil, false, believed},
		"two queries at once, long ago":   {id, []look{{1: running, 2: later}, {}, {1: busy}}, nil, false, shared},
		"a name twice in a database":      {name, []look{twice, twice, {1: busy}}, nil, false, shared},
		"the same, for a moment":          {name, []look{twice, {1: busy}}, nil, false, believed},
		"a name that waits for itself":    {name, []look{{1: elsewhere, 2: busy}, {1: elsewhere, 2: busy}}, forItself, false, shared},
		"a session that does, at first":   {id, []look{twice, twice}, forItself, false, unsettled},
		"the same, once it stands still":  {id, []look{twice, twice, twice}, forItself, false, believed},
		"the same, while it moves":        {id, []look{twice, {1: {statement: 7}, 2: busy}, twice}, forItself, false, unsettled},
		"the same, if it once got free":   {id, []look{twice, {}, twice, twice, twice}, forItself, false, shared},
		"a commit beside a query":         {id, []look{{1: running, 2: elsewhere}, {1: running}}, nil, false, shared},
		"a commit after a query":          {id, []look{{1: running, 2: elsewhere}, {1: busy}}, nil, false, believed},
		"the same, if a process had it":   {id, []look{{1: unused}, twice, twice, twice}, forItself, false, shared},
	} {
		history := tagHistory{trustConnections: test.trusted, shared: newSharedTags()}
		var got identity
		for i, seen := range test.looks {
			o := observation{connections: look{}, waits: test.waits}
			for id, c := range seen {
				if c != untagged {
					c.claimed.tag = test.tag
				}
				o.connections[id] = c
			}
			got = history.identify(o, time.UnixMilli(int64(i)*600))[1]
		}
		if got.tag == test.tag {
			got = believed
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", claim, got, test.want)
		}
	}
}
