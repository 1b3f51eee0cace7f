package api

import (
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
)

const someSession = "1-00000000000000aa"

// parse runs a body through all that comes before the backend.
func parse(kind, body string) (*wire.Call, *wire.Problem) {
	var fields interface {
		call() (*wire.Call, *wire.Problem)
	}
	switch kind {
	case "open":
		fields = new(sessionFields)
	case "acquire":
		fields = new(acquireFields)
	case "release":
		fields = new(releaseFields)
	case "await":
		fields = new(awaitFields)
	default:
		var report reportFields
		if problem := decode([]byte(body), &report); problem != nil {
			return nil, problem
		}
		_, problem := report.report()
		return nil, problem
	}
	if problem := decode([]byte(strings.ReplaceAll(body, "$S", `"session":"`+someSession+`"`)), fields); problem != nil {
		return nil, problem
	}
	return fields.call()
}

var badBodies = []struct{ kind, body, field, cause string }{
	{"open", `{"tll":"5s"}`, "tll", "unknown field: the fields here are name, ttl,"},
	{"open", `{"parent":""}`, "parent", "not a session id"},
	{"open", `{"parent":"null"}`, "parent", "not a session id"},
	{"open", `{"serves":"caf\u00e9"}`, "serves", "printable ASCII"},
	{"acquire", `{$S,"key":"a","parent":"` + someSession + `"}`, "parent", "cannot go with session"},
	{"acquire", `{$S,"key":"a","serves":"x"}`, "serves", "cannot go with session"},
	{"await", `{$S}`, "call", "1 to 64 bytes"},
	{"await", `{"call":"x"}`, "session", "missing"},
	{"await", `{$S,"call":"x","wait":"6m"}`, "wait", "out of range"},
	{"await", `{$S,"call":"x","what":"` + strings.Repeat("w", 257) + `"}`, "what", "limit of 256"},
	{"open", `{"TTL":"5s"}`, "TTL", "unknown field"},
	{"open", `{"ttl":"5s","ttl":"6s"}`, "ttl", "given twice"},
	{"open", `{"ttl":30}`, "ttl", "bare number has no unit"},
	{"open", `{"ttl":"30"}`, "ttl", "with a unit"},
	{"open", `{"ttl":true}`, "ttl", "not true"},
	{"open", `{"ttl":{"s":1}}`, "ttl", "not an object"},
	{"open", `{"ttl":0}`, "ttl", "out of range"},
	{"open", `{"ttl":"999ms"}`, "ttl", "out of range"},
	{"open", `{"ttl":"25h"}`, "ttl", "out of range"},
	{"open", `{"priority":"3"}`, "priority", "whole number that fits in 64 bits, not a string"},
	{"open", `{"priority":1.5}`, "priority", "not 1.5"},
	{"open", `{"priority":3.0}`, "priority", "without a point"},
	{"open", `{"started_at":"2030-01-02 15:04:05"}`, "started_at", "RFC 3339"},
	{"open", `{"priority":99999999999999999999}`, "priority", "64 bits"},
	{"open", `{"name":7}`, "name", "must be a string"},
	{"open", `{"labels":{"a":1}}`, "labels.a", "must be a string"},
	{"open", `{"labels":["a"]}`, "labels", "must be an object, not a list"},
	{"open", `{"labels":{"":"a"}}`, "labels", "needs a name"},
	{"open", `{"on_deadlock":"retry"}`, "on_deadlock", `"keep" or "release"`},
	{"open", `{"started_at":"yesterday"}`, "started_at", "RFC 3339"},
	{"open", `{"started_at":1700000000}`, "started_at", "must be a string"},
	{"open", `[]`, "body", "must be an object, not a list"},
	{"open", `{} {}`, "body", "after top-level value"},
	{"open", `{"name":"a"`, "body", "ends too soon"},
	{"open", `{"name":"a",}`, "body", "not valid JSON"},
	{"open", `name=a`, "body", "not valid JSON"},
	{"open", "\xff\xfe{\x00}\x00", "body", "UTF-8"},
	{"open", strings.Repeat("[", 500_000), "body", "must be an object"},
	{"open", `{"labels":` + strings.Repeat(`{"a":`, 100_000), "labels.a.a", "nested too deeply"},

	{"acquire", `{}`, "key", "missing"},
	{"acquire", `{"key":""}`, "key", "empty"},
	{"acquire", `{"key":"` + strings.Repeat("é", 513) + `"}`, "key", "limit of 1024"},
	{"acquire", "{\"key\":\"a\xffb\"}", "key", "invalid UTF-8"},
	{"acquire", `{"key":"a\ud800"}`, "key", "lone surrogate"},
	{"acquire", `{"key":"\udc00b"}`, "key", "lone surrogate"},
	{"acquire", `{"key":"a","mode":"write"}`, "mode", "exclusive or shared"},
	{"acquire", `{"key":"a","mode":2}`, "mode", "must be a string"},
	{"acquire", `{"key":"a","wait":"-1s"}`, "wait", "out of range"},
	{"acquire", `{"key":"a","wait":"6m"}`, "wait", "out of range"},
	{"acquire", `{"key":"a","seq":-1}`, "seq", "from 0 to"},
	{"acquire", `{"key":"a","locks":[{"key":"b"}]}`, "key", "cannot go with locks"},
	{"acquire", `{"mode":"shared","locks":[{"key":"b"}]}`, "mode", "cannot go with locks"},
	{"acquire", `{"locks":[]}`, "locks", "empty"},
	{"acquire", `{"locks":["a"]}`, "locks[0]", "must be an object"},
	{"acquire", `{"locks":[{"key":"a"},{"key":""}]}`, "locks[1].key", "empty"},
	{"acquire", `{"locks":[{"key":"a"},null]}`, "locks[1].key", "missing"},
	{"acquire", `{"locks":[{"key":"a","wait":"1s"}]}`, "locks[0].wait", "the fields here are key, mode, limit, count"},
	{"acquire", `{"locks":[{"key":"a","limit":2},{"key":"a"}]}`, "locks", "named twice"},
	{"acquire", `{"locks":[` + strings.Repeat(`{"key":"a"},`, wire.MaxKeys) + `{"key":"a"}]}`, "locks", "limit of 10000"},
	{"acquire", `{"key":"a","limit":3,"mode":"shared"}`, "limit", "cannot go with mode"},
	{"acquire", `{"key":"a","limit":0}`, "limit", "out of range"},
	{"acquire", `{"key":"a","limit":2,"count":3}`, "count", "out of range"},
	{"acquire", `{"key":"a","limit":2,"count":0}`, "count", "out of range"},
	{"acquire", `{"key":"a","count":1}`, "count", "limit"},
	{"acquire", `{"key":"a","mode":"permit"}`, "limit", "missing"},
	{"acquire", `{$S,"key":"a","ttl":"5s"}`, "ttl", "cannot go with session"},
	{"acquire", `{"session":"","key":"a"}`, "session", "empty"},

	{"release", `{"key":"a"}`, "session", "missing"},
	{"release", `{$S}`, "key", "missing"},
	{"release", `{$S,"key":"a","keys":["b"]}`, "key", "cannot go with keys"},
	{"release", `{$S,"keys":[]}`, "keys", "empty"},
	{"release", `{$S,"keys":"a"}`, "keys", "must be a list"},
	{"release", `{$S,"keys":["a",""]}`, "keys[1]", "empty"},
	{"release", `{$S,"key":"a","keep":"exclusive"}`, "keep", `only "shared"`},
	{"release", `{$S,"key":"a","keep":"shared","count":1}`, "keep", "cannot go with count"},
	{"release", `{$S,"key":"a","fence":0}`, "fence", "no hold has fence 0"},

	{"report", `{"waits":[{"id":"1","waiter":"a"}]}`, "waits[0].blocker", "1 to 256 bytes"},
	{"report", `{"waits":[{"id":1}]}`, "waits[0].id", "must be a string"},
	{"report", `{"waits":[{"id":"1","waiter":"a","blocker":"b"},{"id":"1","waiter":"c","blocker":"b"}]}`, "waits[1].id", "already names"},
	{"report", `{"waits":[` + strings.Repeat(`{},`, wire.MaxSourceWaits) + `{}]}`, "waits", "limit of 10000"},
	{"report", `{"can_cancel":"yes"}`, "can_cancel", "true or false"},
}

