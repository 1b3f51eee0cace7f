package adaptersuite

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdgrpc"
	"github.com/lockd/lockd/client/lockdotel"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// way starts a service of c that does handle, and returns a call of it.
type way func(t *testing.T, c *client.Client, handle work) (call work)

var ways = map[string]way{
	"lockdgrpc unary": func(t *testing.T, c *client.Client, handle work) work {
		return unary(dial(t, serveGRPC(t, handle, lockdgrpc.ServerOptions(c)...), lockdgrpc.DialOptions()...))
	},
	"lockdgrpc stream": func(t *testing.T, c *client.Client, handle work) work {
		return streaming(dial(t, serveGRPC(t, handle, lockdgrpc.ServerOptions(c)...), lockdgrpc.DialOptions()...))
	},
	"otelhttp sampled":     sampled.overHTTP,
	"otelhttp unsampled":   unsampled.overHTTP,
	"otelhttp with no SDK": tracing{noop.NewTracerProvider(), propagation.TraceContext{}}.overHTTP,
	"otelgrpc sampled":     sampled.overGRPC,
	"otelgrpc unsampled":   unsampled.overGRPC,
	"otelgrpc and lockdgrpc stream": func(t *testing.T, c *client.Client, handle work) work {
		address := serveGRPC(t, handle, append(lockdgrpc.ServerOptions(c), sampled.serverOption(c))...)
		return streaming(dial(t, address, append(lockdgrpc.DialOptions(), sampled.dialOption())...))
	},
	"Transport to Handler": func(t *testing.T, c *client.Client, handle work) work {
		return get(orders.Transport(nil), serveHTTP(t, c.Handler(handle)))
	},
	"Transport to otelhttp": func(t *testing.T, c *client.Client, handle work) work {
		return get(orders.Transport(nil), serveHTTP(t, unsampled.handler(c, handle)))
	},
	"otelhttp to Handler": func(t *testing.T, c *client.Client, handle work) work {
		return get(unsampled.transport(), serveHTTP(t, c.Handler(handle)))
	},
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	for name, serve := range ways {
		t.Run(name, func(t *testing.T) { test(t, serve) })
	}
}

// tracing is a service's OpenTelemetry, before lockd wraps it.
type tracing struct {
	provider   trace.TracerProvider
	propagator propagation.TextMapPropagator
}

var (
	w3c       = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	sampled   = tracing{sdk.NewTracerProvider(sdk.WithSampler(sdk.AlwaysSample())), w3c}
	unsampled = tracing{sdk.NewTracerProvider(sdk.WithSampler(sdk.NeverSample())), w3c}
)

func (o tracing) wrapped(c *client.Client) tracing {
	o.provider, o.propagator = lockdotel.Wrap(c, o.provider, o.propagator)
	return o
}

func (o tracing) httpOptions() []otelhttp.Option {
	return []otelhttp.Option{otelhttp.WithTracerProvider(o.provider), otelhttp.WithPropagators(o.propagator)}
}

func (o tracing) grpcOptions() []otelgrpc.Option {
	return []otelgrpc.Option{otelgrpc.WithTracerProvider(o.provider), otelgrpc.WithPropagators(o.propagator)}
}

func (o tracing) transport() http.RoundTripper {
	return otelhttp.NewTransport(nil, o.wrapped(orders).httpOptions()...)
}

func (o tracing) handler(c *client.Client, next http.Handler) http.Handler {
	return otelhttp.NewHandler(next, "serve", o.wrapped(c).httpOptions()...)
}

func (o tracing) dialOption() grpc.DialOption {
	return grpc.WithStatsHandler(otelgrpc.NewClientHandler(o.wrapped(orders).grpcOptions()...))
}

func (o tracing) serverOption(c *client.Client) grpc.ServerOption {
	return grpc.StatsHandler(otelgrpc.NewServerHandler(o.wrapped(c).grpcOptions()...))
}

func (o tracing) overHTTP(t *testing.T, c *client.Client, handle work) work {
	return get(o.transport(), serveHTTP(t, o.handler(c, handle)))
}

func (o tracing) overGRPC(t *testing.T, c *client.Client, handle work) work {
	return unary(dial(t, serveGRPC(t, handle, o.serverOption(c)), o.dialOption()))
}

func (w work) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if err := w(r.Context()); err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
	}
}

func serveHTTP(t *testing.T, handler http.Handler) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/charge?card=secret"
}

func send(ctx context.Context, transport http.RoundTripper, url string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	return (&http.Client{Transport: transport}).Do(request)
}

func get(transport http.RoundTripper, url string) work { return getWith(transport, url, nil) }

func getWith(transport http.RoundTripper, url string, header http.Header) work {
	return func(ctx context.Context) error {
		response, err := send(ctx, transport, url, header)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}
}

const (
	unaryMethod  = "/test.Billing/Charge"
	streamMethod = "/test.Billing/Charges"
)

// serveGRPC serves both methods with handle. The stream sends one message first.
func serveGRPC(t *testing.T, handle work, options ...grpc.ServerOption) (address string) {
	server := grpc.NewServer(options...)
	charge := func(ctx context.Context, request any) (any, error) { return request, handle(ctx) }
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "test.Billing",
		Methods: []grpc.MethodDesc{{MethodName: "Charge", Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := &emptypb.Empty{}
			if err := decode(request); err != nil {
				return nil, err
			}
			if intercept == nil {
				return charge(ctx, request)
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, charge)
		}}},
		Streams: []grpc.StreamDesc{{StreamName: "Charges", ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			if err := stream.SendMsg(&emptypb.Empty{}); err != nil {
				return err
			}
			return handle(stream.Context())
		}}},
	}, nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, append(slices.Clip(options), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func unary(conn *grpc.ClientConn) work {
	return func(ctx context.Context) error {
		return conn.Invoke(ctx, unaryMethod, &emptypb.Empty{}, &emptypb.Empty{})
	}
}

func open(ctx context.Context, conn *grpc.ClientConn) (grpc.ClientStream, error) {
	return conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, streamMethod)
}

func streaming(conn *grpc.ClientConn) work {
	return func(ctx context.Context) error {
		stream, err := open(ctx, conn)
		if err != nil {
			return err
		}
		return drain(stream)
	}
}

func drain(stream grpc.ClientStream) error {
	for {
		err := stream.RecvMsg(&emptypb.Empty{})
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
