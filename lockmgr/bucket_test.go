package lockmgr

import (
	"slices"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestATryForABusyPoolWaitsOnlyForEarlierReleases(t *testing.T) {
	r := newRig(2, roomy)
	home, permit := r.nodes[0], []wire.Claim{{Key: "pool", Mode: wire.Permit, Limit: 10, Count: 1}}
	for _, holder := range []uint64{2, 4, 6} {
		r.call(holder, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wire.MaxWait, Locks: permit})
	}
	// Unlike the rig's own, these deliveries acknowledge nothing.
	pass := func() {
		for i := 0; i < len(r.inFlight); i++ {
			r.nodes[r.inFlight[i].to-1].Receive(r.inFlight[i].from, &r.inFlight[i].message)
		}
		r.inFlight = nil
	}
	do := func(session uint64, call wire.Call) {
		call.Session = idOf(session)
		r.nodes[session%2].Call(Caller{ID: session}, &call, r.now)
		pass()
	}
	do(2, wire.Call{Op: wire.OpClose})
	do(1, wire.Call{Op: wire.OpAcquire, Open: &spec, Locks: permit})
	before := home.Mark()
	do(4, wire.Call{Op: wire.OpClose})
	if answer, answered := r.answers[1]; answered {
		t.Fatalf("the try did not wait for the release before it: %+v", answer)
	}
	home.Acknowledged(before)
	pass()
	if r.answers[1].Fence == 0 {
		t.Fatalf("the try waits for a release that came after it: %+v", r.answers[1])
	}
}

func TestWaitersByTokenKeepTheirOrderThroughAView(t *testing.T) {
	limits := roomy
	limits.Buckets = 2
	r := newRig(2, limits)
	r.deliver()
	home, key := r.nodes[0], "a"
	r.lock(2, key)
	home.protocol.noteTimeTold() // so that the new view begins at the same time
	for _, waiter := range []uint64{4, 6} {
		r.call(waiter, wire.Call{Op: wire.OpAcquire, Open: &spec, Wait: wire.MaxWait, Locks: []wire.Claim{{Key: key, Mode: wire.Exclusive}}})
	}
	for _, m := range r.nodes {
		m.Suspend()
	}
	home.Resume([]wire.NodeID{2}, wire.RolePreferred)
	r.nodes[1].Resume([]wire.NodeID{1}, wire.RoleMember)
	r.deliver()
	r.lock(8, key)
	var tickets []wire.Ticket
	for waiter := range home.acquirer.waits.all() {
		tickets = append(tickets, waiter.ticket)
	}
	if len(tickets) != 3 || !slices.IsSortedFunc(tickets, wire.Ticket.Compare) {
		t.Fatalf("oldest first, the tickets are %v", tickets)
	}
}
