package lockdotel

import (
	"context"
	"runtime"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/lockd/lockd/client"
)

// The instrumentations whose client spans are known to block their caller.
const (
	httpScope = "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	grpcScope = "go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
)

type tracerProvider struct {
	trace.TracerProvider
	client *client.Client
}

func (p *tracerProvider) Tracer(scope string, options ...trace.TracerOption) trace.Tracer {
	return &tracer{Tracer: p.TracerProvider.Tracer(scope, options...), provider: p, scope: scope}
}

type tracer struct {
	trace.Tracer
	provider *tracerProvider
	scope    string
}

// Start wraps spans of every kind, since otelhttp takes its provider from the span
// in a request's context.
func (t *tracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	s := &span{provider: t.provider, name: name}
	ctx, s.Span = t.Tracer.Start(unwrapSpan(ctx), name, options...)
	config := trace.NewSpanStartConfig(options...)
	id := takeArrival(ctx)
	switch kind := config.SpanKind(); {
	case kind == trace.SpanKindServer && id != "":
		ctx, s.endServing = client.BeginServing(ctx, t.provider.client, id)
	case kind == trace.SpanKindClient && t.blocks():
		ctx, s.call = client.BeginCall(ctx, name)
	case kind == trace.SpanKindClient:
		s.mayCall = true
	}
	return trace.ContextWithSpan(ctx, s), s
}

// unwrapSpan returns a context to start a span in. The SDK counts children only in its own type.
func unwrapSpan(ctx context.Context) context.Context {
	if parent, ours := trace.SpanFromContext(ctx).(*span); ours {
		return trace.ContextWithSpan(ctx, parent.Span)
	}
	return ctx
}

// blocks reports whether the goroutine that is starting a client span does nothing
// else until the span has a status or ends.
func (t *tracer) blocks() bool {
	return t.scope == httpScope || t.scope == grpcScope && inUnaryCall()
}

// inUnaryCall reports whether the innermost gRPC call on this goroutine is unary.
// Only the stack tells, as otelgrpc starts the same span for a stream. If gRPC renames
// the function, deadlocks through its calls are suspected and not broken.
func inUnaryCall() bool {
	const grpc = "google.golang.org/grpc"
	var callers [24]uintptr
	entered := false
	for _, pc := range callers[:runtime.Callers(3, callers[:])] {
		name := runtime.FuncForPC(pc - 1).Name()
		inside := strings.HasPrefix(name, grpc)
		if name == grpc+".invoke" || entered && !inside {
			return inside
		}
		entered = inside
	}
	return false
}
