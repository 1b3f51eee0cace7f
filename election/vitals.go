package election

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/peer"
)

// vitalsPeriod is how often a node asks each of the others how it is doing.
const vitalsPeriod = 200 * time.Millisecond

// vitalsReport is the answer.
type vitalsReport struct {
	Write     time.Duration `json:"write"`      // how long one takes on its disk
	SinceGood time.Duration `json:"since_good"` // since its last good write began
	Withdrawn bool          `json:"withdrawn"`
}

// peerVitals is what this node knows of another's disk and distance.
type peerVitals struct {
	roundTrip, write time.Duration
	lastGood         time.Time // its last good write began no earlier, by our clock
	withdrawn        bool
}

// vitals measures the nodes that this one is linked to, and answers them in turn.
type vitals struct {
	port *peer.Port

	mu    sync.Mutex
	peers map[wire.NodeID]peerVitals // has an entry for each node that is being asked
}

func newVitals(port *peer.Port) *vitals {
	return &vitals{port: port, peers: map[wire.NodeID]peerVitals{}}
}

// of returns the zero value for a node of which nothing is known.
func (v *vitals) of(id wire.NodeID) peerVitals {
	if !v.port.Linked(id) {
		return peerVitals{}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.peers[id]
}

func (v *vitals) run(ctx context.Context, changed *signal, report func() vitalsReport) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for ctx.Err() == nil {
		next := changed.next()
		for _, contact := range v.port.Contacts() {
			if v.port.Linked(contact.ID) {
				v.startAsking(ctx, contact.ID, &calls)
			}
		}
		select {
		case conn := <-v.port.Incoming(peer.Vitals):
			calls.Go(func() { answerVitals(conn, report) })
		case <-next:
		case <-time.After(vitalsPeriod):
		case <-ctx.Done():
		}
	}
}

func (v *vitals) startAsking(ctx context.Context, id wire.NodeID, calls *sync.WaitGroup) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, asking := v.peers[id]; asking {
		return
	}
	v.peers[id] = peerVitals{}
	calls.Go(func() {
		v.keepAsking(ctx, id)
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.peers, id)
	})
}

// keepAsking returns when the connection fails.
func (v *vitals) keepAsking(ctx context.Context, id wire.NodeID) {
	conn, err := v.port.Dial(ctx, id, peer.Vitals)
	if err != nil {
		return
	}
	defer conn.Close()
	for trips := new(samples); ctx.Err() == nil; sleep(ctx, vitalsPeriod, nil) {
		asked := time.Now()
		report, err := askVitals(conn)
		if err != nil {
			return
		}
		trips.add(time.Since(asked))
		v.mu.Lock()
		v.peers[id] = peerVitals{trips.typical(), report.Write, asked.Add(-report.SinceGood), report.Withdrawn}
		v.mu.Unlock()
	}
}

func askVitals(conn net.Conn) (report vitalsReport, err error) {
	err = errors.Join(conn.SetDeadline(time.Now().Add(callTimeout)), peer.WriteMessage(conn, struct{}{}))
	if err == nil {
		err = peer.ReadMessage(conn, &report)
	}
	return report, err
}

// answerVitals returns when the connection fails.
func answerVitals(conn net.Conn, report func() vitalsReport) {
	defer conn.Close()
	for err := error(nil); err == nil; {
		err = errors.Join(conn.SetDeadline(time.Now().Add(callTimeout)), peer.ReadMessage(conn, &struct{}{}))
		if err == nil {
			err = peer.WriteMessage(conn, report())
		}
	}
}
