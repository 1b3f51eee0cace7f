package clientsuite

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

func TestNotices(t *testing.T) {
	var kind atomic.Uint32
	kind.Store(999)
	first := newTap(t, cluster.URLs[0], func(m *wire.Answers) {
		if len(m.Answers) > 0 {
			m.Notices = []wire.Notice{{Kind: wire.NoticeKind(kind.Load())}}
		}
	})
	second := newTap(t, cluster.URLs[1], func(*wire.Answers) {})
	s := must(preferring(t, first.url, second.url).NewSession(t.Context()))(t)
	moved := func() bool {
		must(s.Lock(t.Context(), newKey()))(t)
		calls, _ := second.sent()
		return len(calls) > 0
	}
	for range 3 {
		if moved() {
			t.Fatal("a notice of an unknown kind made the client leave")
		}
	}
	kind.Store(uint32(wire.NoticeLeaving))
	testenv.Eventually(t, "the client has left the node that is leaving", moved)
}

func TestAnOlderNodeIsNamedAsSuch(t *testing.T) {
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(wire.Invalid("Sec-WebSocket-Protocol", "ask for lockd.v1, which is what this node speaks"))
	}))
	defer older.Close()
	if _, err := connect(t, older.URL).NewSession(t.Context()); err == nil || !strings.Contains(err.Error(), "upgrade the nodes first") {
		t.Errorf("got %v", err)
	}
	must(connect(t, older.URL, cluster.URLs[0]).NewSession(t.Context()))(t)
}

func TestWithDurable(t *testing.T) {
	if info := must(cluster.Client.Session(t.Context(), sessionOn(t, 0, client.WithDurable()).ID()))(t); !info.Durable {
		t.Errorf("got %+v", info)
	}
}
