package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// offline is a client with no goroutines, on which a Do that takes no lock can run.
func offline(t testing.TB) *Client {
	c, err := New(Config{Addrs: []string{DefaultAddr}})
	if err != nil {
		t.Fatal(err)
	}
	c.started = true
	t.Cleanup(c.stop)
	return c
}

func inDo(t testing.TB, c *Client, f func(context.Context)) {
	t.Helper()
	if err := c.Do(context.Background(), func(ctx context.Context, _ *Session) error { f(ctx); return nil }); err != nil {
		t.Fatal(err)
	}
}

func deep(frames int, f func()) {
	if frames == 0 {
		f()
	} else {
		deep(frames-1, f)
	}
}

func TestAMarkIsFoundAtAnyDepthAndNoOtherIs(t *testing.T) {
	const outer, inner = mark(0o1234567), mark(0o10)
	var r reach
	for frames := range 150 {
		outer.spell(func() {
			inner.spell(func() {
				deep(frames*frames/50+frames, func() {
					for _, m := range []mark{outer, inner, 0o1, 0o12, 0o123, 0o123456, 0o234567, 0o7, 0o100, 0o101234567} {
						if got := m.onStack(&r); got != (m == outer || m == inner) {
							t.Fatalf("beneath %d frames, mark %o is on the stack: %v", frames, m, got)
						}
					}
				})
			})
		})
	}
}

func TestWorkThatHasEndedIsNotMistakenForTheNextWithItsMark(t *testing.T) {
	c := offline(t)
	var first *work
	inDo(t, c, func(ctx context.Context) { first = workIn(ctx) })
	inDo(t, c, func(ctx context.Context) {
		if next := workIn(ctx); next.mark != first.mark || first.here(new(reach)) != nil || next.here(new(reach)) != next {
			t.Errorf("marks %d and %d; here: %v, %v", first.mark, next.mark, first.here(new(reach)) != nil, next.here(new(reach)) != nil)
		}
	})
}

func TestBackgroundIsToldByItsContext(t *testing.T) {
	type key struct{}
	layered := func(ctx context.Context) context.Context {
		ctx, cancel := context.WithCancel(context.WithValue(ctx, key{}, 1))
		t.Cleanup(cancel)
		ctx, cancel = context.WithTimeout(ctx, time.Hour)
		t.Cleanup(cancel)
		return context.WithValue(ctx, key{}, 2)
	}
	inDo(t, offline(t), func(ctx context.Context) {
		w, cutOff := workIn(ctx), context.WithoutCancel(layered(ctx))
		if got := fmt.Sprint(w.outlivedBy(ctx), w.outlivedBy(layered(ctx)), w.outlivedBy(cutOff), w.outlivedBy(layered(cutOff))); got != "false false true true" {
			t.Error(got)
		}
	})
}

