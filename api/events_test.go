package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

type event struct{ id, kind, data string }

// feed is an open /v1/events.
type feed struct {
	t     *testing.T
	lines *bufio.Scanner
}

func openFeed(t *testing.T, request *http.Request) feed {
	t.Helper()
	response, err := (&http.Client{Timeout: testenv.Patience}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	equal(t, "the type", response.Header.Get("Content-Type"), "text/event-stream")
	return feed{t, bufio.NewScanner(response.Body)}
}

func (n node) follow() feed { return openFeed(n.t, n.request("GET", "/v1/events", nil)) }

// block reads up to the next blank line.
func (f feed) block() (e event, ok bool) {
	for f.lines.Scan() {
		switch name, value, _ := strings.Cut(f.lines.Text(), ": "); {
		case f.lines.Text() == "":
			return e, true
		case name == "id":
			e.id = value
		case name == "event":
			e.kind = value
		case name == "data":
			e.data = value
		}
	}
	return e, false
}

func (f feed) next() event {
	f.t.Helper()
	for {
		e, ok := f.block()
		if !ok {
			f.t.Fatalf("the events ended: %v", f.lines.Err())
		}
		if e.data != "" {
			return e
		}
	}
}

// ends fails the test unless the node ends the feed.
func (f feed) ends() {
	f.t.Helper()
	for f.lines.Scan() {
	}
	if err := f.lines.Err(); err != nil {
		f.t.Fatalf("the events did not end cleanly: %v", err)
	}
}

func (f feed) incident() (id string) {
	f.t.Helper()
	var incident wire.Incident
	e := f.next()
	for e.kind == "inversion" { // the orders that lead to a deadlock are one
		e = f.next()
	}
	if e.kind != "deadlock" || json.Unmarshal([]byte(e.data), &incident) != nil {
		f.t.Fatalf("got %+v, want a deadlock", e)
	}
	return incident.ID
}

func TestEventsResumeOnAnyNode(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)
	first := deadlock(t, nodes, "first\n\ndata: ")
	live := nodes[1].follow()
	place, _ := nodes[2].follow().block()
	second, third := deadlock(t, nodes, "second"), deadlock(t, nodes, "third")

	for _, f := range []feed{live, nodes[0].with("Last-Event-ID", place.id).follow()} {
		equal(t, "the incidents", f.incident()+" "+f.incident(), second.ID+" "+third.ID)
	}
	equal(t, "the oldest incident", nodes[2].with("Last-Event-ID", "0").follow().incident(), first.ID)
	nodes[0].with("Last-Event-ID", "abc").get("/v1/events").fails(400, wire.CodeInvalid)

	foreign := nodes[0].with("Last-Event-ID", "999").follow()
	fourth := deadlock(t, nodes, "fourth")
	equal(t, "the first event after another cluster's id", foreign.next().kind, "gap")
	equal(t, "the next", foreign.incident(), fourth.ID)
}

func TestStuckHolderIsAnEvent(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3, func(c *daemon.Config) { c.Node.StuckAfter = 50 * time.Millisecond })
	f := nodes[2].follow()
	holder := nodes[0].open().holding("slow")
	nodes[1].open().queue(key("slow"))
	e := f.next()
	equal(t, "the event", e.kind, "stuck")
	contains(t, e.data, `"session":"`+holder.id+`"`, `"key":"slow"`)
}

func TestSlowReaderMeetsAGapAndHoldsNothingBack(t *testing.T) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	backend, err := server.Start(server.Config{DataDir: t.TempDir(), Cluster: "127.0.0.1:0", Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	log := history.New()
	front, _ := api.New(api.Config{Backend: backend, History: log, Logger: quiet})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = front.Serve(listener) }()
	defer front.Close()

	request, _ := http.NewRequest("GET", "http://"+listener.Addr().String()+"/v1/events", nil)
	f := openFeed(t, request)
	const total = 3 * history.MaxEvents // far more than a socket buffers
	summary := strings.Repeat("s", 1000)
	for range total {
		log.Append(wire.Event{Stuck: &wire.Stuck{Summary: summary}})
	}

	gaps, last := 0, 0
	for missed := false; last < total; {
		e := f.next()
		if e.kind == "gap" {
			gaps, missed = gaps+1, true
			continue
		}
		var id int
		if _, err := fmt.Sscan(e.id, &id); err != nil || id <= last || (id > last+1) != missed {
			t.Fatalf("event %q followed %d, with a gap between: %v", e.id, last, missed)
		}
		last, missed = id, false
	}
	equal(t, "whether there was a gap", gaps > 0, true)
}
