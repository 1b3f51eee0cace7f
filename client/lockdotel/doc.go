// Package lockdotel lets lockd find deadlocks that run through calls between services
// that are instrumented with OpenTelemetry. In each service, one line takes the place
// of otel.SetTracerProvider and otel.SetTextMapPropagator:
//
//	lockdotel.Install(c, provider, propagator)
//
// A client span is then a wait of the session in its context, and a server span
// serves that wait. Other kinds of span, and links, are no waits. Sampling makes no
// difference.
//
// # What is added to traces
//
// Under a span, each acquire is a span "lockd.acquire", and each client.Await a span
// "lockd.await". A session that loses a deadlock adds the event "lockd.deadlock" to the
// span that it runs under. Each session gets the label trace_id, which incidents keep.
//
// # What can cost a victim
//
// A span does not say whether its caller is blocked. That is known of two: a request
// of otelhttp, until the response's header has come, and a unary call of otelgrpc. A
// deadlock through any other client span, such as a gRPC stream, is only suspected.
// For the reads of a body or a stream, add client.Client.Transport or lockdgrpc.
//
// # Why both are wrapped
//
// A SpanProcessor sees no unsampled span, and cannot change a context. So the provider
// is wrapped, to learn when a call begins and ends.
//
// Trace and span ids cannot name the call. They are in logs, and services pass them on
// to work that the caller does not wait for. So the propagator is wrapped, to send the
// call's secret id in client.CallHeader, which goes no further than the callee. It is
// never put in a span.
package lockdotel