func TestTheEnvironmentFillsInAConfig(t *testing.T) {
	t.Setenv("LOCKD_ADDR", " a:1, b:2\n")
	t.Setenv("LOCKD_TOKEN", "secret\n")
	for want, cfg := range map[string]Config{
		"[http://a:1 http://b:2] Bearer secret": {Addrs: []string{""}},
		"[http://c:3] Bearer own":               {Addrs: []string{"c:3"}, Token: "own"},
	} {
		c, err := New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(c.Addrs(), " ", c.nodes.header.Get("Authorization")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	t.Setenv("LOCKD_ADDR", "ftp://a")
	if _, err := New(Config{}); err == nil || !strings.Contains(err.Error(), "LOCKD_ADDR") {
		t.Errorf("got %v", err)
	}
}

func TestBaggageKeepsItsOtherMembers(t *testing.T) {
	id, full := strings.Repeat("a", 32), strings.Repeat("k=v,", maxBaggageMembers-1)+"k=v"
	for lines, want := range map[string]string{
		"":                                  "lockd-call=" + id,
		"a=1 ; p , lockd-call = old;x\nb=%": "a=1 ; p ,b=%,lockd-call=" + id,
		full:                                full,
		strings.Repeat("x", 9000):           strings.Repeat("x", 9000),
	} {
		header := http.Header{baggageHeader: strings.Split(lines, "\n")}
		addBaggage(header, id)
		if got := strings.Join(header[baggageHeader], "\n"); got != want {
			t.Errorf("%.50q became %.80q", lines, got)
		}
	}
}

func FuzzBaggage(f *testing.F) {
	f.Add("a=1;p, lockd-call=0", "x")
	f.Fuzz(func(t *testing.T, baggage, call string) {
		header, id := http.Header{baggageHeader: {baggage}, CallHeader: {call}}, newCallID()
		if got := callIn(header); got != "" && !isCallID(got) {
			t.Fatalf("read the id %q", got)
		}
		delete(header, CallHeader)
		if addBaggage(header, id); header.Get(baggageHeader) != baggage && callIn(header) != id {
			t.Fatalf("the id is lost in %q", header)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// shortBody gives its end with its last bytes, as that of net/http does.
type shortBody struct{}

func (shortBody) Read(p []byte) (int, error) { return copy(p, "ok"), io.EOF }
func (shortBody) Close() error               { return nil }

// wireless hands requests straight to a handler, so that only lockd's work differs.
func wireless(handler http.Handler) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		handler.ServeHTTP(nil, r)
		return &http.Response{StatusCode: http.StatusOK, Body: shortBody{}}, nil
	})
}

func fetch(t testing.TB, via http.RoundTripper, request *http.Request, read bool) {
	response, err := (&http.Client{Transport: via}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if !read {
		return
	}
	if _, err := io.ReadAll(response.Body); err != nil {
		t.Fatal(err)
	}
}

func charge(ctx context.Context) *http.Request {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://billing/charge", nil) // the URL is valid
	return request
}

func TestAPromptCallLeavesNothingBehindAndItsRequestUnchanged(t *testing.T) {
	c := offline(t)
	var sent, served string
	via := c.Transport(wireless(c.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		sent, served = r.Header.Get(CallHeader), ""
		if w := workIn(r.Context()); w != nil {
			served = w.serves
		}
	}))))
	request := charge(context.Background())
	inDo(t, c, func(ctx context.Context) {
		fetch(t, via, request.WithContext(ctx), true)
		c.waits.mu.Lock()
		defer c.waits.mu.Unlock()
		if !isCallID(sent) || served != sent || len(request.Header)+len(c.waits.young)+len(c.queue) > 0 {
			t.Errorf("sent %q, served %q; left %v, %d waits and %d calls", sent, served, request.Header, len(c.waits.young), len(c.queue))
		}
	})
	request.Header.Set(CallHeader, sent)
	if fetch(t, via, request, true); sent != "" {
		t.Error("a call from no work passed on another call's id")
	}
}

// BenchmarkCall gives the cost of Transport and Handler as the difference between
// lockd and plain, for a caller that reads the body and for one that does not.
func BenchmarkCall(b *testing.B) {
	c, handler := offline(b), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, read := range []bool{false, true} {
		for name, via := range map[string]http.RoundTripper{"plain": wireless(handler), "lockd": c.Transport(wireless(c.Handler(handler)))} {
			b.Run(fmt.Sprintf("read=%v/%s", read, name), func(b *testing.B) {
				b.ReportAllocs()
				inDo(b, c, func(ctx context.Context) {
					request := charge(ctx)
					for range b.N {
						fetch(b, via, request, read)
					}
				})
			})
		}
	}
}

// BenchmarkEmptyDo is the part of a flat Do that does not depend on a node.
func BenchmarkEmptyDo(b *testing.B) {
	c := offline(b)
	b.ReportAllocs()
	for range b.N {
		_ = c.Do(context.Background(), func(context.Context, *Session) error { return nil })
	}
}
