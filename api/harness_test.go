package api_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/daemon/daemontest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// node is a REST client of one node. Every answer that it gets is also checked
// against the OpenAPI document.
type node struct {
	t      *testing.T
	daemon *daemon.Daemon
	client *http.Client
	header http.Header
	ctx    context.Context
}

func cluster(t *testing.T, n int, tweak ...func(*daemon.Config)) []node {
	t.Helper()
	var nodes []node
	for _, d := range daemontest.Start(t, n, tweak...) {
		nodes = append(nodes, connect(t, d))
	}
	return nodes
}

func connect(t *testing.T, d *daemon.Daemon) node {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(client.CloseIdleConnections)
	return node{t, d, client, http.Header{}, t.Context()}
}

// story runs a subtest on nodes that it shares with others, which use other keys.
func story(t *testing.T, nodes []node, name string, tell func(t *testing.T, n1, n2, n3 node)) {
	t.Run(name, func(t *testing.T) {
		tell(t, connect(t, nodes[0].daemon), connect(t, nodes[1].daemon), connect(t, nodes[2].daemon))
	})
}

func (n node) with(name, value string) node {
	n.header = n.header.Clone()
	n.header.Set(name, value)
	return n
}

func (n node) as(secret string) node { return n.with("Authorization", "Bearer "+secret) }

// fragile returns a client whose calls are cut off by hangUp.
func (n node) fragile() (_ node, hangUp func()) {
	n.ctx, hangUp = context.WithCancel(n.ctx)
	return n, hangUp
}

// answer has the fields of a grant, a release and a problem.
type answer struct {
	t      *testing.T
	err    error
	status int
	header http.Header
	body   []byte

	Code       wire.Code
	Detail     string
	Field      string
	Deadlock   *wire.Incident
	Session    string
	Owner      string
	Fence      wire.Fence
	Locks      []wire.Hold
	Released   []string
	Cancel     []string
	TTL        wire.Duration
	Waited     wire.Duration
	ValidForMS int64 `json:"valid_for_ms"`
}

func (n node) request(method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequestWithContext(n.ctx, method, n.daemon.URL()+path, body)
	if err != nil {
		panic(err)
	}
	request.Header, request.Host = n.header.Clone(), n.header.Get("Host")
	return request
}

func (n node) send(request *http.Request) *answer {
	a := &answer{t: n.t}
	response, err := n.client.Do(request)
	if a.err = err; err != nil {
		return a
	}
	defer response.Body.Close()
	a.status, a.header = response.StatusCode, response.Header
	if a.body, a.err = io.ReadAll(response.Body); a.err == nil {
		_ = json.Unmarshal(a.body, a) // Other documents have other fields.
		a.err = conforms(request, a)
	}
	return a
}

func (n node) call(method, path, body string) *answer {
	return n.send(n.request(method, path, strings.NewReader(body)))
}

func (n node) get(path string) *answer        { return n.call("GET", path, "") }
func (n node) post(path, body string) *answer { return n.call("POST", path, body) }

// command gives an operator's command, and repeats it while it meets an election. A
// repeat may find that the first has already removed what it names.
func (n node) command(method, path string) {
	n.t.Helper()
	repeated := false
	testenv.Eventually(n.t, "the leader takes "+path, func() bool {
		switch a := n.call(method, path, ""); {
		case a.status == http.StatusServiceUnavailable:
			repeated = true
			return false
		case !repeated || a.status != http.StatusNotFound:
			a.is(http.StatusNoContent)
		}
		return true
	})
}

func (a *answer) String() string { return fmt.Sprintf("%d %.600s %v", a.status, a.body, a.err) }

// is fails the test unless the answer has that status.
func (a *answer) is(status int) *answer {
	a.t.Helper()
	if a.err != nil || a.status != status {
		a.t.Fatalf("got %v, want status %d", a, status)
	}
	return a
}

func (a *answer) ok() *answer {
	a.t.Helper()
	return a.is(http.StatusOK)
}

