package api

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
)

const (
	keepAliveInterval = 15 * time.Second
	eventsPerWrite    = 32
	// catchUpTime is how long a node that can grant may take to learn of an
	// event that another node has already sent.
	catchUpTime = 2 * time.Second
)

// gap tells a reader that it has missed events.
type gap struct {
	After  string `json:"after"`
	Detail string `json:"detail"`
}

// eventReader follows the history for one client. It pulls at the client's own
// pace, so a slow client holds back nothing, and at worst meets a gap.
type eventReader struct {
	*Server
	request request
	after   uint64 // the last event that the client has
	unsent  bytes.Buffer
}

func (s *Server) followEvents(r request) *wire.Problem {
	resume := word(r.GetHeader("Last-Event-ID"))
	after, err := strconv.ParseUint(resume, 10, 64)
	if resume != "" && err != nil {
		return wire.Invalid("Last-Event-ID", "%.40q is not an event's id: send the last id received, or 0 for all that are kept", resume)
	}
	if problem := s.eventReaders.take(r.caller); problem != nil {
		return problem
	}
	defer s.eventReaders.release(r.caller)
	ctx, cancel := r.caller.whileValid(r.context())
	defer cancel()

	reader := &eventReader{Server: s, request: r, after: after}
	reader.unsent.WriteString(": lockd events\n")
	if resume == "" {
		// An id with no data is no event, but it gives the client a place to
		// resume from if it is cut off before the first.
		reader.after = s.newestEvent(ctx)
		fmt.Fprintf(&reader.unsent, "id: %d\n", reader.after)
	}
	reader.unsent.WriteByte('\n')
	r.Header("Content-Type", "text/event-stream")
	r.Header("X-Accel-Buffering", "no") // or nginx holds events back
	reader.follow(ctx)
	return nil
}

func (s *Server) newestEvent(ctx context.Context) uint64 {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	s.backend.SyncHistory(ctx)
	return s.history.LastID()
}

func (e *eventReader) follow(ctx context.Context) {
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	var ahead <-chan time.Time
	start := e.history.LastID()
	if e.after > start {
		ahead = time.After(catchUpTime)
	}
	for ctx.Err() == nil {
		changed := e.history.Changed()
		more := e.collect()
		if e.flush() != nil {
			return
		}
		if more {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-keepAlive.C:
			e.unsent.WriteString(": keep-alive\n\n")
		case <-ahead:
			if e.backend.Ready() != nil {
				ahead = time.After(catchUpTime)
			} else if e.after > e.newestEvent(ctx) {
				// The id is from another cluster. Waiting for it would hide events.
				e.gap("this cluster has sent no event with that id")
				e.after = start
			}
		}
	}
}

// collect encodes the next few events, and reports whether there may be more.
func (e *eventReader) collect() bool {
	events, missed := e.history.Since(e.after, eventsPerWrite)
	if missed && len(events) > 0 {
		e.gap("the history no longer has every event after that id")
	}
	for _, whole := range events {
		e.after = whole.ID
		event, shown := scope.Event(e.request.caller.scope, whole)
		if !shown {
			continue
		}
		fmt.Fprintf(&e.unsent, "id: %d\n", event.ID)
		switch {
		case event.Deadlock != nil:
			e.event("deadlock", event.Deadlock)
		case event.Inversion != nil:
			e.event("inversion", event.Inversion)
		default:
			e.event("stuck", event.Stuck)
		}
		if e.unsent.Len() >= chunkBytes {
			return true
		}
	}
	return len(events) == eventsPerWrite
}

func (e *eventReader) gap(detail string) {
	e.event("gap", gap{strconv.FormatUint(e.after, 10), detail})
}

// event writes one event. JSON escapes line ends, so data stays on its line.
func (e *eventReader) event(kind string, data any) {
	fmt.Fprintf(&e.unsent, "event: %s\ndata: ", kind)
	_ = json.MarshalWrite(&e.unsent, data, encoding) // These types always encode.
	e.unsent.WriteString("\n\n")
}

func (e *eventReader) flush() error {
	if e.unsent.Len() == 0 {
		return nil
	}
	// The deadline outlasts the next keep-alive, since HTTP/2 ends a stream whose
	// deadline passes even while nothing is being written.
	e.request.allow(keepAliveInterval + answerTimeout)
	err := e.request.write(e.unsent.Bytes())
	e.unsent = bytes.Buffer{} // An idle reader keeps no memory.
	if err != nil {
		return err
	}
	return http.NewResponseController(e.request.Writer).Flush()
}
