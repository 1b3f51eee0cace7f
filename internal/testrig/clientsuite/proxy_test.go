package clientsuite

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/api/wire"
)

// proxy relays TCP to a node, and can fall silent without closing.
type proxy struct {
	url                    string
	dropCalls, dropAnswers atomic.Bool
	hungUp                 atomic.Bool // a client has

	mu    sync.Mutex
	conns []net.Conn
}

func newProxy(t *testing.T, nodeURL string) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	p := &proxy{url: "http://" + listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		p.cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(nodeURL, "http://"))
			if err != nil {
				near.Close()
				continue
			}
			p.mu.Lock()
			p.conns = append(p.conns, near, far)
			p.mu.Unlock()
			go func() {
				relay(far, near, &p.dropCalls)
				p.hungUp.Store(true)
			}()
			go relay(near, far, &p.dropAnswers)
		}
	}()
	return p
}

func relay(to, from net.Conn, drop *atomic.Bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !drop.Load() {
			if _, _ = to.Write(buffer[:n]); err != nil {
				to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

func (p *proxy) silence() {
	p.dropCalls.Store(true)
	p.dropAnswers.Store(true)
}

// cut breaks the connections that there are.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}

// tap lies on the stream to a real node, records the client's messages, and lets
// a test change the node's.
type tap struct {
	url   string
	dials atomic.Int32

	mu       sync.Mutex
	messages [][]wire.Call
}

func newTap(t *testing.T, nodeURL string, change func(*wire.Answers)) *tap {
	tp := new(tap)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tp.dials.Add(1)
		protocols := []string{wire.StreamProtocol}
		far, _, err := websocket.Dial(t.Context(), nodeURL+wire.StreamPath, &websocket.DialOptions{Subprotocols: protocols}) //nolint:bodyclose // the socket owns it
		if err != nil {
			return
		}
		defer func() { _ = far.CloseNow() }()
		near, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: protocols})
		if err != nil {
			return
		}
		go pass(near, far, func(m *wire.Answers) {
			tp.mu.Lock()
			defer tp.mu.Unlock()
			change(m)
		})
		pass(far, near, func(m *wire.Calls) {
			tp.mu.Lock()
			defer tp.mu.Unlock()
			if len(m.Calls) > 0 {
				tp.messages = append(tp.messages, m.Calls)
			}
		})
	}))
	t.Cleanup(server.Close)
	tp.url = server.URL
	return tp
}

func pass[M any, P interface {
	*M
	msgp.Marshaler
	msgp.Unmarshaler
}](to, from *websocket.Conn, see func(P)) {
	defer func() { _ = to.CloseNow() }()
	from.SetReadLimit(-1)
	for {
		kind, data, err := from.Read(context.Background())
		message := P(new(M))
		if err != nil || errOf(message.UnmarshalMsg(data)) != nil {
			return
		}
		see(message)
		data, _ = message.MarshalMsg(nil)
		if to.Write(context.Background(), kind, data) != nil {
			return
		}
	}
}

// sent returns the calls so far, but for renewals, and how many messages there were.
func (tp *tap) sent() (calls []wire.Call, messages int) {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, message := range tp.messages {
		for _, call := range message {
			if call.Op != wire.OpRenew {
				calls = append(calls, call)
			}
		}
	}
	return calls, len(tp.messages)
}
