package adaptersuite

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdotel"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// earlyTracer is made before the set-up, as most are.
var earlyTracer = otel.Tracer("orders")

func TestInstallIsAllTheSetUp(t *testing.T) {
	lockdotel.Install(billing, unsampled.provider, propagation.TraceContext{})
	key := newKey()
	call := get(otelhttp.NewTransport(nil), serveHTTP(t, otelhttp.NewHandler(holding(billing, key, nothing), "serve")))
	finalDeadlock(t, key, func(ctx context.Context) error {
		ctx, span := earlyTracer.Start(ctx, "place order")
		defer span.End()
		return call(ctx)
	})
}

func TestTracesStayWholeAndHoldNoID(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	recorded := tracing{sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)), w3c}
	ids := make(chan string, 1)
	url := serveHTTP(t, recorded.handler(billing, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ids <- r.Header.Get(client.CallHeader)
	})))
	ctx, root := recorded.wrapped(orders).provider.Tracer("orders").Start(patient(t), "place order")
	testenv.Check(t, holding(orders, newKey(), get(recorded.transport(), url))(ctx))
	root.End()
	testenv.Eventually(t, "a wait and three other spans end", func() bool { return len(recorder.Ended()) == 4 })

	spans := map[trace.SpanKind]tracetest.SpanStub{}
	for _, span := range tracetest.SpanStubsFromReadOnlySpans(recorder.Ended()) {
		if span.Name != "lockd.acquire" {
			spans[span.SpanKind] = span
		}
	}
	outer, call, served := spans[trace.SpanKindInternal], spans[trace.SpanKindClient], spans[trace.SpanKindServer]
	if outer.ChildSpanCount != 2 || call.Parent.SpanID() != outer.SpanContext.SpanID() || served.Parent.SpanID() != call.SpanContext.SpanID() {
		t.Errorf("the spans are no chain: %+v", spans)
	}
	if id := <-ids; id == "" || strings.Contains(fmt.Sprintf("%+v", spans), id) {
		t.Errorf("the id %q is missing, or in a span", id)
	}
}

// lockAfterTheHeader returns a service that sends a header, and locks key once received is closed.
func lockAfterTheHeader(t *testing.T, key string, received <-chan struct{}) (url string) {
	return serveHTTP(t, unsampled.handler(billing, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		_ = after(received, holding(billing, key, nothing))(r.Context()) // the caller may hang up first
	})))
}

func TestWorkAfterTheResponseIsNoWait(t *testing.T) {
	key, received := newKey(), make(chan struct{})
	url := lockAfterTheHeader(t, key, received)
	noVictim(t, key, func(ctx context.Context, meanwhile func()) {
		response, err := send(ctx, unsampled.transport(), url, nil)
		testenv.Check(t, err)
		defer response.Body.Close() // the span lasts until then
		close(received)
		meanwhile()
	})
}

func TestTransportAroundOtelhttpWaitsForTheBody(t *testing.T) {
	key, received := newKey(), make(chan struct{})
	url := lockAfterTheHeader(t, key, received)
	finalDeadlock(t, key, func(ctx context.Context) error {
		response, err := send(ctx, orders.Transport(unsampled.transport()), url, nil)
		testenv.Check(t, err)
		defer response.Body.Close()
		close(received)
		_, err = io.ReadAll(response.Body)
		return err
	})
}

// A service that knows nothing of lockd passes the very same trace and span ids, and
// the baggage, to work that it does not wait for. Its caller is still in the call.
func TestARequestThatSharesATraceIsOnlySuspected(t *testing.T) {
	key, headers, done := newKey(), make(chan http.Header), make(chan struct{})
	auditor := serveHTTP(t, sampled.handler(billing, holding(billing, key, nothing)))
	middle := serveHTTP(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		headers <- http.Header{"Traceparent": r.Header["Traceparent"], "Baggage": r.Header["Baggage"]}
		<-done
	}))
	placed := later(patient(t), holding(orders, key, get(sampled.transport(), middle)))
	audited := later(patient(t), getWith(nil, auditor, <-headers))
	func() {
		defer close(done)
		awaitSuspicion(t, key)
	}()
	testenv.Check(t, <-placed, <-audited)
}

