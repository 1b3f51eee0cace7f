package lockdotel

import (
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/lockd/lockd/client"
)

// Install wraps provider and propagator, and makes them the global ones. Call it in
// place of otel.SetTracerProvider and otel.SetTextMapPropagator, not after them:
// tracers that were made earlier keep the first provider that is set, and lockd sees
// no call under their spans.
func Install(c *client.Client, provider trace.TracerProvider, propagator propagation.TextMapPropagator) {
	// OpenTelemetry's defaults forward to whatever is set first. Were that their own
	// wrapper, they would call themselves for ever.
	if reflect.TypeOf(provider) == reflect.TypeOf(otel.GetTracerProvider()) {
		otel.SetTracerProvider(noop.NewTracerProvider())
	}
	if reflect.TypeOf(propagator) == reflect.TypeOf(otel.GetTextMapPropagator()) {
		otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	}
	provider, propagator = Wrap(c, provider, propagator)
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagator)
}

// Wrap is Install for a program that hands its provider and propagator to each
// instrumentation itself. It must hand over both results.
func Wrap(c *client.Client, provider trace.TracerProvider, propagator propagation.TextMapPropagator) (trace.TracerProvider, propagation.TextMapPropagator) {
	if c != nil {
		client.SetTracer(c, waitTracer{provider.Tracer(ownScope)})
	}
	return &tracerProvider{TracerProvider: provider, client: c}, callPropagator{propagator}
}
