package lockmgr

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/waitgraph"
)

func awaitCall(session uint64, call string, wait wire.Duration) *wire.Call {
	return &wire.Call{Op: wire.OpAwait, Session: idOf(session), Wait: wait, Await: &wire.Await{Call: call, What: "POST /charge"}}
}

// awaitRig has session 1, which holds a key. Its polls are callers 100 and up.
type awaitRig struct {
	*rig
	m *Manager
}

func newAwaitRig() awaitRig {
	r := newRig(1, roomy)
	r.lock(1, "k")
	return awaitRig{r, r.nodes[0]}
}

func (r awaitRig) poll(caller uint64, wait wire.Duration) {
	r.m.Call(Caller{ID: caller}, awaitCall(1, "secret", wait), r.now)
}

func TestADeclaredWaitLastsFromPollToPoll(t *testing.T) {
	r := newAwaitRig()
	r.poll(100, second)
	first := r.m.Report().Awaits[0]
	if first.Call != waitgraph.HashCall("secret") || r.suspicions != 1 || !r.info(1).Awaits[0].Certain {
		t.Errorf("got %+v, and %d rounds", first, r.suspicions)
	}
	r.pass(second)
	wantCode(t, r.answers[100], "")
	r.poll(101, second)
	r.poll(102, second)
	wantCode(t, r.answers[101], wire.CodeSuperseded)
	if again := r.m.Report().Awaits; len(again) != 1 || !reflect.DeepEqual(again[0], first) {
		t.Errorf("it has become %+v", again)
	}
}

func TestHowADeclaredWaitEnds(t *testing.T) {
	const unanswered = "unanswered"
	for name, c := range map[string]struct {
		end  func(awaitRig)
		code wire.Code
	}{
		"a wait of 0":   {func(r awaitRig) { r.poll(101, 0) }, ""},
		"no next poll":  {func(r awaitRig) { r.poll(100, second); r.pass(second); r.pass(awaitKeptFor) }, ""},
		"a hang-up":     {func(r awaitRig) { r.m.Hangup(idOf(1), Caller{ID: 100}) }, unanswered},
		"a lost conn":   {func(r awaitRig) { r.m.Disconnect(Conn{}) }, unanswered},
		"a lost home":   {func(r awaitRig) { r.m.WithdrawAll(func(Caller) {}) }, unanswered},
		"a close":       {func(r awaitRig) { r.close(1) }, wire.CodeSessionGone},
		"a lease's end": {func(r awaitRig) { r.pass(spec.TTL) }, wire.CodeSessionGone},
		"an operator":   {func(r awaitRig) { r.call(1, wire.Call{Op: wire.OpAbort}) }, wire.CodeAborted},
		"a deadlock": {func(r awaitRig) {
			r.m.AbortVictim(idOf(1), 0, &wire.Incident{}, waitgraph.WaitRef{Session: idOf(1), Wait: r.m.Report().Awaits[0].ID})
		}, wire.CodeDeadlock},
	} {
		t.Run(name, func(t *testing.T) {
			r := newAwaitRig()
			r.poll(100, wire.MaxWait)
			c.end(r)
			if left := r.m.Report().Awaits; left != nil {
				t.Errorf("%+v is left", left)
			}
			if c.code == unanswered {
				r.wantWaiting(t, 100)
			} else {
				wantCode(t, r.answers[100], c.code)
			}
		})
	}
}

func TestOnlyAPollSentAfterTheAnswerAffirms(t *testing.T) {
	r := newAwaitRig()
	r.poll(100, wire.MaxWait)
	sent := r.now
	r.pass(second)
	r.m.Confirm(waitgraph.Confirmation{Session: idOf(1), Wait: r.m.Report().Awaits[0].ID, Stamp: 5})
	wantCode(t, r.answers[100], "")

	r.m.Call(Caller{ID: 101}, awaitCall(1, "secret", wire.MaxWait), sent)
	repeated := awaitCall(1, "secret", wire.MaxWait)
	repeated.Flags = wire.Repeated
	r.m.Call(Caller{ID: 102}, repeated, r.now)
	wantCode(t, r.answers[102], "")
	if got := r.m.Report().Awaits[0].Affirmed; got != 0 {
		t.Fatalf("a copy affirmed %d", got)
	}

	r.suspicions = 0
	r.poll(103, wire.MaxWait)
	r.wantWaiting(t, 103)
	if got := r.m.Report().Awaits[0].Affirmed; got != 5 || r.suspicions != 1 {
		t.Errorf("affirmed %d, with %d rounds", got, r.suspicions)
	}
}

func TestAWaitThatHasBecomeUncertainCostsNoVictim(t *testing.T) {
	r := newAwaitRig()
	r.poll(100, wire.MaxWait)
	wait := waitgraph.WaitRef{Session: idOf(1), Wait: r.m.Report().Awaits[0].ID}
	call := awaitCall(1, "secret", wire.MaxWait)
	call.Await.Uncertain = true
	r.m.Call(Caller{ID: 101}, call, r.now)
	if r.m.AbortVictim(idOf(1), 0, &wire.Incident{}, wait) {
		t.Error("it was aborted")
	}
}

func TestTheLimitOnDeclaredWaits(t *testing.T) {
	r := newAwaitRig()
	for i := range uint64(wire.MaxAwaits + 1) {
		r.m.Call(Caller{ID: 100 + i}, awaitCall(1, fmt.Sprint(i), second), r.now)
	}
	r.wantWaiting(t, 99+wire.MaxAwaits)
	wantLimit(t, r.answers[100+wire.MaxAwaits], "awaits")
}

func checkoutCall(connection string) *wire.Call {
	call := awaitCall(1, "checkout", wire.MaxWait)
	call.Await.Kind, call.Await.Pool, call.Await.Connection = wire.AwaitCheckout, "pool", connection
	return call
}

func TestACheckoutOutlastsAnAbort(t *testing.T) {
	r := newAwaitRig()
	r.m.Call(Caller{ID: 100}, checkoutCall("a"), r.now)
	r.poll(101, wire.MaxWait)
	r.m.AbortVictim(idOf(1), 0, &wire.Incident{})
	wantCode(t, r.answers[101], wire.CodeDeadlock)
	if info := r.info(1); info.Connections != 1 || len(info.Awaits) != 0 || len(r.m.Report().Awaits) != 1 {
		t.Errorf("got %+v", info)
	}
}

func TestADeclarationThatChangesIsANewOne(t *testing.T) {
	r := newAwaitRig()
	var ids []uint64
	for i, connection := range []string{"a", "a", "b"} {
		r.m.Call(Caller{ID: uint64(100 + i)}, checkoutCall(connection), r.now)
		ids = append(ids, r.m.Report().Awaits[0].ID)
	}
	if ids[0] != ids[1] || ids[1] == ids[2] || r.info(1).Connections != 1 {
		t.Errorf("the ids are %v, and it has %d connections", ids, r.info(1).Connections)
	}
}
