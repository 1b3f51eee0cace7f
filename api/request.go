package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/lockd/lockd/api/wire"
)

// request is one admitted request. A handler answers it, or returns a problem.
type request struct {
	*gin.Context
	caller *caller
	pin    *pin
	share  *share
	query  url.Values // only parameters that the route has
}

// Header values are shared between answers, and never changed.
var (
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	// pageHeaders go with every GET and every refusal. The answer to an admitted
	// write is never shown as a page or cached, and does without them.
	pageHeaders = http.Header{
		"Cache-Control":                {"no-store"},
		"Content-Security-Policy":      {"default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
		"Cross-Origin-Opener-Policy":   {"same-origin"},
		"Cross-Origin-Resource-Policy": {"same-origin"},
		"Referrer-Policy":              {"no-referrer"},
		"X-Content-Type-Options":       {"nosniff"},
		"X-Frame-Options":              {"DENY"},
	}
)

// encoding writes nil lists as [], which encoding/json cannot, and leaves out
// what encoding/json would for omitempty.
var encoding = json.JoinOptions(jsonv1.OmitEmptyWithLegacySemantics(true), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// maxKeptBuffer is the size above which a buffer is not kept for reuse, so that
// one large message does not pin its memory.
const maxKeptBuffer = 256 << 10

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func recycle(buffer *bytes.Buffer) {
	if buffer.Cap() <= maxKeptBuffer {
		buffer.Reset()
		buffers.Put(buffer)
	}
}

func (r request) context() context.Context { return r.Request.Context() }

// param returns a part of the path, unescaped. Gin would turn a + into a space.
func (r request) param(name string) string {
	text, _ := url.PathUnescape(r.Param(name)) // net/http has refused a path with a bad escape.
	return text
}

// reply answers with a JSON document.
func (r request) reply(status int, document any) *wire.Problem {
	return r.encode(status, jsonType, document)
}

// result answers with document, unless the backend failed to produce it.
func (r request) result(document any, err error) *wire.Problem {
	if err != nil {
		return problemOf(err)
	}
	return r.reply(http.StatusOK, document)
}

func (r request) fail(problem *wire.Problem) {
	switch problem.Code {
	case wire.CodeUnavailable, wire.CodeLimit:
		r.Header("Retry-After", "1")
	case wire.CodeTooLarge:
		r.Header("Connection", "close")
		_ = http.NewResponseController(r.Writer).EnableFullDuplex() // HTTP/2 needs none.
		defer r.discardBody()
	case wire.CodeUnauthorized:
		r.Header("WWW-Authenticate", `Bearer realm="lockd"`)
	}
	_ = r.encode(problem.Status, problemType, problem) // A problem always encodes.
}

// discardBody sends the answer, and then reads on for a while. Many clients look
// for an answer only once they have sent everything, and would see a reset
// connection in place of the reason.
func (r request) discardBody() {
	const patience, mostBytes = 5 * time.Second, 64 << 20
	controller := http.NewResponseController(r.Writer)
	if controller.Flush() == nil && controller.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.CopyN(io.Discard, r.Request.Body, mostBytes)
	}
}

func (r request) encode(status int, contentType []string, document any) *wire.Problem {
	buffer := buffers.Get().(*bytes.Buffer)
	defer recycle(buffer)
	if err := json.MarshalWrite(buffer, document, encoding); err != nil {
		return problemOf(err)
	}
	buffer.WriteByte('\n')
	r.send(status, contentType, buffer.Bytes())
	return nil
}

func (r request) send(status int, contentType []string, body []byte) {
	header := r.Writer.Header()
	header["Content-Type"] = contentType
	if len(body) > 1024 || status >= 400 { // net/http measures a short body itself, unless it is flushed.
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	r.Writer.WriteHeader(status)
	_ = r.write(body) // It fails only when nobody is left to tell.
}

// write sends data, which counts against the budget until the client has read it.
func (r request) write(data []byte) error {
	if len(data) > smallBytes {
		r.share.hold(cap(data))
	}
	defer r.share.release()
	for chunk := range slices.Chunk(data, chunkBytes) {
		if _, err := r.Writer.Write(chunk); err != nil {
			return err
		}
		r.share.progress()
	}
	return nil
}

// cutOff fails the read or the write that the request is waiting in.
func (r request) cutOff() {
	// These fail only on a connection that is closed.
	controller, past := http.NewResponseController(r.Writer), time.Unix(1, 0)
	_, _ = controller.SetReadDeadline(past), controller.SetWriteDeadline(past)
}

// readChunks reads from a client to the end, and calls arrived after each full chunk.
func readChunks(into *bytes.Buffer, from io.Reader, arrived func()) error {
	for chunk := (&io.LimitedReader{R: from}); ; arrived() {
		chunk.N = chunkBytes
		if _, err := into.ReadFrom(chunk); err != nil || chunk.N > 0 {
			return err
		}
	}
}

// problemOf returns the problem that reports err.
func problemOf(err error) *wire.Problem {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return errLeaving // or the client has left, and reads nothing
	case errors.Is(err, context.DeadlineExceeded):
		return wire.Problemf(wire.CodeUnavailable, "the cluster did not answer in time: repeat the call")
	default:
		return wire.Problemf(wire.CodeInternal, "%v", err)
	}
}

// allow gives the answer d from now to be written.
func (r request) allow(d time.Duration) {
	// It fails only on a connection that is closed, or has no deadlines.
	_ = http.NewResponseController(r.Writer).SetWriteDeadline(time.Now().Add(d))
}
