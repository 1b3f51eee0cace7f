package client

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/sleep"
)

const (
	// eventSilence is over two of the 15 s that a node lets pass between comments.
	eventSilence  = 35 * time.Second
	maxEventBytes = 16 << 20
)

// Event is one entry of the cluster's history. Exactly one of Deadlock, Stuck,
// Inversion and Gap is set.
type Event struct {
	ID        string // to resume after
	Deadlock  *wire.Incident
	Stuck     *wire.Stuck
	Inversion *wire.Inversion
	Gap       bool // some events were too old to be replayed
}

// Events yields the events after the one with the given id, or from now on if
// that is empty. Once it has reached a node it resumes on any other, through
// outages of any length. It ends with an error: ctx's, or a node's refusal.
func (c *Client) Events(ctx context.Context, after string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := follower{client: c, last: after, yield: yield}
		for pause := newBackOff(25*time.Millisecond, time.Second); ; {
			err := c.nodes.failOver(ctx, func(node int) error { return f.follow(ctx, node) })
			switch {
			case f.stopped:
				return
			case err != nil && (!f.reached || isRefusal(err)):
				yield(Event{}, err)
				return
			case !sleep.For(ctx, pause.NextBackOff()):
				yield(Event{}, ctx.Err())
				return
			}
		}
	}
}

// follower reads server-sent events, and remembers where to resume.
type follower struct {
	client  *Client
	last    string
	yield   func(Event, error) bool
	reached bool
	stopped bool
}

// follow yields one node's events until its stream ends.
func (f *follower) follow(ctx context.Context, node int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.client.life, cancel)()
	r := get("/v1/events", nil)
	if f.last != "" {
		r.header = http.Header{"Last-Event-Id": {f.last}}
	}
	response, err := f.client.nodes.ask(ctx, node, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	f.reached = true
	silence := time.AfterFunc(eventSilence, cancel)
	defer silence.Stop()
	f.read(response.Body, func() { silence.Reset(eventSilence) })
	if !f.stopped {
		f.client.nodes.beginWith(node + 1)
	}
	return nil
}

func (f *follower) read(body io.Reader, heard func()) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	var id, kind, data string
	for !f.stopped && lines.Scan() {
		heard()
		field, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case field == "id":
			id = value
		case field == "event":
			kind = value
		case field == "data":
			data += value + "\n"
		case lines.Text() == "":
			f.dispatch(id, kind, data)
			id, kind, data = "", "", ""
		}
	}
}

func (f *follower) dispatch(id, kind, data string) {
	if id != "" {
		f.last = id
	}
	event := Event{ID: f.last}
	var err error
	switch kind {
	case "deadlock":
		err = json.Unmarshal([]byte(data), &event.Deadlock)
	case "stuck":
		err = json.Unmarshal([]byte(data), &event.Stuck)
	case "inversion":
		err = json.Unmarshal([]byte(data), &event.Inversion)
	case "gap":
		event.Gap = true
	default:
		return
	}
	f.stopped = !f.yield(event, err) || err != nil
}
