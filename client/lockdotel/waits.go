package lockdotel

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/client"
)

const (
	ownScope = "github.com/lockd/lockd/client/lockdotel"
	// maxListed bounds the keys of a span, and the traces of a deadlock.
	maxListed = 16
)

// waitTracer puts a client's waits and deadlocks in the traces of its work. It starts no
// trace of its own.
type waitTracer struct{ tracer trace.Tracer }

func (waitTracer) TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}

func (t waitTracer) Waited(ctx context.Context, wait client.TracedWait) {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return
	}
	name := "lockd.acquire"
	if len(wait.Claims) == 0 {
		name = "lockd.await"
	}
	_, span := t.tracer.Start(unwrapSpan(ctx), name, trace.WithTimestamp(wait.Began), trace.WithAttributes(describeWait(wait)...))
	defer span.End()
	switch {
	case errors.Is(wait.Err, client.ErrBusy): // an answer that the caller has asked for
		span.SetAttributes(attribute.Bool("lockd.busy", true))
	case wait.Err != nil:
		span.SetStatus(codes.Error, wait.Err.Error())
	}
}

func describeWait(wait client.TracedWait) (attributes []attribute.KeyValue) {
	if frames := wire.Frames(wait.Site); len(frames) > 0 {
		attributes = append(attributes, attribute.String("lockd.site", wait.Site),
			attribute.String("code.file.path", frames[0].File), attribute.Int("code.line.number", frames[0].Line))
	}
	if len(wait.Claims) == 0 {
		return attributes
	}
	var keys, modes []string
	for _, claim := range wait.Claims[:min(len(wait.Claims), maxListed)] {
		keys, modes = append(keys, claim.Key), append(modes, claim.Mode.String())
	}
	return append(attributes, attribute.StringSlice("lockd.keys", keys), attribute.StringSlice("lockd.modes", modes))
}

func (t waitTracer) Lost(ctx context.Context, incident *wire.Incident) {
	span := trace.SpanFromContext(ctx)
	if !span.SpanContext().IsSampled() {
		return
	}
	if !span.IsRecording() { // it has ended, or is another process's
		_, span = t.tracer.Start(unwrapSpan(ctx), "lockd.deadlock")
		defer span.End()
	}
	var traces []string
	for _, step := range incident.Cycle {
		if id := step.Labels[wire.LabelTraceID]; id != "" && len(traces) < maxListed && !slices.Contains(traces, id) {
			traces = append(traces, id)
		}
	}
	span.AddEvent("lockd.deadlock", trace.WithAttributes(
		attribute.String("lockd.incident", incident.ID),
		attribute.String("lockd.pattern", incident.Pattern),
		attribute.String("lockd.victim", incident.Victim),
		attribute.String("lockd.summary", incident.Summary),
		attribute.String("lockd.cure", incident.Cure),
		attribute.Bool("lockd.final", incident.Final),
		attribute.StringSlice("lockd.trace_ids", traces),
	))
}