func TestBadBodyNamesItsFieldAndCause(t *testing.T) {
	for _, c := range badBodies {
		_, p := parse(c.kind, c.body)
		if p == nil || p.Code != wire.CodeInvalid || p.Field != c.field || !strings.HasPrefix(p.Detail, c.field+": ") || !strings.Contains(p.Detail, c.cause) {
			t.Errorf("%s %.70q: got %v, want %s: ...%s...", c.kind, c.body, p, c.field, c.cause)
		}
	}
}

func TestOverlongListIsRefusedBeforeItIsBuilt(t *testing.T) {
	var labels strings.Builder
	for i := range 50_000 {
		labels.WriteString(`"` + strconv.Itoa(i) + `":"",`)
	}
	for field, body := range map[string]string{
		"locks":  `{"locks":[` + strings.Repeat(`{},`, 300_000) + `{}]}`,
		"labels": `{"labels":{` + labels.String() + `"a":""}}`,
	} {
		var fields acquireFields
		p := decode([]byte(body), &fields)
		if built := len(fields.Locks) + len(fields.Labels); p == nil || p.Field != field || built > 0 {
			t.Errorf("%s: got %v after building %d entries", field, p, built)
		}
	}
	var longest acquireFields
	if p := decode([]byte(`{"locks":[`+strings.Repeat(`{},`, wire.MaxKeys-1)+`{}]}`), &longest); p != nil {
		t.Errorf("the longest list that is allowed: %v", p)
	}
}

