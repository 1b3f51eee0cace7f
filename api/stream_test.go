package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// stream is a bare client of the stream.
type stream struct {
	lastID  uint64
	t       testing.TB
	conn    *websocket.Conn
	ctx     context.Context
	origin  wire.Origin
	notices []wire.Notice
}

// dial returns a stream, or nil and the status that refused it.
func dial(t testing.TB, url string, header http.Header) (*stream, int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	t.Cleanup(cancel)
	options := &websocket.DialOptions{HTTPHeader: header, Host: header.Get("Host"), Subprotocols: []string{wire.StreamProtocol}}
	conn, response, err := websocket.Dial(ctx, url+wire.StreamPath, options) //nolint:bodyclose // Dial closes it.
	if response == nil {
		t.Fatal(err)
	}
	if err != nil {
		return nil, response.StatusCode
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	s := &stream{t: t, conn: conn, ctx: ctx}
	if greeting := s.receive(); len(greeting) > 0 || s.origin == 0 {
		t.Fatalf("the node greeted with origin %d and %+v", s.origin, greeting)
	}
	return s, response.StatusCode
}

func (n node) stream() *stream {
	n.t.Helper()
	s, status := dial(n.t, n.daemon.URL(), n.header)
	if s == nil {
		n.t.Fatalf("the stream was refused with %d", status)
	}
	return s
}

func (s *stream) write(calls ...wire.Call) error {
	frame, _ := (&wire.Calls{Calls: calls}).MarshalMsg(nil)
	return s.conn.Write(s.ctx, websocket.MessageBinary, frame)
}

func (s *stream) send(calls ...wire.Call) {
	s.t.Helper()
	if err := s.write(calls...); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stream) receive() []wire.Answer {
	s.t.Helper()
	var message wire.Answers
	_, frame, err := s.conn.Read(s.ctx)
	if err == nil {
		_, err = message.UnmarshalMsg(frame)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.origin, s.notices = message.Origin, append(s.notices, message.Notices...)
	return message.Answers
}

func (s *stream) numbered(calls ...wire.Call) []wire.Call {
	for i := range calls {
		s.lastID++
		calls[i].ID = s.lastID
	}
	return calls
}

// do sends calls in one message, and returns their answers.
func (s *stream) do(calls ...wire.Call) []wire.Answer {
	s.t.Helper()
	first := s.lastID + 1
	s.send(s.numbered(calls...)...)
	answers := make([]wire.Answer, len(calls))
	for owed := len(calls); owed > 0; {
		for _, a := range s.receive() {
			answers[a.ID-first], owed = a, owed-1
		}
	}
	return answers
}

// closes reads to the end, and returns the node's close code.
func (s *stream) closes() websocket.StatusCode {
	for {
		if _, _, err := s.conn.Read(s.ctx); err != nil {
			return websocket.CloseStatus(err)
		}
	}
}

func (s *stream) opening(nonce uint64, name string) wire.Call {
	return wire.Call{Op: wire.OpAcquire, Session: wire.SessionID{Origin: s.origin, Nonce: nonce}, Open: &wire.SessionSpec{TTL: wire.MaxTTL},
		Locks: []wire.Claim{{Key: name, Mode: wire.Exclusive}}, Wait: wire.MaxWait}
}

func codes(answers []wire.Answer) (list string) {
	for _, a := range answers {
		if a.Problem == nil {
			list += " ok"
		} else {
			list += " " + string(a.Problem.Code)
		}
	}
	return strings.TrimSpace(list)
}

func TestStream(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 3)

	story(t, nodes, "its sessions are those of REST, and a bad call spoils no other", func(t *testing.T, n1, n2, _ node) {
		s := n1.stream()
		anonymous := s.opening(0, "two")
		anonymous.Session.Origin = 0
		answers := s.do(s.opening(1, "one"), s.opening(2, "\xff"), wire.Call{Op: 99}, anonymous, wire.Call{Op: wire.OpRenew})
		equal(t, "the answers", codes(answers), "ok invalid invalid invalid session_gone")
		equal(t, "a repeat's fence", s.do(s.opening(1, "one"))[0].Fence, answers[0].Fence)
		equal(t, "the fence over REST", session{n2, answers[0].Session.String()}.acquire(key("one")).ok().Fence, answers[0].Fence)
		s.send()
		equal(t, "the answers to a probe", len(s.receive()), 0)
	})

	story(t, nodes, "a full message is answered in full", func(t *testing.T, _, n2, _ node) {
		s := n2.stream()
		var calls []wire.Call
		for i := range uint64(wire.MaxFrameCalls) {
			calls = append(calls, s.opening(i+100, fmt.Sprint("full/", i)))
		}
		for i, a := range s.do(calls...) {
			if a.Problem != nil || a.Holds[0].Key != fmt.Sprint("full/", i) {
				t.Fatalf("call %d got %+v", i, a)
			}
		}
	})

	story(t, nodes, "a release, or the stream's end, takes a wait out of the queue", func(t *testing.T, n1, _, n3 node) {
		n1.open().holding("held")
		queued := func(want int) {
			testenv.Eventually(t, fmt.Sprint(want, " wait"), func() bool { return len(n1.lock("held").Waiters) == want })
		}
		s := n3.stream()
		first, second := s.opening(1, "held"), s.opening(2, "held")
		first.ID, second.ID = 1, 2
		s.send(first, second, second)
		var answers []wire.Answer
		for len(answers) == 0 { // a notice can come at any time
			answers = s.receive()
		}
		equal(t, "the answer to a repeated id", codes(answers), "invalid")
		queued(2)
		s.send(wire.Call{ID: 3, Op: wire.OpRelease, Session: first.Session, Locks: []wire.Claim{{Key: "held"}}})
		queued(1)
		_ = s.conn.CloseNow()
		queued(0)
		session{n1, second.Session.String()}.renew().ok()
	})

	story(t, nodes, "a malformed message closes the stream and says why", func(t *testing.T, n1, _, _ node) {
		for want, frame := range map[websocket.StatusCode]struct {
			kind websocket.MessageType
			data []byte
		}{
			websocket.StatusUnsupportedData:         {websocket.MessageText, []byte("{}")},
			websocket.StatusInvalidFramePayloadData: {websocket.MessageBinary, []byte{0x91, 0xdd, 0xff, 0xff, 0xff, 0xff}},
			websocket.StatusMessageTooBig:           {websocket.MessageBinary, make([]byte, wire.MaxFrameBytes+1)},
		} {
			s := n1.stream()
			_ = s.conn.Write(s.ctx, frame.kind, frame.data) // The node need not read all of it.
			equal(t, "the close code", s.closes(), want)
		}
		n1.get(wire.StreamPath).fails(400, wire.CodeInvalid)
	})
}

func TestLargeAnswersComeAtTheClientsPace(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	n.open(longLease).holding("gate")
	s := n.stream()
	large := s.opening(7, "large")
	for i := range 100 {
		large.Locks = append(large.Locks, wire.Claim{Key: fmt.Sprintf("%01000d", i), Mode: wire.Shared})
	}
	s.do(large)
	reads := slices.Repeat([]wire.Call{{Op: wire.OpGet, Session: large.Session}}, 800) // 80 MB of answers
	for _, a := range s.do(reads...) {
		equal(t, "the number of locks", a.Info.LockCount, 101)
	}

	// A client that stops reading is dropped, and its wait with it.
	s.send(s.numbered(s.opening(8, "gate"))...)
	testenv.Eventually(t, "it waits", func() bool { return len(n.lock("gate").Waiters) == 1 })
	s.send(s.numbered(reads...)...)
	testenv.Eventually(t, "its wait is gone", func() bool { return len(n.lock("gate").Waiters) == 0 })
}

func TestAV1ClientLocksAndIsSentNothingNew(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	ws, _, err := websocket.Dial(t.Context(), n.daemon.URL()+wire.StreamPath, &websocket.DialOptions{Subprotocols: []string{"lockd.v1"}}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ws.CloseNow() }()
	equal(t, "the subprotocol", ws.Subprotocol(), "lockd.v1")
	calls, err := os.ReadFile("testdata/v1-calls.msgpack")
	if err := errors.Join(err, ws.Write(t.Context(), websocket.MessageBinary, calls)); err != nil {
		t.Fatal(err)
	}
	for owed := 2; owed > 0; {
		var message wire.Answers
		_, frame, err := ws.Read(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		fields, _, _ := msgp.ReadArrayHeaderBytes(frame)
		equal(t, "the fields of a message", fields, 2)
		if _, err := message.UnmarshalMsg(frame); err != nil {
			t.Fatal(err)
		}
		for _, a := range message.Answers {
			equal(t, "the answer", codes([]wire.Answer{a}), "ok")
			owed--
		}
	}
	equal(t, "the holder", n.lock("a").Holders[0].Name, "billing")
}

func TestDurableSessions(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	for fields, want := range map[string]bool{`"ttl":"1m"`: false, `"ttl":"61s"`: true, `"ttl":"5s","durable":true`: true, `"ttl":"1h","durable":false`: true} {
		equal(t, "durable with "+fields, read[wire.Session](n.post("/v1/sessions", "{"+fields+"}").is(201)).Durable, want)
	}
	equal(t, "the field at fault", n.open().acquire(key("a"), `"durable":true`).fails(400, wire.CodeInvalid).Field, "durable")
}
