package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func (n node) socket() net.Conn {
	n.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.daemon.URL(), "http://"))
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestTooLargeIsToldBeforeOrAfterTheBodyIsSent(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1)[0]
	const size = 16 << 20
	for _, sent := range []int{0, size} {
		conn := n.socket()
		if _, err := fmt.Fprintf(conn, "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, sent)); err != nil {
			t.Fatal(err)
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		contains(t, string(body), `"code":"too_large"`)
	}
}

func TestPastALimitSessionsStillRenewAndRelease(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) {
		c.Limits = api.Limits{Connections: 12, Waits: 1, Streams: 1, EventReaders: 1}
		c.Node.MaxSessions = 3
	})[0]
	holder, waiter, third := n.open().holding("a"), n.open(), n.open()
	wait := waiter.queue(key("a"))
	stream := n.stream()
	n.follow()

	contains(t, n.post("/v1/sessions", "").fails(429, wire.CodeLimit).Detail, "3 sessions")
	contains(t, third.acquire(key("a")).fails(429, wire.CodeLimit).Detail, "1 waiting REST calls")
	contains(t, n.get("/v1/events").fails(429, wire.CodeLimit).Detail, "1 event readers")
	equal(t, "a second stream's status", n.status("GET", wire.StreamPath), 429)
	third.acquire(key("b"), try).ok()

	var idle []net.Conn
	for range 40 {
		idle = append(idle, n.socket())
	}
	// Sooner than a silent connection would be closed for being slow.
	_ = idle[20].SetReadDeadline(time.Now().Add(8 * time.Second))
	if _, err := idle[20].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("an idle connection past the limit got %v, want it closed", err)
	}

	newcomer := holder.via(connect(t, n.daemon))
	newcomer.renew().ok()
	newcomer.release(key("a")).ok()
	wait.end().ok()
	stream.send()
	stream.receive()
	_ = stream.conn.CloseNow()
	testenv.Eventually(t, "there is room for a stream", func() bool { return n.status("GET", wire.StreamPath) == 101 })
}

func TestStalledBodiesDoNotKeepOutARenewal(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) { c.Limits = api.Limits{Connections: 12, Waits: 1} })[0]
	holder := n.open().holding("a")
	wait := n.open().queue(key("a"))
	for range 40 {
		conn := n.socket()
		fmt.Fprint(conn, "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n")
		// The node asks for the body once a handler is waiting for it.
		if _, err := conn.Read(make([]byte, 64)); err != nil {
			t.Fatalf("a new connection was turned away: %v", err)
		}
	}
	newcomer := holder.via(connect(t, n.daemon))
	newcomer.renew().ok()
	newcomer.release(key("a")).ok()
	wait.end().ok()
}

// holdLongKeys has a new session of n hold so many keys of 1,000 bytes.
func (n node) holdLongKeys(prefix string, count int) session {
	s := n.open(longLease)
	for first := 0; first < count; first += 500 {
		var claims []string
		for i := range 500 {
			claims = append(claims, fmt.Sprintf(`{"key":"%0999d%s"}`, first+i, prefix))
		}
		s.acquire(`"locks":[` + strings.Join(claims, ",") + `]`).ok()
	}
	return s
}

func TestPagesEndAtASizeAndMissNothing(t *testing.T) {
	t.Parallel()
	nodes := cluster(t, 2)
	const keys, sessions = 5500, 6
	nodes[0].holdLongKeys("a", 3000)
	for i := range sessions - 1 {
		nodes[i%2].holdLongKeys(fmt.Sprint(i), 500)
	}
	for listing, want := range map[string]int{"locks": keys, "sessions": sessions} {
		seen, pages := map[string]bool{}, 0
		for next := ""; pages == 0 || next != ""; pages++ {
			answer := nodes[1].get("/v1/" + listing + "?limit=10000&cursor=" + next).ok()
			if len(answer.body) > 2*wire.MaxPageBytes {
				t.Errorf("a page of %s has %d bytes", listing, len(answer.body))
			}
			page := read[struct {
				Locks, Sessions []struct{ Key, ID string }
				Next            string
			}](answer)
			for _, entry := range append(page.Locks, page.Sessions...) {
				seen[entry.Key+entry.ID] = true
			}
			next = page.Next
		}
		if len(seen) != want || pages < 2 {
			t.Errorf("%d pages had %d %s, want several with %d", pages, len(seen), listing, want)
		}
	}
}

func TestStalledClientsAreCutOffAndKeepNobodyOut(t *testing.T) {
	t.Parallel()
	n := cluster(t, 1, func(c *daemon.Config) { c.Limits.Bytes = 8 << 20 })[0]
	n.holdLongKeys("a", 2000)
	for name, request := range map[string]string{
		// Enough pages to fill the socket's buffers.
		"reader": strings.Repeat("GET /v1/locks?limit=10000 HTTP/1.1\r\nHost: localhost\r\n\r\n", 8),
		"sender": "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n" + strings.Repeat(" ", 100_000),
	} {
		stalled := n.socket()
		fmt.Fprint(stalled, request)
		testenv.Eventually(t, "the stalled "+name+" is cut off", func() bool {
			n.open().holding(name).close().is(204)
			n.lock(name)
			n.get("/v1/locks")
			_, err := stalled.Write([]byte(" "))
			return err != nil
		})
		n.get("/v1/locks").ok()
	}
}