func TestAStreamOfOtelgrpcIsOnlySuspected(t *testing.T) {
	key := newKey()
	conn := dial(t, serveGRPC(t, holding(billing, key, nothing), unsampled.serverOption(billing)), unsampled.dialOption())
	noVictim(t, key, func(ctx context.Context, _ func()) {
		_, err := open(ctx, conn)
		testenv.Check(t, err)
		awaitSuspicion(t, key)
	})
}

func TestOnlyAClientSpanWaitsAndOnlyAServerSpanServes(t *testing.T) {
	o := sampled.wrapped(billing)
	tracer := o.provider.Tracer("queue")
	testenv.Check(t, holding(orders, newKey(), func(ctx context.Context) error {
		for _, kind := range []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindInternal} {
			ctx, span := tracer.Start(ctx, "publish", trace.WithSpanKind(kind))
			message := propagation.MapCarrier{}
			o.propagator.Inject(ctx, message)
			span.End()
			if !slices.Equal(message.Keys(), []string{"traceparent"}) {
				t.Errorf("a span of kind %v sent %v", kind, message)
			}
		}
		return nil
	})(patient(t)))

	key := newKey()
	var consumed <-chan error
	noVictim(t, key, func(ctx context.Context, meanwhile func()) {
		_, call := client.BeginCall(ctx, "a call whose headers were copied into a message")
		defer call.End()
		consumed = later(o.propagator.Extract(patient(t), propagation.MapCarrier{"lockd-call": call.ID()}), func(ctx context.Context) error {
			ctx, consumer := tracer.Start(ctx, "consume", trace.WithSpanKind(trace.SpanKindConsumer))
			defer consumer.End()
			ctx, server := tracer.Start(ctx, "handle", trace.WithSpanKind(trace.SpanKindServer), trace.WithLinks(trace.LinkFromContext(ctx)))
			defer server.End()
			return holding(billing, key, nothing)(ctx)
		})
		meanwhile()
	})
	testenv.Check(t, <-consumed)
}

func awaitSuspicion(t *testing.T, key string) {
	t.Helper()
	testenv.Eventually(t, "a deadlock over "+key+" is suspected", func() bool {
		stuck, err := operator.Stuck(t.Context())
		return err == nil && slices.ContainsFunc(stuck, func(s wire.Stuck) bool { return s.Suspected && slices.Contains(s.Keys, key) })
	})
}

func TestADeadlockIsOnItsVictimsTrace(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	recorded := tracing{sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)), w3c}
	a, b := newKey(), newKey()
	var holdingOne sync.WaitGroup
	holdingOne.Add(2)
	cross := func(c *client.Client, first, second string) (trace.SpanContext, <-chan error) {
		ctx, root := recorded.wrapped(c).provider.Tracer("test").Start(patient(t), "request")
		meet := sync.OnceFunc(func() { holdingOne.Done(); holdingOne.Wait() })
		return root.SpanContext(), later(ctx, func(ctx context.Context) error {
			defer root.End()
			return holding(c, first, func(ctx context.Context) error {
				meet()
				return holding(c, second, nothing)(ctx)
			})(ctx)
		})
	}
	one, oneDone := cross(orders, a, b)
	other, otherDone := cross(billing, b, a)
	testenv.Check(t, <-oneDone, <-otherDone)

	var events []sdk.Event
	var victim string
	waits, failed := 0, 0
	for _, span := range recorder.Ended() {
		if span.Name() == "lockd.acquire" && (span.Parent().Equal(one) || span.Parent().Equal(other)) {
			waits++
		}
		if span.Status().Code == codes.Error {
			failed++
		}
		if len(span.Events()) > 0 {
			events, victim = append(events, span.Events()...), span.SpanContext().TraceID().String()
		}
	}
	if waits != 6 || failed != 1 || len(events) != 1 || events[0].Name != "lockd.deadlock" {
		t.Fatalf("%d waits, of which %d failed, and the events %+v", waits, failed, events)
	}
	incident, err := operator.Deadlock(t.Context(), events[0].Attributes[0].Value.AsString())
	testenv.Check(t, err)
	var traces []string
	for _, step := range incident.Cycle {
		traces = append(traces, step.Labels["trace_id"])
	}
	if traces[0] != victim || !slices.Contains(traces, one.TraceID().String()) || !slices.Contains(traces, other.TraceID().String()) {
		t.Errorf("the event is on %s, and the incident has the traces %q", victim, traces)
	}
}
