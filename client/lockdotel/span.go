package lockdotel

import (
	"context"
	"net/url"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockd/lockd/client"
)

// span ends its call, or its serving of one, when it ends.
type span struct {
	trace.Span
	provider   *tracerProvider
	name       string
	endServing func()

	mu   sync.Mutex // guards the rest
	call *client.Call
	// mayCall marks a client span that is not known to block. It begins its call only
	// if its context is sent somewhere, so a database's span costs nothing.
	mayCall bool
}

func (s *span) TracerProvider() trace.TracerProvider { return s.provider }

// IsRecording is true of a span that lockd needs the end of, sampled or not, because
// otelgrpc ends no other. What is recorded in an unsampled span is still dropped.
func (s *span) IsRecording() bool {
	return s.endServing != nil || s.currentCall() != nil || s.Span.IsRecording()
}

// SetAttributes names a call by its URL, which otelhttp leaves out of the span's name.
func (s *span) SetAttributes(attributes ...attribute.KeyValue) {
	s.Span.SetAttributes(attributes...)
	call := s.currentCall()
	if call == nil {
		return
	}
	for _, a := range attributes {
		if a.Key != "url.full" {
			continue
		}
		if to, err := url.Parse(a.Value.AsString()); err == nil {
			call.Describe(s.name + " " + to.Host + to.Path)
		}
	}
}

// SetStatus ends the wait. The span of otelhttp lasts until the body is closed, but it
// has its status when the caller runs on.
func (s *span) SetStatus(code codes.Code, description string) {
	s.currentCall().Pause()
	s.Span.SetStatus(code, description)
}

func (s *span) End(options ...trace.SpanEndOption) {
	s.mu.Lock()
	call := s.call
	s.call, s.mayCall = nil, false
	s.mu.Unlock()
	call.End()
	if s.endServing != nil {
		s.endServing()
	}
	s.Span.End(options...)
}

func (s *span) currentCall() *client.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.call
}

// callToSend returns the span's call, if it is one, for a request that is sent with ctx.
func (s *span) callToSend(ctx context.Context) *client.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mayCall {
		s.mayCall = false
		_, s.call = client.BeginUncertainCall(ctx, s.name)
	}
	return s.call
}
