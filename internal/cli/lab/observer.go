package lab

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/snapshot"
)

const (
	poll   = "poll"
	marker = "marker"
)

// method is a way to learn the global state.
type method string

const (
	// polling asks each process for its queue, whenever the question arrives.
	polling method = "uncoordinated polling"
	// markersOnly cuts consistently, but forgets what was in the channels.
	markersOnly method = "markers, without channel state"
	// chandyLamport is lockd's own package snapshot.
	chandyLamport method = "Chandy-Lamport"
)

// observed is a keyOwner that also reports its queue, in rounds that process 0
// begins.
type observed struct {
	keyOwner
	method   method
	recorder *snapshot.Recorder[[]int, message]
	report   func(queue []int)
}

func newObserved(p port, m method, report func(queue []int)) *observed {
	o := &observed{keyOwner: keyOwner{port: p}, method: m, report: report}
	var peers []wire.NodeID // itself too: it sends itself messages about its own key
	for id := range p.n {
		peers = append(peers, wire.NodeID(id))
	}
	o.recorder = snapshot.NewRecorder[[]int, message](peers, func(snapshot.ID) []int { return slices.Clone(o.queue) })
	return o
}

func (o *observed) begin(round int) {
	if o.method == polling {
		o.sendAll(message{kind: poll})
		return
	}
	o.recorder.Start(snapshot.ID{Number: uint64(round)})
	o.sendAll(message{kind: marker, value: round})
}

func (o *observed) sendAll(m message) {
	for to := range o.n {
		o.send(to, m)
	}
}

func (o *observed) receive(from int, m message) {
	switch m.kind {
	case poll:
		o.report(slices.Clone(o.queue))
	case marker:
		first, done := o.recorder.Marker(snapshot.ID{Number: uint64(m.value)}, wire.NodeID(from))
		if first {
			o.sendAll(m)
		}
		if done != nil {
			o.finish(done)
		}
	default:
		o.recorder.Message(wire.NodeID(from), m)
		o.keyOwner.receive(from, m)
	}
}

func (o *observed) finish(part *snapshot.Local[[]int, message]) {
	queue := part.State
	if o.method == chandyLamport {
		for _, late := range part.InFlight {
			queue = enqueue(queue, int(late.From), late.Message)
		}
	}
	o.report(queue)
}
