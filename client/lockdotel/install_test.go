package lockdotel_test

import (
	"context"
	"slices"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lockd/lockd/client/lockdotel"
)

// The tests that need nodes are in internal/testrig/adaptersuite.

func TestInstallTakesTheDefaultsOfAProgramWhoseTracingIsOff(t *testing.T) {
	lockdotel.Install(nil, otel.GetTracerProvider(), otel.GetTextMapPropagator())
	ctx, span := otel.Tracer("test").Start(context.Background(), "work")
	defer span.End()
	otel.GetTextMapPropagator().Inject(ctx, propagation.MapCarrier{})
	if fields := otel.GetTextMapPropagator().Fields(); !slices.Equal(fields, []string{"lockd-call"}) {
		t.Fatalf("the propagator's fields are %q", fields)
	}
}
