package lockmgr

import (
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestAnAccountIsEmptyAgainOnceItsSessionsHaveEnded(t *testing.T) {
	r := newRig(2, roomy)
	lingering := wire.SessionSpec{TTL: second, AtLeast: 3 * second, AtMost: 5 * second, Labels: map[string]string{"a": "b"}}
	for session := range uint64(6) {
		keys := claims(wire.Exclusive, []string{"shared by all", string(rune('a' + session))})
		r.call(session, wire.Call{Op: wire.OpAcquire, Owner: "shop", Open: &lingering, Wait: second / 2, Locks: keys})
	}
	r.call(0, wire.Call{Op: wire.OpAwait, Owner: "shop", Wait: second, Await: &wire.Await{Call: "call"}})
	r.call(0, wire.Call{Op: wire.OpRelease, Owner: "shop", Locks: claims(wire.Shared, []string{"a"})})
	if o := r.nodes[0].Owners()[0]; o.Sessions != 4 || o.Holds != 3 || o.Waiting != 4 || o.Bytes == 0 {
		t.Errorf("with a holder, its lingering session and two waiters, the account is %+v", o)
	}
	for range 8 {
		r.pass(second)
	}
	for _, m := range r.nodes {
		if o := m.Owners()[0]; o.Sessions != 0 || o.Holds != 0 || o.Waiting != 0 || o.Bytes != 0 || m.sessions.timers.byID.len() > 0 {
			t.Errorf("the account is %+v", o)
		}
	}
}
