package lockdotel

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockd/lockd/client"
)

// callField carries a call's id. Not every carrier ignores case, and gRPC's is lower.
var callField = strings.ToLower(client.CallHeader)

// callPropagator sends and reads the ids that Transport and Handler do, so either
// end of a call may use those instead.
type callPropagator struct{ next propagation.TextMapPropagator }

func (p callPropagator) Fields() []string { return append(slices.Clip(p.next.Fields()), callField) }

func (p callPropagator) Inject(ctx context.Context, carrier propagation.TextMapCarrier) {
	s, ours := trace.SpanFromContext(ctx).(*span)
	found := carrier.Get(callField)
	var call *client.Call
	switch {
	case found != "" && client.HasCall(ctx, found):
		// Transport or lockdgrpc has sent its own call, and knows better when it blocks.
	case ours:
		call = s.callToSend(ctx)
		fallthrough
	default:
		// What was found is from a request whose caller does not wait for this one.
		if call.ID() != found {
			carrier.Set(callField, call.ID())
		}
	}
	if call != nil {
		ctx = withBaggage(ctx, call.UncertainID())
	}
	p.next.Inject(ctx, carrier)
}

// withBaggage adds id to the baggage, if there is room.
func withBaggage(ctx context.Context, id string) context.Context {
	const maxMembers, maxBytes = 64, 8192                     // beyond these, a carrier may drop all
	member, _ := baggage.NewMemberRaw(client.CallBaggage, id) // both are valid
	all, err := baggage.FromContext(ctx).SetMember(member)
	if err != nil || all.Len() > maxMembers || len(all.String()) > maxBytes {
		return ctx
	}
	return baggage.ContextWithBaggage(ctx, all)
}

func (p callPropagator) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	ctx = p.next.Extract(ctx, carrier)
	id := carrier.Get(callField)
	if id == "" {
		id = baggage.FromContext(ctx).Member(client.CallBaggage).Value()
	}
	if id == "" {
		return ctx
	}
	return context.WithValue(ctx, arrivalKey{}, &arrival{id: id})
}

// arrival is the id that came with a request. It is for the request's first span
// alone, although background work inherits the context.
type arrival struct {
	id    string
	taken atomic.Bool
}

type arrivalKey struct{}

func takeArrival(ctx context.Context) (id string) {
	a, _ := ctx.Value(arrivalKey{}).(*arrival)
	if a == nil || a.taken.Swap(true) {
		return ""
	}
	return a.id
}
