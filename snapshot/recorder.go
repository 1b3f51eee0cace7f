package snapshot

import (
	"slices"

	"github.com/lockd/lockd/api/wire"
)

// Recorder is one node's side of every snapshot under way in one view. S is a
// node's state and M a message. Dropping the recorder abandons them all.
type Recorder[S, M any] struct {
	peers []wire.NodeID
	state func(ID) S
	open  []*recording[S, M] // in the order in which they began
}

// Local is one node's finished part of a snapshot.
type Local[S, M any] struct {
	ID       ID
	State    S
	InFlight []Received[M] // in the order of arrival
}

// Received is a message that was sent before the cut and arrived after it.
type Received[M any] struct {
	From    wire.NodeID
	Message M
}

type recording[S, M any] struct {
	Local[S, M]
	awaited []wire.NodeID // the peers whose marker has not arrived
}

// NewRecorder returns the recorder of a node whose channels lead to peers,
// which leaves out the node itself. It calls state once for each snapshot, and
// what state returns must not change afterwards.
func NewRecorder[S, M any](peers []wire.NodeID, state func(ID) S) *Recorder[S, M] {
	return &Recorder[S, M]{peers: slices.Clone(peers), state: state}
}

// Start begins a snapshot by recording this node's state. The caller must send
// a marker to every peer before any other message. With no peers the snapshot
// is done at once.
func (r *Recorder[S, M]) Start(id ID) (done *Local[S, M]) {
	if r.find(id) >= 0 {
		panic("snapshot: " + id.String() + " was started twice")
	}
	return r.finish(r.begin(id))
}

// Marker takes a peer's marker. If it is the first, this node's state has just
// been recorded, and the caller must send a marker to every peer before any
// other message. If it is the last, done is this node's part.
func (r *Recorder[S, M]) Marker(id ID, from wire.NodeID) (first bool, done *Local[S, M]) {
	i := r.find(id)
	first = i < 0
	if first {
		i = r.begin(id)
	}
	rec := r.open[i]
	rec.awaited = slices.DeleteFunc(rec.awaited, func(peer wire.NodeID) bool { return peer == from })
	return first, r.finish(i)
}

// Recording reports whether any snapshot is under way here. While none is, the
// caller need not call Message.
func (r *Recorder[S, M]) Recording() bool { return len(r.open) > 0 }

// Message takes a message that has arrived and is not a marker. The recorder
// may keep it, so it must not change afterwards.
func (r *Recorder[S, M]) Message(from wire.NodeID, message M) {
	for _, rec := range r.open {
		if slices.Contains(rec.awaited, from) {
			rec.InFlight = append(rec.InFlight, Received[M]{From: from, Message: message})
		}
	}
}

func (r *Recorder[S, M]) find(id ID) int {
	return slices.IndexFunc(r.open, func(rec *recording[S, M]) bool { return rec.ID == id })
}

func (r *Recorder[S, M]) begin(id ID) int {
	r.open = append(r.open, &recording[S, M]{
		Local:   Local[S, M]{ID: id, State: r.state(id)},
		awaited: slices.Clone(r.peers),
	})
	return len(r.open) - 1
}

func (r *Recorder[S, M]) finish(i int) *Local[S, M] {
	rec := r.open[i]
	if len(rec.awaited) > 0 {
		return nil
	}
	r.open = slices.Delete(r.open, i, i+1)
	return &rec.Local
}
