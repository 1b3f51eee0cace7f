package client

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
)

// A request has the call's ID in CallHeader, and its UncertainID in W3C baggage.
// OpenTelemetry carries baggage through services that know nothing of lockd, but
// also into queues and background work, which the caller does not wait for.
const (
	baggageHeader = "Baggage"
	// What every carrier of baggage must pass on. Beyond it, one may drop all.
	maxBaggageBytes   = 8192
	maxBaggageMembers = 64
)

// Transport returns a RoundTripper under which the session in a request's context
// waits for the answer, and for each read of its body. With Handler at the other
// end, lockd finds deadlocks through the call. A victim's call is cancelled.
// A nil base is http.DefaultTransport.
func (c *Client) Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return transport{base}
}

type transport struct{ base http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, call := BeginCall(request.Context(), request.Method+" "+request.URL.Host+request.URL.Path)
	if call == nil && request.Header[CallHeader] == nil {
		return t.base.RoundTrip(request)
	}
	sent := request.WithContext(ctx)
	sent.Header = make(http.Header, len(request.Header)+2)
	maps.Copy(sent.Header, request.Header)
	if call == nil { // copied from a request whose caller does not wait for this one
		delete(sent.Header, CallHeader)
		return t.base.RoundTrip(sent)
	}
	sent.Header[CallHeader] = []string{call.ID()}
	addBaggage(sent.Header, call.UncertainID())

	finish := call.End
	defer func() { finish() }()
	response, err := t.base.RoundTrip(sent)
	if err != nil {
		return response, err
	}
	if response.Request == sent {
		response.Request = request
	}
	// The body of an upgrade is a connection, and must keep its type.
	if response.Body != nil && response.Body != http.NoBody && response.StatusCode != http.StatusSwitchingProtocols {
		response.Body, finish = &body{response.Body, call}, call.Pause
	}
	return response, nil
}

// CloseIdleConnections is for the method of http.Client.
func (t transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// body waits for its call only while it is being read.
type body struct {
	io.ReadCloser
	call *Call
}

func (b *body) Read(p []byte) (int, error) {
	b.call.Resume()
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.call.End()
	} else {
		b.call.Pause()
	}
	return n, err
}

func (b *body) Close() error {
	defer b.call.End()
	return b.ReadCloser.Close()
}

// Handler returns a handler under which next serves the calls that Transport makes.
// Put it inside any middleware that moves to another goroutine, as
// http.TimeoutHandler does. Every request is then a piece of work, to which an adapter
// gives the database connections that its context takes.
func (c *Client) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Serve(r.Context(), c, callIn(r.Header), func(ctx context.Context) {
			served := r.WithContext(ctx)
			defer func() { r.Pattern, r.MultipartForm = served.Pattern, served.MultipartForm }() // for outer middleware, and the server's clean-up
			next.ServeHTTP(w, served)
		})
	})
}

// callIn returns the id that a request serves, or nothing.
func callIn(header http.Header) string {
	if ids := header[CallHeader]; len(ids) == 1 && isCallID(ids[0]) {
		return ids[0]
	}
	members, _ := baggageIn(header)
	for _, member := range members {
		if id, ours := idInBaggage(member); ours && isCallID(id) {
			return id
		}
	}
	return ""
}

// baggageIn returns the members as they are written, unless there is too much.
func baggageIn(header http.Header) (members []string, fits bool) {
	size := 0
	for _, line := range header[baggageHeader] {
		size += len(line) + 1
		if size > maxBaggageBytes+1 {
			return nil, false
		}
		members = append(members, strings.Split(line, ",")...)
	}
	return members, true
}

func idInBaggage(member string) (id string, ours bool) {
	name, value, _ := strings.Cut(member, "=")
	value, _, _ = strings.Cut(value, ";")
	return strings.TrimSpace(value), strings.TrimSpace(name) == CallBaggage
}

// addBaggage puts id in place of any earlier one, if there is room. The result is
// one line, since some readers take only the first.
func addBaggage(header http.Header, id string) {
	members, fits := baggageIn(header)
	var line strings.Builder
	line.Grow(len(CallBaggage) + 1 + len(id))
	kept := 0
	for _, member := range members {
		if _, ours := idInBaggage(member); !ours && strings.TrimSpace(member) != "" {
			line.WriteString(member + ",")
			kept++
		}
	}
	line.WriteString(CallBaggage + "=")
	line.WriteString(id)
	if fits && kept < maxBaggageMembers && line.Len() <= maxBaggageBytes {
		header[baggageHeader] = []string{line.String()}
	}
}
