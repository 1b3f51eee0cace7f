package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// fault answers a call in place of the node, to which it may pass the call on.
type fault func(w http.ResponseWriter, r *http.Request, node http.Handler)

func refuse(status int, body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { http.Error(w, body, status) }
}

// proxy serves a node below a path, notes the calls through it, and can spoil some.
type proxy struct {
	*httptest.Server
	url string // of the dashboard
	// streaming tells that the node has begun a stream of events.
	streaming atomic.Bool

	mu     sync.Mutex
	paths  []string
	spoils string
	fault  fault
}

func startProxy(c *cluster) *proxy {
	target, err := url.Parse(c.url)
	c.must(err)
	node := httputil.NewSingleHostReverseProxy(target)
	node.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := &proxy{}
	node.ModifyResponse = func(answer *http.Response) error {
		if answer.Header.Get("Content-Type") == "text/event-stream" {
			p.streaming.Store(true)
		}
		return nil
	}
	p.Server = httptest.NewServer(http.StripPrefix("/below", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		spoil := p.note(r.URL.Path)
		if spoil == nil {
			node.ServeHTTP(w, r)
			return
		}
		spoil(w, r, node)
	})))
	p.url = p.URL + "/below"
	c.t.Cleanup(func() {
		p.Config.Close() // which, unlike Close, does not wait for the stream of events
		p.Close()
	})
	return p
}

// note returns the fault of a call, or nil.
func (p *proxy) note(path string) fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paths = append(p.paths, path)
	if strings.HasPrefix(path, "/v1/") && strings.HasSuffix(path, p.spoils) {
		return p.fault
	}
	return nil
}

// set spoils the calls whose path has an ending. It breaks off those of the fault before.
func (p *proxy) set(ending string, f fault) {
	p.mu.Lock()
	hadFault := p.fault != nil
	p.spoils, p.fault = ending, f
	p.mu.Unlock()
	if hadFault {
		p.CloseClientConnections()
	}
}

func (p *proxy) mend() { p.set("", nil) }

// freeze makes the calls whose path has an ending hang. It returns once one does, so the page has had its last answer to that poll.
func (p *proxy) freeze(c *cluster, ending string) {
	c.t.Helper()
	var hung atomic.Bool
	p.set(ending, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		hung.Store(true)
		<-r.Context().Done()
	})
	testenv.Eventually(c.t, "a call hangs", hung.Load)
}

// calls counts the calls so far whose path has an ending.
func (p *proxy) calls(ending string) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, path := range p.paths {
		if strings.HasSuffix(path, ending) {
			count++
		}
	}
	return count
}
