package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/rawio"
)

const (
	writeBufferBytes = 32 << 10
	pingInterval     = 5 * time.Second
	pongTimeout      = 15 * time.Second
	// goodbyeTimeout bounds the last answers and the closing handshake.
	goodbyeTimeout = 500 * time.Millisecond
)

var errSlowClient = websocket.CloseError{Code: websocket.StatusPolicyViolation, Reason: "the client does not read its answers"}

// stream is one client's WebSocket. Three goroutines serve it: one reads calls,
// one writes answers, and one pings.
//
// Reads and writes get no context, since one that can end costs allocations on
// every message. They are ended through the socket's deadline instead.
type stream struct {
	server *Server
	caller *caller
	from   string
	conn   *websocket.Conn
	socket *socket
	port   Port
	outbox *outbox

	writing sync.Mutex
	sent    batch // kept for its memory

	// open ends with the stream. Its cause is a CloseError if the client is at fault.
	open context.Context
	end  context.CancelCauseFunc

	problems []*wire.Problem // of the message being read, by call
}

// upgrader takes over a connection with a write buffer that holds a whole
// message, so that each takes one system call.
type upgrader struct {
	gin.ResponseWriter
	socket *socket
}

// socket tells the node when it is about to be read. All the messages that one
// read brings then share a flush, so the busier a node is, the less a call costs.
type socket struct {
	net.Conn
	beforeRead func()
}

func (s *socket) Read(p []byte) (int, error) {
	s.beforeRead()
	return s.Conn.Read(p)
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := u.ResponseWriter.Hijack()
	if err != nil {
		return nil, nil, err
	}
	u.socket = &socket{Conn: conn}
	buffered.Writer = bufio.NewWriterSize(conn, writeBufferBytes)
	return u.socket, buffered, nil
}

