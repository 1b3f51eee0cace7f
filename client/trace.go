package client

import (
	"context"
	"maps"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// Tracer joins a client to a tracing system, as package lockdotel does to OpenTelemetry.
// Its methods are called on the goroutine of the work, with the work's context.
type Tracer interface {
	// TraceID returns the label trace_id of a session that is opened under ctx, or nothing.
	TraceID(ctx context.Context) string
	// Waited tells that an acquire or an Await has ended.
	Waited(ctx context.Context, wait TracedWait)
	// Lost tells that a session has lost a deadlock.
	Lost(ctx context.Context, incident *wire.Incident)
}

// TracedWait is an acquire or an Await that has ended.
type TracedWait struct {
	Began  time.Time
	Claims []Claim // none for an Await
	Site   string
	Err    error
}

// SetTracer has c tell tracer of its work from now on.
func SetTracer(c *Client, tracer Tracer) { c.observer.tracer.Store(&tracer) }

// labelTrace gives a session that is about to open the id of its trace, if it has one.
func (o *observer) labelTrace(ctx context.Context, spec *wire.SessionSpec) {
	tracer := o.tracer.Load()
	if tracer == nil {
		return
	}
	if id := (*tracer).TraceID(ctx); id != "" {
		labels := map[string]string{wire.LabelTraceID: id}
		maps.Copy(labels, spec.Labels)
		spec.Labels = labels
	}
}

// traceWait times wait, which s waits in. s is nil in work that has no session.
func (o *observer) traceWait(ctx context.Context, s *Session, site string, claims []Claim, wait func() error) error {
	tracer := o.tracer.Load()
	if tracer == nil {
		return wait()
	}
	began := time.Now()
	err := wait()
	(*tracer).Waited(ctx, TracedWait{began, append([]Claim(nil), claims...), site, err})
	if err != nil && s != nil {
		o.traceLoss(ctx, s)
	}
	return err
}

// traceLoss tells, once, of the deadlock that has aborted s, if one has. It leaves that to
// the victim, if that is an ancestor in this process. It takes the client's lock.
func (o *observer) traceLoss(ctx context.Context, s *Session) {
	tracer := o.tracer.Load()
	if tracer == nil {
		return
	}
	s.client.mu.Lock()
	incident := incidentOf(s.aborted)
	isNews := incident != nil && !s.lossTraced && (s.family.parent == nil || isVictim(s, s.aborted))
	s.lossTraced = s.lossTraced || isNews
	s.client.mu.Unlock()
	if isNews {
		(*tracer).Lost(ctx, incident)
	}
}
