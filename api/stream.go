package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"

	"github.com/lockd/lockd/api/scope"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/rawio"
	"github.com/lockd/lockd/internal/server"
)

const (
	writeBufferBytes = 32 << 10
	pingInterval     = 5 * time.Second
	pongTimeout      = 15 * time.Second
	// goodbyeTimeout bounds the last answers and the closing handshake.
	goodbyeTimeout = 500 * time.Millisecond
)

var errSlowClient = websocket.CloseError{Code: websocket.StatusPolicyViolation, Reason: "the client does not read its answers, or sends too slowly"}

// conn is one client's WebSocket. Three goroutines serve it: one reads calls,
// one writes answers, and one pings.
//
// Reads and writes get no context, since one that can end costs allocations on
// every message. They are ended through the socket's deadline instead.
type conn struct {
	server  *Server
	caller  *caller
	from    string
	ws      *websocket.Conn
	socket  *socket
	node    *server.Conn
	answers *answerQueue

	writing  sync.Mutex
	incoming share // of the budget, for the message being read

	// open ends with the conn. Its cause is a CloseError if the client is at fault.
	open context.Context
	end  context.CancelCauseFunc

	problems []*wire.Problem // of the message being read, by call
	texts    numberedTexts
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
	pulse      pulse
}

func (s *socket) Read(p []byte) (int, error) {
	s.beforeRead()
	s.pulse.rest()
	defer s.pulse.leave()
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
	if problem := checkUpgrade(r.Request); problem != nil {
		return problem
	}
	offered := strings.Join(r.Request.Header.Values("Sec-WebSocket-Protocol"), ",")
	if !strings.Contains(offered, wire.StreamProtocol) && !strings.Contains(offered, protocolV1) {
		return wire.Invalid("Sec-WebSocket-Protocol", "ask for %s, which is what this node speaks", wire.StreamProtocol)
	}
	if problem := s.streams.take(r.caller); problem != nil {
		return problem
	}
	defer s.streams.release(r.caller)
	s.handlers.RLock()
	defer s.handlers.RUnlock()

	// admit has checked the origin, by the same rule as for any other write.
	upgrader := &upgrader{ResponseWriter: r.Writer}
	ws, err := websocket.Accept(upgrader, r.Request, &websocket.AcceptOptions{Subprotocols: []string{wire.StreamProtocol, protocolV1}, InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	ws.SetReadLimit(wire.MaxFrameBytes)
	ctx, cancel := r.caller.whileValid(s.serving)
	defer cancel()
	(&conn{server: s, caller: r.caller, from: r.Request.RemoteAddr, ws: ws, socket: upgrader.socket, texts: numberedTexts{}}).run(ctx)
	return nil
}

func (c *conn) run(ctx context.Context) {
	c.open, c.end = context.WithCancelCause(ctx)
	cutOff := func() { c.end(errSlowClient) }
	c.answers = newAnswerQueue(&c.server.budget, cutOff)
	c.incoming.budget, c.incoming.cutOff = &c.server.budget, cutOff
	c.node = c.server.backend.Connect(c)
	c.socket.beforeRead = c.node.Flush
	c.socket.pulse.start(c.showLife)
	defer c.socket.pulse.rest()
	c.answers.tell(c.node.State())
	// A client that connects to a node that is already leaving has no better one.
	if !c.server.leaving() {
		defer context.AfterFunc(c.server.staying, c.tellLeaving)()
	}

	var others sync.WaitGroup
	others.Go(c.writeAll)
	others.Go(c.watch)
	c.end(c.read())
	c.node.Close()
	others.Wait()
}

func (c *conn) tellLeaving() {
	c.answers.tell(c.node.State(), wire.Notice{Kind: wire.NoticeLeaving})
}

// showLife speaks for a busy node for as long as the other nodes, too, take it to be alive.
func (c *conn) showLife() {
	if c.server.backend.Alive() == nil {
		c.answers.breakSilence()
	}
}

func (c *conn) read() error {
	for c.open.Err() == nil {
		kind, message, err := c.ws.Reader(context.Background())
		if err != nil {
			return err
		}
		if kind != websocket.MessageBinary {
			return websocket.CloseError{Code: websocket.StatusUnsupportedData, Reason: "messages are binary MessagePack"}
		}
		if err := c.readMessage(message); err != nil {
			return err
		}
	}
	return nil
}

// readMessage submits the calls of one message, as fast as their answers are read.
func (c *conn) readMessage(message io.Reader) error {
	defer c.incoming.release()
	frame := buffers.Get().(*bytes.Buffer)
	defer recycle(frame)
	err := readChunks(frame, message, func() {
		c.incoming.hold(frame.Cap())
		c.incoming.progress()
	})
	if err != nil {
		return err
	}
	decoder := decoders.Get().(*frameDecoder)
	calls, err := decoder.decode(frame.Bytes())
	if err != nil {
		return websocket.CloseError{Code: websocket.StatusInvalidFramePayloadData, Reason: shorten(err.Error())}
	}
	defer decoders.Put(decoder) // Only now: one that has failed holds part of a call.
	c.incoming.hold(2*frame.Len() + memoryOf(calls))
	for more := true; more; more = len(calls) > 0 {
		taken, open := c.answers.awaitRoom(calls, c.node.Flush)
		if !open || c.open.Err() != nil {
			return net.ErrClosed
		}
		c.submit(calls[:taken])
		c.incoming.progress()
		calls = calls[taken:]
	}
	return nil
}

func (c *conn) submit(calls []wire.Call) {
	if len(calls) == 0 {
		c.answers.tell(c.node.State())
		return
	}
	// Checking comes first, so that the node never waits for it on the queue.
	c.problems = c.problems[:0]
	for i := range calls {
		c.problems = append(c.problems, c.check(&calls[i]))
	}
	calls = c.answers.admit(calls, c.problems)
	if len(calls) > 0 {
		c.node.Submit(calls)
	}
}

func (c *conn) check(call *wire.Call) *wire.Problem {
	c.caller.sign(call)
	problem := c.texts.validate(call)
	if call.Open != nil && call.Session == (wire.SessionID{}) {
		// Every client that left it out would share one session, and its locks.
		return wire.Invalid("session", "draw a random nonce for the new session's id")
	}
	if problem == nil {
		problem = c.caller.mayCall(call, c.server.keys.teams.Load())
	}
	if problem != nil || call.Op != wire.OpAbort {
		return problem
	}
	if problem := c.caller.need(Operator); problem != nil {
		return problem
	}
	c.server.auditAbort(c.caller, c.from, call)
	return nil
}

// Queue takes answers from the node.
func (c *conn) Queue(state server.State, answers []wire.Answer) {
	for i := 0; !c.caller.scope.IsAll() && i < len(answers); i++ {
		scope.Answer(c.caller.scope, &answers[i])
	}
	c.answers.deliver(state, answers)
}

// Send writes a few answers itself, which costs less than waking the writer, if that
// is sure not to block.
func (c *conn) Send() {
	locked := c.writing.TryLock()
	if locked {
		defer c.writing.Unlock()
	}
	if locked && c.open.Err() == nil && rawio.HasRoom(c.socket.Conn) {
		unsent, small := c.answers.takeAtMost(rawio.SmallWrite)
		if small {
			c.write(unsent)
			return
		}
	}
	c.answers.signal()
}

// write writes a batch, which may be nil. The caller holds writing.
func (c *conn) write(unsent *batch) {
	if unsent == nil {
		return
	}
	defer c.answers.sent(unsent)
	for i := range unsent.starts {
		message := unsent.message(i)
		if c.ws.Subprotocol() == protocolV1 {
			message, _ = v1Message(make([]byte, 0, len(message)), message)
		}
		if err := c.ws.Write(context.Background(), websocket.MessageBinary, message); err != nil {
			c.end(err)
			return
		}
		c.answers.share.progress()
	}
}

// writeAll sends whatever has gathered each time it wakes, and at the end says goodbye.
func (c *conn) writeAll() {
	for open := true; open; {
		select {
		case <-c.answers.wake:
		case <-c.open.Done():
			open = false
		}
		c.writing.Lock()
		c.write(c.answers.take())
		c.writing.Unlock()
	}
	reason := c.reason()
	_ = c.ws.Close(reason.Code, reason.Reason) // The socket is closed even if the client does not answer.
}

func (c *conn) reason() websocket.CloseError {
	if reason, ok := errors.AsType[websocket.CloseError](context.Cause(c.open)); ok {
		return reason
	}
	if c.caller.valid.Err() != nil {
		return websocket.CloseError{Code: websocket.StatusPolicyViolation, Reason: "the token was revoked or changed"}
	}
	return websocket.CloseError{Code: websocket.StatusGoingAway, Reason: "this node is leaving"}
}

// watch ends the conn of a client that is dead or does not read. When the conn
// ends for any reason, watch unblocks the reader and the writer.
func (c *conn) watch() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for c.open.Err() == nil {
		select {
		case <-c.open.Done():
		case <-ticker.C:
			ctx, cancel := context.WithTimeout(c.open, pongTimeout)
			if c.ws.Ping(ctx) != nil {
				c.end(errSlowClient)
			}
			cancel()
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(goodbyeTimeout)) // It fails only if the socket is closed.
	c.answers.close()
}