func (s *Server) serveStream(r request) *wire.Problem {
	if word(r.GetHeader("Upgrade")) != "websocket" {
		return wire.Invalid("Upgrade", "%s is a WebSocket: use the Go client, or the REST calls", wire.StreamPath)
	}
	if !strings.Contains(strings.Join(r.Request.Header.Values("Sec-WebSocket-Protocol"), ","), wire.StreamProtocol) {
		return wire.Invalid("Sec-WebSocket-Protocol", "ask for %s, which is what this node speaks", wire.StreamProtocol)
	}
	if problem := s.streams.take(); problem != nil {
		return problem
	}
	defer s.streams.release()
	s.handlers.RLock()
	defer s.handlers.RUnlock()

	// admit has checked the origin, by the same rule as for any other write.
	upgrader := &upgrader{ResponseWriter: r.Writer}
	conn, err := websocket.Accept(upgrader, r.Request, &websocket.AcceptOptions{Subprotocols: []string{wire.StreamProtocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	conn.SetReadLimit(wire.MaxFrameBytes)
	ctx, cancel := r.caller.whileValid(s.serving)
	defer cancel()
	(&stream{server: s, caller: r.caller, from: r.Request.RemoteAddr, conn: conn, socket: upgrader.socket}).run(ctx)
	return nil
}

func (s *stream) run(ctx context.Context) {
	s.open, s.end = context.WithCancelCause(ctx)
	s.outbox = newOutbox(func() { s.end(errSlowClient) })
	s.port = s.server.backend.Attach(s.deliver)
	s.socket.beforeRead = s.port.Flush
	s.outbox.announce(s.port.Origin())

	var others sync.WaitGroup
	others.Go(s.write)
	others.Go(s.watch)
	s.end(s.read())
	s.port.Close()
	others.Wait()
}

func (s *stream) read() error {
	var frame bytes.Buffer
	var decoder frameDecoder
	for {
		kind, message, err := s.conn.Reader(context.Background())
		if err != nil {
			return err
		}
		if kind != websocket.MessageBinary {
			return websocket.CloseError{Code: websocket.StatusUnsupportedData, Reason: "messages are binary MessagePack"}
		}
		if _, err := frame.ReadFrom(message); err != nil {
			return err
		}
		calls, err := decoder.decode(frame.Bytes())
		if err != nil {
			return websocket.CloseError{Code: websocket.StatusInvalidFramePayloadData, Reason: shorten(err.Error())}
		}
		for more := true; more; more = len(calls) > 0 {
			taken, open := s.outbox.awaitRoom(calls, s.port.Flush)
			if !open || s.open.Err() != nil {
				return nil
			}
			s.submit(calls[:taken])
			calls = calls[taken:]
		}
		if frame.Reset(); frame.Cap() > maxKeptBuffer {
			frame = bytes.Buffer{}
		}
	}
}

func (s *stream) submit(calls []wire.Call) {
	if len(calls) == 0 {
		s.outbox.announce(s.port.Origin())
		return
	}
	// Checking comes first, so that the node never waits for it on the outbox.
	s.problems = s.problems[:0]
	for i := range calls {
		s.problems = append(s.problems, s.check(&calls[i]))
	}
	if calls = s.outbox.admit(calls, s.problems); len(calls) > 0 {
		s.port.Submit(calls)
	}
}

func (s *stream) check(call *wire.Call) *wire.Problem {
	s.caller.sign(call)
	if call.Open != nil && call.Session == (wire.SessionID{}) {
		// Every client that left it out would share one session, and its locks.
		return wire.Invalid("session", "draw a random nonce for the new session's id")
	}
	if problem := call.Validate(); problem != nil || call.Op != wire.OpAbort {
		return problem
	}
	if problem := s.caller.need(Operator); problem != nil {
		return problem
	}
	s.server.auditAbort(s.caller, s.from, call)
	return nil
}

// deliver is called by the node, under its lock. It writes a few answers itself,
// which costs less than waking the writer, if that is sure not to block.
func (s *stream) deliver(origin wire.Origin, answers []wire.Answer) {
	if s.writing.TryLock() {
		defer s.writing.Unlock()
		if s.outbox.deliver(origin, answers) <= rawio.SmallWrite && s.open.Err() == nil && rawio.HasRoom(s.socket.Conn) {
			s.send()
			return
		}
	} else {
		s.outbox.deliver(origin, answers)
	}
	s.outbox.signal()
}

// send writes all that is unsent. The caller holds writing.
func (s *stream) send() {
	s.sent = s.outbox.take(s.sent)
	for i := range s.sent.starts {
		if err := s.conn.Write(context.Background(), websocket.MessageBinary, s.sent.message(i)); err != nil {
			s.end(err)
			return
		}
	}
}

// write sends whatever has gathered each time it wakes, and at the end says goodbye.
func (s *stream) write() {
	for open := true; open; {
		select {
		case <-s.outbox.wake:
		case <-s.open.Done():
			open = false
		}
		s.writing.Lock()
		s.send()
		s.writing.Unlock()
	}
	reason := s.reason()
	_ = s.conn.Close(reason.Code, reason.Reason) // The socket is closed even if the client does not answer.
}

func (s *stream) reason() websocket.CloseError {
	if reason, ok := errors.AsType[websocket.CloseError](context.Cause(s.open)); ok {
		return reason
	}
	if s.caller.valid.Err() != nil {
		return websocket.CloseError{Code: websocket.StatusPolicyViolation, Reason: "the token was revoked"}
	}
	return websocket.CloseError{Code: websocket.StatusGoingAway, Reason: "this node is leaving"}
}

// watch ends the stream of a client that is dead or does not read, and when the
// stream ends for any reason, unblocks the reader and the writer.
func (s *stream) watch() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for s.open.Err() == nil {
		select {
		case <-s.open.Done():
		case <-ticker.C:
			ctx, cancel := context.WithTimeout(s.open, pongTimeout)
			if s.conn.Ping(ctx) != nil {
				s.end(errSlowClient)
			}
			cancel()
		}
	}
	_ = s.socket.SetDeadline(time.Now().Add(goodbyeTimeout)) // It fails only if the socket is closed.
	s.outbox.close()
}