func (a *answer) fails(status int, code wire.Code) *answer {
	a.t.Helper()
	if a.is(status).Code != code || a.Detail == "" {
		a.t.Fatalf("got %v, want code %s with a detail", a, code)
	}
	return a
}

func (a *answer) busy() *answer {
	a.t.Helper()
	return a.fails(423, wire.CodeBusy)
}

func (a *answer) gone() *answer {
	a.t.Helper()
	return a.fails(410, wire.CodeSessionGone)
}

func read[T any](a *answer) (document T) {
	a.t.Helper()
	if err := json.Unmarshal(a.body, &document); err != nil {
		a.t.Fatalf("%v: %v", a, err)
	}
	return document
}

func (n node) lock(key string) wire.Lock {
	n.t.Helper()
	page := read[wire.LockPage](n.get("/v1/locks?key=" + url.QueryEscape(key)).ok())
	if len(page.Locks) == 0 {
		return wire.Lock{}
	}
	return page.Locks[0]
}

func (n node) deadlocks() []*wire.Incident {
	n.t.Helper()
	return read[wire.IncidentPage](n.get("/v1/deadlocks?limit=10000").ok()).Deadlocks
}

// session makes calls through its node. Fields are JSON without the braces.
type session struct {
	node
	id string
}

func (n node) open(fields ...string) session {
	n.t.Helper()
	return session{n, read[wire.Session](n.post("/v1/sessions", "{"+strings.Join(fields, ",")+"}").is(201)).ID}
}

func (s session) via(n node) session { return session{n, s.id} }

func (s session) body(fields []string) string {
	return "{" + strings.Join(append([]string{`"session":"` + s.id + `"`}, fields...), ",") + "}"
}

func key(name string) string {
	quoted, _ := json.Marshal(name)
	return `"key":` + string(quoted)
}

const shared, try, patient = `"mode":"shared"`, `"wait":"0s"`, `"wait":"2m"`

// longLease outlasts any test, since nothing here renews a session.
const longLease = `"ttl":"10m"`

func (s session) acquire(fields ...string) *answer { return s.post("/v1/acquire", s.body(fields)) }
func (s session) release(fields ...string) *answer { return s.post("/v1/release", s.body(fields)) }
func (s session) renew() *answer                   { return s.post("/v1/sessions/"+s.id+"/renew", "") }
func (s session) abort(body string) *answer        { return s.post("/v1/sessions/"+s.id+"/abort", body) }
func (s session) close() *answer                   { return s.call("DELETE", "/v1/sessions/"+s.id, "") }

func (s session) info() wire.Session {
	s.t.Helper()
	return read[wire.Session](s.get("/v1/sessions/" + s.id).ok())
}

func (s session) holding(name string, fields ...string) session {
	s.t.Helper()
	s.acquire(append(fields, key(name))...).ok()
	return s
}

// pending is a call whose answer may not have come yet.
type pending struct {
	t    *testing.T
	done chan *answer
}

func (n node) begin(call func() *answer) pending {
	p := pending{n.t, make(chan *answer, 1)}
	go func() { p.done <- call() }()
	return p
}

// ask begins an acquire that waits for long.
func (s session) ask(fields ...string) pending {
	return s.begin(func() *answer { return s.acquire(append(fields, patient)...) })
}

// queue asks, and returns once every node knows of the request. The listing
// travels behind it on each channel from the session's home.
func (s session) queue(fields ...string) pending {
	s.t.Helper()
	p := s.ask(fields...)
	testenv.Eventually(s.t, "the session waits", func() bool {
		p.stillWaits()
		return s.info().State == wire.Waiting
	})
	s.get("/v1/snapshot").ok()
	return p
}

func (p pending) end() *answer {
	p.t.Helper()
	select {
	case a := <-p.done:
		return a
	case <-time.After(testenv.Patience):
		p.t.Fatal("the call was never answered")
		return nil
	}
}

func (p pending) stillWaits() {
	p.t.Helper()
	select {
	case a := <-p.done:
		p.t.Fatalf("the call should be waiting, but got %v", a)
	default:
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.600q", part, text)
		}
	}
}