func TestBodiesAsPeopleWriteThemMeanTheSame(t *testing.T) {
	for clean, variants := range map[string][]string{
		`{"key":"é","mode":"shared","wait":"0s"}`: {
			"\ufeff{\r\n\t\"key\": \"é\",\r\n\t\"mode\": \"SHARED\",\r\n\t\"wait\": 0\r\n}\r\n",
			`{"key":"\u00e9","mode":" Shared ","wait":"0","session":null,"locks":null,"seq":null,"labels":null}`,
			`{"locks":[{"key":"é","mode":"shared"},{"key":"é","mode":"shared"}],"wait":0.0}`,
		},
		`{"key":"a"}`: {
			`{"key":"a","mode":"exclusive","wait":"25 S","ttl":"0.5m","on_deadlock":"KEEP"}`,
			`{"key":"a","mode":null,"wait":null,"ttl":null,"limit":null,"count":null,"started_at":null}`,
			`{"locks":[{"key":"a","mode":"shared"},{"key":"a"}]}`,
		},
		`{"key":"a","started_at":"2030-01-02T15:04:05.5Z"}`: {
			`{"key":"a","started_at":"2030-01-02 16:04:05.500000+01:00"}`,
			`{"key":"a","started_at":"2030-01-02t10:04:05.5-0500"}`,
		},
		`{"key":"a","limit":3}`:          {`{"key":"a","limit":3,"count":1,"mode":"permit"}`},
		`{"key":"a","labels":{"x":"1"}}`: {`{"key":"a","labels":{"x":"1","y":null}}`},
		`{$S,"key":"a"}`:                 {`{$S,"key":"a","name":null,"ttl":null}`},
	} {
		want, problem := parse("acquire", clean)
		if problem != nil {
			t.Fatal(problem)
		}
		for _, variant := range variants {
			if got, problem := parse("acquire", variant); problem != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %+v, %v; want %+v", variant, got, problem, want)
			}
		}
	}
}

func TestEmptyBodyOpensWithTheDefaults(t *testing.T) {
	for _, body := range []string{"", " \r\n", "{}", "null", "\ufeff"} {
		call, problem := parse("open", body)
		if problem != nil || !reflect.DeepEqual(call.Open, &wire.SessionSpec{TTL: wire.Duration(30 * time.Second)}) {
			t.Errorf("%q: got %+v, %v", body, call, problem)
		}
	}
}

func FuzzBody(f *testing.F) {
	for _, c := range badBodies {
		if len(c.body) < 200 {
			f.Add(c.body)
		}
	}
	f.Add(`{"locks":[{"key":"a","limit":3,"count":2}],"wait":"1s","labels":{"a":"b"},"started_at":"2030-01-01T00:00:00Z"}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, kind := range []string{"open", "acquire", "release", "report"} {
			switch call, p := parse(kind, body); {
			case p == nil && call != nil && call.Validate() != nil:
				t.Errorf("%s let an invalid call through: %+v", kind, call)
			case p == nil, p.Code == wire.CodeSessionGone:
			case p.Code != wire.CodeInvalid || p.Field == "" || len(p.Detail) > 1500 || !utf8.ValidString(p.Detail):
				t.Errorf("%s: unclear refusal %+v", kind, p)
			}
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("key=a&limit=5&contended&cursor=YWZ0ZXI6YQ")
	f.Add("label=a%3Db&label=c&state=Waiting;")
	f.Fuzz(func(t *testing.T, raw string) {
		for _, route := range routes() {
			if query, problem := parseQuery(raw, route.query); problem == nil {
				checkQuery(t, query)
			}
		}
	})
}

func checkQuery(t *testing.T, values url.Values) {
	if q, p := lockQuery(values); p == nil && (q.Limit < 1 || q.Limit > wire.MaxPageSize || !utf8.ValidString(q.Key+q.Prefix+q.After)) {
		t.Errorf("let through %+v", q)
	}
	if q, p := sessionQuery(values); p == nil && (q.Limit < 1 || q.Limit > wire.MaxPageSize) {
		t.Errorf("let through %+v", q)
	}
}
