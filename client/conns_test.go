package client

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestOnlyABusyClientOfNearNodesKeepsToOneConn(t *testing.T) {
	bucket := wire.BucketOf("key")
	for _, c := range []struct {
		near   bool
		woken  []int // for a while each
		routed bool
	}{{true, []int{1}, true}, {false, []int{20}, true}, {true, []int{20}, false}, {true, []int{20, 1}, true}} {
		first := &conn{origin: 1, near: c.near, preferred: wire.BucketRange{First: bucket + 1, End: bucket + 2}}
		preferred := &conn{origin: 2, near: c.near, preferred: wire.BucketRange{First: bucket, End: bucket + 1}}
		cs := conns{all: []*conn{first, preferred}}
		for _, callers := range c.woken {
			for range 4 * busyWindow {
				cs.noteWoken(callers)
			}
		}
		s := &Session{client: &Client{nodes: nodes{addrs: []string{"first", "preferred"}}}}
		s.family.self = s
		k := &call{session: s, op: wire.OpAcquire, claims: []Claim{Exclusive("key")}}
		if got := cs.choose(k); (got == preferred) != c.routed || k.routed != c.routed {
			t.Errorf("%+v: the call went to origin %d, and routed is %v", c, got.origin, k.routed)
		}
	}
}
